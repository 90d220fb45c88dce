import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils import parameters_to_vector

from benchmarks.dmc import checkpoints, reinforcement
from benchmarks.dmc.episodes import collect_pair
from benchmarks.dmc.filtering import FilteredPolicy
from benchmarks.dmc.protocol import make_env
from benchmarks.harness.migrations import upgrade_settings
from benchmarks.harness.records import compute_digest
from benchmarks.harness.store import ResultDirectory
from benchmarks.harness.workspace import Workspace
from benchmarks.registry import DMC
from benchmarks.report.command import main as report
from pse_agents import RAD, SADA, SVEA, DrQ, DrQV2
from pse_agents.frame_filters import BackgroundMask
from pse_envs.dmc.env import DistractingEnv
from pse_envs.dmc.settings import ACTION_REPEATS, CONTROL_TASKS
from tests.agents.pixel_fixtures import find_changed_modules, have_equal_weights, make_model
from tests.benchmarks.commands import flip_middle_byte, read_records, write_file

TINY = "dmc --task Cartpole_Swingup --size 16 --batch-size 4 --episodes 1 --json"
TINY_DRQ = f"{TINY} --strides 2 2 --hidden 8 --control-steps 3000 --random-steps 7 --buffer-size 100"
TINY_FILTER = "--filter-steps 4 --mask-margin 1"
SMALL = f"{TINY_DRQ} --preset small --split validation"


