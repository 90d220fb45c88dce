from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from benchmarks.harness.context import RunContext
from benchmarks.lqr.controllers import TrainingTasks
from benchmarks.lqr.hyperparameters import Pairing
from benchmarks.lqr.pairs import find_pairs
from benchmarks.lqr.protocol import collect_episodes, evaluate_policy, make_training_env
from benchmarks.lqr.train import train_two_layers
from benchmarks.registry import LQR
from pse_envs import LQR_ID
from pse_envs.lqr.problem import Problem
from tests.benchmarks.commands import read_records, write_file


@pytest.fixture
def get_test_error(run_command):
    return lambda options: run_command(f"lqr --distractors 500 {options} --json").row["test_error"][0]


def test_cost_gradient_matches_finite_differences():
    problem = Problem(0)
    feedback, direction = np.random.default_rng(0).normal(0, 0.01, (2, 20, 20))
    inverse = np.linalg.inv(problem.observation_matrix(0))
    above, below = (problem.cost((feedback + step * direction) @ inverse, 0) for step in (1e-4, -1e-4))
    gradient = TrainingTasks(problem.dynamics, []).compute_cost_gradient(feedback)
    assert np.sum(gradient * direction) == pytest.approx((above - below) / 2e-4, rel=1e-5)


@pytest.mark.parametrize("method", ["l1", "pse"])
def test_training_matches_autograd_on_the_reference_loss(method):
    values = {"steps": 3, "width": 7, "init_scale": 0.3, "optimizer": "sgd", "alpha": 2.0, "pairs": "random"}
    config = LQR.make_config(method, distractors=30, overrides=values)
    env = make_training_env(config, 0)
    problem = env.unwrapped.problem
    torch.manual_seed(0)
    gain = train_two_layers(None, env, 0, RunContext(config, 0)).gain

    torch.manual_seed(0)
    shapes = ((7, 50), (20, 7))
    layers = [torch.nn.init.orthogonal_(torch.empty(shape), 0.3).double().requires_grad_() for shape in shapes]
    rng = np.random.default_rng(0)
    pairing = Pairing(pairs="random")
    pairs = find_pairs(collect_episodes(config, 0, pairing, rng), pairing, rng)
    optimizer = torch.optim.SGD(layers, 1e-3)
    for _ in range(3):
        loss = sum(layer.abs().sum() for layer in layers)
        if method == "pse":
            loss = 2 * (torch.tensor(pairs.differences).double() @ layers[0].T).square().sum(1).mean()
        for task in (0, 1):
            feedback = layers[1] @ layers[0] @ torch.tensor(problem.observation_matrix(task))
            states = torch.eye(20).double()
            for _ in range(64):
                loss = loss + (states.square().sum() + (feedback @ states).square().sum()) / 2
                states = (torch.tensor(problem.dynamics) + feedback) @ states
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert gain == pytest.approx((layers[1] @ layers[0]).detach().numpy(), abs=1e-7)


@pytest.mark.parametrize(("method", "limit"), [("pse", 0.02), ("pse-weighting", 1e-5)])
def test_generalization_depends_on_correct_pairs(get_test_error, method, limit):
    assert 0 <= get_test_error(f"--method {method}") < limit
    assert get_test_error(f"--method {method} --pairs fitted --starts independent") < limit
    for options in ("--pairs random", "--starts independent", "--rotated"):
        error = get_test_error(f"--method {method} {options}")
        assert error is None or error > 10


@pytest.mark.parametrize("method", ["overparametrized", "ipo"])
def test_baselines_fit_only_the_training_tasks(run_command, method):
    row = run_command(f"lqr --distractors 500 --method {method} --json").row
    assert row["train_error"][0] < 0.01
    assert row["test_error"][0] > 20


def test_training_uses_no_held_out_task(run_command, monkeypatch):
    get_matrix = Problem.observation_matrix
    tasks = set()
    monkeypatch.setattr(Problem, "observation_matrix", lambda self, task: tasks.add(task) or get_matrix(self, task))
    scores = {"train_error": 0, "validation_error": 0}
    monkeypatch.setattr("benchmarks.lqr.protocol.evaluate_policy", lambda *_: {"scores": scores})
    assert len(run_command("lqr --distractors 20 --steps 2 --split validation --json").rows) == 6
    assert tasks == {0, 1}


