import json
from pathlib import Path

import gymnasium as gym
import pygame
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import pse_envs
from benchmarks.registry import RL
from benchmarks.rl.agents import make_agent
from benchmarks.rl.models import load_model
from benchmarks.rl.training import wrap_training_env
from tests.benchmarks.commands import get_baseline_command, read_records, write_file

TINY = "rl --split validation --steps 160 --envs 2 --channels 4 4 4 --hidden 8 --batch-size 16"


@pytest.mark.slow
def test_every_method_runs_and_its_saved_model_repeats_its_returns(run_command, monkeypatch):
    monkeypatch.setattr("benchmarks.harness.curve_callback.CURVE_POINT_COUNT", 1)  # Evaluation is most of a tiny run.
    options = f"--method {' '.join(RL.method_names)} --grid random --first-seed 3 --save-models --json"
    assert [row["method"] for row in run_command(f"{TINY} {options}").rows] == RL.method_names
    paths = list(Path().rglob("*.zip"))
    assert len(paths) == 12
    for path in paths:
        outcomes = json.loads(path.with_suffix(".json").read_text())["outcomes"]["train"]
        scores = pse_envs.evaluate(*load_model(path), "train")
        assert [list(task) for task in scores.tasks] == outcomes["tasks"]
        assert scores.returns.tolist() == outcomes["returns"]


def test_stock_agent_is_the_baseline_and_curves_have_ten_points(run_command):
    command = f"{TINY} --method ppo-pse --psm-gamma 0.5"
    run_command(get_baseline_command(run_command(command, save_figures=True)))
    lines = run_command(command).stdout.splitlines()
    assert [line.split()[0] for line in lines if " wide " in line] == ["ppo-pse", "ppo"]
    pse_record, stock_record = read_records()
    assert len(pse_record["curve"]["step"]) == len(stock_record["curve"]["step"]) == 10
    assert (pse_record["settings"]["recipe"]["gamma"], pse_record["settings"]["recipe"]["discount"]) == (0.5, 0.99)
    assert len(list(Path().rglob("curves.png"))) == 1


def test_watch_opens_a_window_and_names_an_invalid_file(run_command, monkeypatch):
    captions = []

    def close_window():
        captions.append(pygame.display.get_caption()[0])
        return [pygame.Event(pygame.QUIT)]

    monkeypatch.setattr(pygame.event, "get", close_window)
    run_command(f"rl --watch {Path(__file__).parents[1] / 'released/0.2.0/seed-0000.zip'}")
    assert captions == ["PSE/Jumping-Wide-v0"]
    assert "is not a saved model" in run_command(f"rl --watch {__file__}", status=2).stderr
    assert "No such file" in run_command("rl --watch missing.zip", status=2).stderr


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_methods_differ_from_the_stock_agent_only_by_their_loss(algorithm):
    env = gym.make("PSE/Jumping-Wide-v0")
    demonstrations = pse_envs.collect_demonstrations(env)

    def train_weights(method, **overrides):
        config = RL.make_config(method, overrides={"envs": 2, "batch_size": 16, **overrides})
        parameters = make_agent(config, demonstrations, env, 0).learn(140).policy.parameters()
        return parameters_to_vector(parameter.flatten() for parameter in parameters)

    stock = train_weights(algorithm)
    assert torch.equal(train_weights(f"{algorithm}-pse", coef=0.0), stock)
    others = [train_weights(f"{algorithm}-{variant}") for variant in ("pse", "contrastive", "bc")]
    assert len(torch.stack([stock, *others]).sum(1).unique()) == 4


def test_custom_method_trains_in_the_built_in_environments(run_command):
    source = """
        from stable_baselines3 import A2C

        from benchmarks.rl.training import STEP_BUDGET, make_training_envs
        from pse_agents import greedy_policy

        def train(demonstrations, env, seed, steps=STEP_BUDGET):
            assert STEP_BUDGET == 400_000 and demonstrations[0]["observations"].shape == (56, 60, 60, 1)
            envs = make_training_envs(env)
            assert envs.num_envs == 32 and envs.get_attr("splits")[0] == {"train": env.unwrapped.tasks}
            return greedy_policy(A2C("CnnPolicy", envs, n_steps=1, seed=seed).learn(steps))
    """
    write_file("method.py", source)
    row = run_command("rl --method method.py --param steps=32 --grid random --split validation --json").row
    assert (row["seeds"], row["params"]) == ([0], {"steps": 32})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method ppo --n-step 3", "needs --method dqn or"),
        ("--gamma 0.9", "use --discount for the return, or --psm-gamma"),
        ("--gamma=0.9", "use --discount for the return, or --psm-gamma"),
    ],
)
def test_invalid_option_prints_one_line(run_command, options, message):
    (line,) = run_command(f"rl {options}", status=2).stderr.splitlines()
    assert message in line


def test_training_wrappers_stay_on_training_tasks_and_reward_success():
    env = wrap_training_env(gym.make("PSE/Jumping-Wide-v0", obs_type="state"))
    env.reset(seed=0)
    tasks = []
    start_positions = []
    for episode in range(300):
        state, info = env.reset()
        tasks.append(info["task"])
        start_positions.append(state[0] + info["task"].position)
        episode_return = 0
        terminated = False
        while not terminated:
            _, reward, terminated, _, info = env.step(env.unwrapped.expert_action() if episode % 2 else 0)
            episode_return += reward
        assert episode_return == pytest.approx(2 * info["is_success"], abs=0.012)
    assert set(tasks) == set(env.unwrapped.tasks)
    assert (min(start_positions), max(start_positions)) == (0, 35)
    assert 120 < sum(failed == next_task for failed, next_task in zip(tasks[::2], tasks[1::2], strict=True)) < 150