@pytest.fixture(autouse=True)
def _shorten_episodes(monkeypatch):
    """An episode has five agent steps of 200 control steps each."""
    task = CONTROL_TASKS["cartpole-swingup"]
    monkeypatch.setitem(CONTROL_TASKS, task.name, task._replace(action_repeat=200))
    monkeypatch.setitem(ACTION_REPEATS, "cartpole", 200)
    monkeypatch.setattr("benchmarks.dmc.estimate.TRIAL_STEPS", 2)
    monkeypatch.setattr("benchmarks.dmc.estimate.ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))


@pytest.fixture
def _skip_mask_training(monkeypatch):
    """Any pairs give an untrained mask, since a few tiny frames are too little to train one."""
    monkeypatch.setattr(
        "pse_agents.sb3.observation_filter.learn_frame_filter",
        lambda *_: BackgroundMask(3, torch.Generator().manual_seed(0)),
    )


def load_weights(row):
    parameters = DrQ.load(f"{row['folder']}/seed-0000.zip").policy.parameters()
    return parameters_to_vector(parameter.flatten() for parameter in parameters)


def interrupt_at_checkpoint(monkeypatch, step):
    """Raises KeyboardInterrupt once, after an agent with pairs saves at `step`. Returns the steps of all saves."""
    save_checkpoint = checkpoints.save_checkpoint
    saved_steps = []

    def save_and_interrupt(path, agent, history):
        save_checkpoint(path, agent, history)
        if agent.pairs:
            saved_steps.append(agent.num_timesteps)
            if saved_steps.count(step) == 1 and agent.num_timesteps == step:
                raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_checkpoint", save_and_interrupt)
    return saved_steps


def write_videos(directory, names):
    for name in names:
        Path(directory, name).mkdir(parents=True)
        Image.new("L", (4, 4), ord(name)).save(Path(directory, name, "0.png"))


def test_pair_shares_its_physics_and_not_its_video():
    with make_env(DMC.make_config("student")) as env:
        x, y = collect_pair(env, lambda *_: env.action_space.sample(), 3)
    assert all(np.array_equal(x[key], y[key]) for key in ("states", "actions", "rewards"))
    assert (x["observations"] != y["observations"]).mean() > 0.8


@pytest.mark.slow
def test_independent_videos_of_a_pair_can_be_equal():
    with make_env(DMC.make_config("teacher")) as env:
        for is_independent, expected_counts in ((False, {2}), (True, {1, 2})):
            pairs = [collect_pair(env, lambda *_: np.zeros(1), seed, is_independent) for seed in range(5)]
            assert {len({x["task"], y["task"]}) for x, y in pairs} == expected_counts
        assert env.unwrapped.distraction_seed == 0


def test_filtered_policy_stacks_filtered_frames_after_zeros():
    policy = FilteredPolicy(lambda stack, _: stack[0, 0, ::3].tolist(), SimpleNamespace(filter_arrays=np.negative))
    stacks = [np.repeat([[values]], 3, axis=-1) for values in ([0, 0, 1], [0, 1, 2])]
    assert [policy(stack, None) for stack in stacks] == [[0, 0, -1], [0, -1, -2]]
    policy.reset()
    assert policy(stacks[0], None) == [0, 0, -1]


@pytest.mark.parametrize(
    ("method", "algorithm", "expected"),
    [
        ("drq-pse-pretrained", DrQ, {"view_count": 2, "pse_shared_shift": True, "initial_actions": "greedy"}),
        ("rad-pse", RAD, {"view_count": 1, "batch_size": 512}),
        ("drqv2", DrQV2, {"n_steps": 3, "learning_rate": 1e-4, "policy_delay": 1, "noise_steps": 1000}),
        ("svea-filter", SVEA, {"view_count": 1, "augmentation": "overlay"}),
        ("sada", SADA, {"learning_rate": 5e-4, "batch_size": 256, "augmentation": "mixed"}),
    ],
)
def test_paper_preset_has_the_authors_settings(method, algorithm, expected):
    config = DMC.make_config(method, preset="paper", overrides={"size": 16, "hidden": 4, "buffer_size": 100})
    with make_env(config) as env:
        agent = reinforcement.make_agent(config, env, 0)
        assert env.spec.kwargs["quality"] == "reference"
    assert type(agent) is algorithm
    assert {name: getattr(agent, name) for name in expected} == expected
    assert agent.policy.preprocessor.repeat_first_frame
    assert agent.policy.target_encoder == (agent.policy.critic.second_bottleneck is not None) == (method != "drqv2")


def test_pretrained_start_copies_only_actor_and_convolutions():
    source, target = make_model(seed=1), make_model()
    source.policy.log_temperature.data.zero_()
    changed = find_changed_modules(target, lambda: reinforcement.copy_weights(source, target, "actor"))
    assert changed == {"actor.represent", "actor.head", "critic.convolutions", "critic_target.convolutions"}
    reinforcement.copy_weights(source, target, "all")
    assert have_equal_weights(source, target)


@pytest.mark.parametrize(("preset", "is_reused"), [("small", True), ("paper", False)])
def test_earlier_settings_are_reused_only_where_training_is_unchanged(preset, is_reused, tmp_path):
    earlier_values = {
        "views": 2,
        "target_encoder": "average",
        "padding": "zeros",
        "n_steps": 1,
        "discount": 0.99,
        "tau": 0.01,
        "reward_coef": 0.0,
        "pse_interval": 1,
    }
    config = DMC.make_config("drq-pse-pretrained", preset=preset, overrides=earlier_values)
    earlier_names = (
        "episodes size precision batch_size learning_rate filters strides hidden control_steps pad random_steps "
        "buffer_size pairs coef temperature anchors gamma beta"
    )
    earlier = config.settings | {"recipe": {name: config.settings["recipe"][name] for name in earlier_names.split()}}
    upgraded = upgrade_settings("dmc", earlier)
    restored = DMC.restore_config(upgraded)
    assert restored.settings == upgraded
    assert (upgraded == config.settings) == is_reused
    for item, expected in ((config, is_reused), (restored, True)):
        names = [directory.path.name for directory in ResultDirectory.list_candidates(item, tmp_path)]
        assert any(name.endswith(compute_digest(earlier)[:10]) for name in names) == expected


def test_scale_and_num_videos_reach_the_environment_except_for_the_ceiling():
    options = {"preset": "small", "difficulty": "easy", "scale": 0.5, "num_videos": 0, "task": "pendulum-swingup"}
    config = DMC.make_config("drq", overrides={"action_repeat": 3}, **options)
    with make_env(config) as env, make_env(DMC.make_config("drq-ceiling", **options)) as ceiling_env:
        assert (env.unwrapped.config.scale, env.unwrapped.action_repeat, config.episode_length) == (0.5, 3, 334)
        assert env.unwrapped.splits["train"] == ceiling_env.unwrapped.splits["test"] == ("none",)
        assert len(env.unwrapped.splits["test"]) == 15
        assert not ceiling_env.unwrapped.config.distractors
    assert DMC.restore_config(config.settings) == config


@pytest.mark.slow
@pytest.mark.usefixtures("_skip_mask_training")
def test_every_agent_runs_with_pse_and_with_the_filter(run_command):
    write_videos("overlays", "a")
    methods = "drq-ceiling drq-filter rad drqv2-pse svea-pse sada-filter"
    command = f"{SMALL} --difficulty paper --method {methods} --pairs 1 {TINY_FILTER} --overlays overlays"
    output = run_command(command, save_figures=True)
    rows = {row["method"]: row for row in output.rows}
    assert len({load_weights(row).sum().item() for row in rows.values()}) == 8
    assert {name for name, row in rows.items() if "overlays" in row} == {"svea", "svea-pse", "sada-filter"}
    assert "of the ceiling" in output.stderr
    assert DrQV2.load(f"{rows['drqv2']['folder']}/seed-0000.zip")._n_updates == len([8, 10, 12, 14])
    record = json.loads(Path(rows["sada-filter"]["folder"], "seed-0000.json").read_text())
    frame_filter = SADA.load(f"{rows['sada-filter']['folder']}/seed-0000.zip").policy.preprocessor.frame_filter
    assert record["filter"] == "BackgroundMask"
    assert frame_filter.margin == 1
    assert report(["results"]) == 0
    assert "The filter is pse's own method" in Path("results/report.md").read_text()

    write_videos("overlays", "b")
    assert "5 already done, 3 to do" in run_command(command).stderr


def test_overlays_among_the_backgrounds_are_an_error(run_command):
    write_videos("videos", "abc")
    command = "dmc --preset small --difficulty paper --backgrounds videos --overlays videos/c --method"
    assert "could see a held-out video" in run_command(f"{command} svea", status=2).stderr
    assert "--overlays would change nothing" in run_command(f"{command} drq", status=2).stderr


@pytest.mark.usefixtures("_skip_mask_training")
def test_fast_preset_trains_only_on_training_videos(run_command, monkeypatch):
    command = f"{TINY} --pairs 1 --teacher-steps 10 --steps 4 --rounds 1 --round-episodes 1 {TINY_FILTER}"
    output = run_command(command, save_figures=True)
    students = ["student", "student-pse", "student-time", "student-filter"]
    assert [row["method"] for row in output.rows] == ["teacher", *students]
    assert len({row["test_return"][0] for row in output.rows}) == 5
    assert all(len(row["train_return"]) == len(row["validation_return"]) == 1 for row in output.rows)
    assert {row["backgrounds"] for row in output.rows} == {"embedded"}
    assert "scaled-down" in output.stderr
    assert any(line.startswith("teacher") and "100%" in line for line in output.stderr.splitlines())
    assert Path("results/dmc/returns-fast.png").exists()
    assert "5 already done, 0 to do" in run_command(command).stderr

    reset = DistractingEnv.reset
    videos = set()

    def record_video(env, **kwargs):
        observation, info = reset(env, **kwargs)
        videos.add(info["task"])
        return observation, info

    scores = dict.fromkeys(["train_return", "validation_return", "test_return"], 1)
    monkeypatch.setattr(DistractingEnv, "reset", record_video)
    monkeypatch.setattr("benchmarks.dmc.protocol.evaluate_policy", lambda *_: {"scores": scores})
    run_command(f"{command} --method student-pse student-filter --coef 2 --mask-steps 2")
    assert videos == {"astronaut-1", "grass-1"}


@pytest.mark.slow
def test_paper_preset_runs_every_stage(run_command):
    write_videos("my videos", "abc")
    output = run_command(
        f"{TINY_DRQ} --preset paper --backgrounds 'my videos' --device cpu --pairs 1 --warmup-batches 2"
    )
    assert [row["method"] for row in output.rows] == ["drq", "drq-pse", "drq-pretrained", "drq-pse-pretrained"]
    assert all(row["backgrounds"].startswith("folder-") for row in output.rows)
    assert output.stderr.index("Estimated training time") < output.stderr.index("Runs: ")
    assert "these are not" in output.stderr
    assert "749" in output.stderr
    assert len({load_weights(row).sum().item() for row in output.rows}) == 4
    assert not list(Path().rglob("*.unfinished"))
    agent = DrQ.load(f"{output.rows[3]['folder']}/seed-0000.zip")
    assert (agent.num_timesteps, agent._n_updates) == (15 + 10, 25 - 7 - 2 * 4)

    assert output.rows[0]["validation_return"] == [None]  # Both training videos are in use.
    assert report(["results"]) == 0
    assert Path("results/report.md").read_text().count("n = 1") == 4
    assert "inf" not in Path("results/report/scores.csv").read_text()


def test_corrupt_frame_is_an_error_before_training(run_command):
    write_videos("videos", "ab")
    Path("videos/b/1.png").touch()
    assert "1.png" in run_command(f"{TINY} --backgrounds videos", status=2).stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("method", "step", "corrupt_name", "expected_saves"),
    [
        ("drq-pse", 5, None, [5, 15]),
        pytest.param("drqv2-pse", 10, None, [5, 10, 15], marks=pytest.mark.slow),
        pytest.param("drq-pse", 10, "checkpoint.pt", [5, 10, 15], marks=pytest.mark.slow),
        pytest.param("drq-pse", 10, "pair-0000.pt", [5, 10, 15], marks=pytest.mark.slow),
    ],
)
def test_interrupted_run_ends_as_an_uninterrupted_one(
    run_command, monkeypatch, method, step, corrupt_name, expected_saves
):
    command = f"{SMALL} --method {method} --pairs 1 --difficulty paper"
    expected = run_command(f"{command} --out uninterrupted").rows[1]
    saved_steps = interrupt_at_checkpoint(monkeypatch, step)
    run_command(f"{command} --checkpoint-episodes 1 --episodes 2", status=130)
    if corrupt_name:
        flip_middle_byte(next(Path("results").rglob(corrupt_name)))
    output = run_command(command)
    assert saved_steps == expected_saves
    assert (f"{corrupt_name} is corrupt" in output.stderr) == bool(corrupt_name)
    assert torch.equal(load_weights(output.rows[1]), load_weights(expected))
    assert output.rows[1]["validation_return"] == expected["validation_return"]
    assert not list(Path().rglob("*.unfinished"))