def test_command_prints_json_and_saves_a_figure(run_command):
    output = run_command("lqr --seeds 2 --distractors 500 40 --steps 5 --json", save_figures=True)
    expected = [(method, count) for count in (500, 40) for method in LQR.method_names]
    assert [(row["method"], row["distractors"]) for row in output.rows] == expected
    assert output.rows[0]["test_error"] == pytest.approx([28.1565] * 2, abs=1e-4)
    assert "25.8" in output.stderr
    assert Path("results/lqr/errors.png").stat().st_size > 10_000


def test_curve_ends_at_the_final_error_and_does_not_change_it(run_command):
    command = "lqr --method pse ipo --distractors 20 --steps 20 --split validation --json"
    expected = [row["validation_error"] for row in run_command(f"{command} --out plain").rows]
    assert [row["validation_error"] for row in run_command(f"{command} --curves").rows] == expected
    for record in read_records():
        assert record["curve"]["step"] == list(range(2, 21, 2))
        assert record["curve"]["validation_error"][-1] == record["scores"]["validation_error"]


@pytest.mark.parametrize("rate", ["1", "1e30"])
def test_unstable_seeds_are_counted_and_not_averaged(run_command, rate):
    options = f"--method ipo --distractors 500 --seeds 2 --steps 3 --learning-rate {rate} --split validation"
    output = run_command(f"lqr {options} --json", save_figures=True)
    assert output.row["validation_error"] == [None, None]
    assert ["ipo", "500", "0", "-", "2"] in [line.split()[:5] for line in output.stderr.splitlines()]


def test_custom_linear_policy_gets_its_exact_cost(run_command):
    source = """
        import numpy as np

        def train(demonstrations, env, seed):
            assert {episode["task"] for episode in demonstrations} == {0, 1}
            assert demonstrations[0].keys() == {"observations", "actions", "rewards", "task"}
            observations = np.concatenate([episode["observations"] for episode in demonstrations])
            actions = np.concatenate([episode["actions"] for episode in demonstrations])
            gain = np.linalg.lstsq(observations.astype(float), actions, rcond=1e-6)[0].T
            np.save("gain.npy", gain)
            return lambda batch: batch @ gain.T
    """
    write_file("method.py", source)
    row = run_command("lqr --method method.py --distractors 100 --first-seed 4 --json").row
    assert row["test_error"] == pytest.approx([Problem(100, 4).error(np.load("gain.npy"))], rel=1e-5)
    assert row["train_error"][0] < 1e-6
    assert read_records()[0]["evaluation"] == "exact"


def test_nonlinear_policy_gets_a_sampled_cost_near_that_of_its_linear_part():
    problem = Problem(0)
    gain = 0.5 * problem.optimal_gain @ np.linalg.inv(problem.observation_matrix(0))
    config = LQR.make_config("do-nothing", distractors=0, split="validation")
    result = evaluate_policy(lambda batch: 3 * np.tanh(batch @ gain.T / 3), config, 0)
    assert result["evaluation"] == "sampled"
    assert result["scores"]["validation_error"] == pytest.approx(problem.error(gain, "validation"), rel=0.1)


def test_policy_with_a_warmup_is_not_taken_for_a_linear_one():
    problem = Problem(0)
    gain = problem.optimal_gain @ np.linalg.inv(problem.observation_matrix(0))

    class DelayedPolicy:
        def reset(self):
            self.step = 0

        def __call__(self, batch):
            self.step += 1
            return batch @ gain.T * (self.step > 3)

    result = evaluate_policy(DelayedPolicy(), LQR.make_config("do-nothing", distractors=0, split="validation"), 0)
    # The squared norm of the state starts at 20 and shrinks by 0.64 in each idle step. Then the optimal cost is left.
    expected = 20 * (1 + 0.64 + 0.64**2) + (0.64**3 - 1) * problem.optimal_cost
    assert result["scores"]["validation_error"] == pytest.approx(expected, rel=0.1)


def test_training_env_and_its_spec_raise_for_held_out_tasks():
    env = gym.make(make_training_env(LQR.make_config("pse"), 0).spec)
    assert env.reset(options={"task": 1})[1]["task"] == 1
    with pytest.raises(ValueError, match="12 is not a training task"):
        env.reset(options={"task": 12})
    assert env.unwrapped.task in gym.make(LQR_ID).unwrapped.tasks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--distractors 7", "--distractors must be 0, or"),
        ("--method lqg", "choose from do-nothing"),
        ("--method ipo --alpha 1", "--alpha would change nothing: it needs --method pse"),
    ],
)
def test_invalid_option_prints_one_line(run_command, options, message):
    (line,) = run_command(f"lqr {options}", status=2).stderr.splitlines()
    assert message in line