@pytest.mark.slow
def test_evaluation_and_checkpoint_settings_do_not_train_again(run_command, monkeypatch):
    first = run_command(SMALL).row
    expected = run_command(f"{SMALL} --episodes 2 --split test --out fresh").row
    monkeypatch.delattr(reinforcement, "train_drq")
    assert "0 to do" in run_command(f"{SMALL} --checkpoint-episodes 2").stderr
    output = run_command(f"{SMALL} --episodes 2 --split test")
    assert output.row["test_return"] == expected["test_return"]
    assert "Estimated" not in output.stderr
    assert len({record["training_seconds"] for record in read_records()}) == 1
    assert all(record["seconds"] > record["training_seconds"] for record in read_records())
    assert torch.equal(load_weights(output.row), load_weights(first))
    run_command(f"{SMALL} --pad 1", status=1)


def test_truncated_model_is_trained_again(run_command):
    row = run_command(SMALL).row
    expected = load_weights(row)
    path = Path(row["folder"], "seed-0000.zip")
    path.write_bytes(path.read_bytes()[:1000])
    assert "seed-0000.zip is corrupt" in run_command(SMALL).stderr
    assert torch.equal(load_weights(row), expected)


def test_workspace_is_exclusive_and_is_not_removed_while_in_use(tmp_path, capsys):
    first = Workspace(DMC.make_config("drq", preset="small"), tmp_path, 0)
    second = Workspace(DMC.make_config("drq", preset="small", split="validation"), tmp_path, 0)
    events = []

    def use_second():
        with second.lock():
            events.append("second")

    with first.lock():
        first.path.mkdir(parents=True)
        second.remove()
        assert first.path.exists()
        thread = threading.Thread(target=use_second)
        thread.start()
        while "Waiting for another process" not in capsys.readouterr().err:
            assert thread.is_alive()
            thread.join(0.01)
        events.append("first")
    thread.join()
    second.remove()
    assert events == ["first", "second"]
    assert not first.path.exists()


def test_custom_policy_sees_the_observations_of_its_training_env(run_command):
    source = """
        import numpy as np

        def train(demonstrations, env, seed):
            assert demonstrations is None and env.observation_space.shape == (16, 16, 9)
            first = env.reset()[0]
            second = env.step(env.action_space.sample())[0]
            assert not first[..., :6].any() and np.array_equal(second[..., 3:6], first[..., 6:])
            return Policy()

        class Policy:
            def reset(self):
                self.step = 0

            def __call__(self, observations):
                assert observations.shape == (1, 16, 16, 9) and observations[..., :6].any() == (self.step > 0)
                self.step += 1
                return np.ones((1, 1))
    """
    write_file("method.py", source)
    row = run_command("dmc --method method.py --size 16 --episodes 2 --json").row
    assert row["recipe"] == {"episodes": 2, "size": 16}
    assert 0 < row["test_return"][0] < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--preset paper", "python -m pse_envs.dmc.davis"),
        ("--preset paper --backgrounds nowhere", "'nowhere' does not exist"),
        ("--backgrounds ''", "does not exist"),
        ("--method drq", "choose from teacher, student"),
        ("--preset small --difficulty none --method drq-filter", "give --difficulty paper"),
        ("--num-videos 0", "student-filter learns from the distractors"),
        ("--num-videos 13", "--num-videos must be from 0 to 12"),
        ("--preset small --difficulty none --num-videos 1", "--num-videos would change nothing"),
        ("--scale 0.2", "it needs --difficulty easy, medium or hard"),
        ("--preset small --method svea --overlays nowhere", "'nowhere' is not a directory"),
        ("--anchors 3", "--anchors would change nothing"),
        ("--preset small --size 16 --strides 4 4 4", "too small for the strides"),
    ],
)
def test_invalid_option_prints_one_line(run_command, options, message):
    (line,) = run_command(f"dmc {options}", status=2).stderr.splitlines()
    assert message in line
