"""The transfer benchmark: its commands, its budget, its controls and its gap column."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.harness.results import ResultSet, StoredRun
from benchmarks.report.command import main as report
from benchmarks.transfer.agents import shuffle_pairs
from benchmarks.transfer.benchmark import BENCHMARK
from benchmarks.transfer.config import TransferConfig
from benchmarks.transfer.gap import format_gap_closed
from benchmarks.transfer.protocol import make_training_env
from pse_envs import collect_pairs
from tests.benchmarks.commands import read_records, write_file

TINY = "--steps 128 --envs 2 --batch-size 16 --hidden 8 --episodes 1 --split validation"
TINY_PPO = f"{TINY} --rollout-steps 16 --epochs 1"


def make_results(method, returns):
    config = BENCHMARK.make_config(method)
    records = [
        {"seed": seed, "seconds": 1, "scores": {"train_return": train, "test_return": test}}
        for seed, (train, test) in enumerate(returns)
    ]
    return ResultSet(config, config.settings, {record["seed"]: StoredRun(record) for record in records})


@pytest.mark.filterwarnings("ignore:shrinkage is not applied")
def test_default_methods_share_one_step_budget_and_are_reported(run_command):
    output = run_command(f"transfer --task cartpole {TINY_PPO} --pair-steps 32")
    records = {record["settings"]["method"]: record for record in read_records()}
    assert {name: (record["pair_steps"], record["environment_steps"]) for name, record in records.items()} == {
        "ppo": (0, 128),
        "ppo-contrastive": (32, 128),
        "ppo-pse": (32, 128),
        "ppo-random-pairs": (32, 128),
        "ppo-ceiling": (0, 128),
    }
    assert "gap closed" in output.stdout
    assert report(["results"]) == 0
    assert "| gap closed |" in Path("results/report.md").read_text()


@pytest.mark.parametrize(("method", "task"), [("dqn-pse", "cartpole"), ("sac-pse", "pendulum")])
def test_off_policy_method_defaults_to_its_task(run_command, method, task):
    row = run_command(f"transfer --method {method} {TINY} --train-interval 4 --json").row
    assert row["task"] == task
    assert read_records()[0]["environment_steps"] == 128


@pytest.mark.slow
@pytest.mark.parametrize("task", ["minigrid-tints", "minigrid-floors", "minigrid-layouts"])
@pytest.mark.filterwarnings("ignore:the PSE loss never ran")
def test_minigrid_task_runs(run_command, task):
    row = run_command(f"transfer --task {task} --method ppo-contrastive {TINY_PPO} --json").row
    assert 0 <= row["validation_return"][0] <= 1


def test_custom_method_gets_only_training_tasks(run_command):
    source = """
        def train(demonstrations, env, seed):
            assert env.splits["all"] == (0, 1)
            return lambda observations: (observations[:, 2] + observations[:, 3] > 0).astype(int)
    """
    write_file("angle.py", source)
    row = run_command("transfer --task cartpole --method angle.py --episodes 1 --json").row
    assert min(row["train_return"] + row["validation_return"] + row["test_return"]) > 400


def test_missing_minigrid_is_a_usage_error(run_command, monkeypatch):
    monkeypatch.setattr("benchmarks.transfer.config.find_spec", lambda _: None)
    assert "pip install minigrid" in run_command("transfer --task minigrid-tints", status=2).stderr


def test_layouts_default_to_the_methods_that_need_no_shared_dynamics():
    methods = TransferConfig.get_default_tokens({"task": ("minigrid-layouts",)})["method"]
    assert methods == ["ppo", "ppo-contrastive", "ppo-pse"]


def test_layout_splits_have_distinct_layouts_and_cannot_be_paired():
    from benchmarks.transfer.minigrid_envs import make_layout_env, split_layouts

    splits = split_layouts("MiniGrid-LavaGapS7-v0", 0)
    env = make_layout_env("MiniGrid-LavaGapS7-v0", splits)
    gaps = set()
    for task in env.unwrapped.splits["all"]:
        env.reset(options={"task": task})
        gaps.add(tuple(env.unwrapped.gap_pos))
    assert list(map(len, splits.values())) == [4, 3, 8]
    assert len(gaps) == 15
    with pytest.raises(ValueError, match="differ in their dynamics"):
        collect_pairs(env)


@pytest.mark.parametrize("env_id", ["MiniGrid-Empty-Random-6x6-v0", "MiniGrid-LavaGapS7-v0"])
@pytest.mark.parametrize("wrapper_name", ["RGBImgPartialObsWrapper", "OneHotPartialObsWrapper"])
def test_cached_views_match_minigrids_wrapper(env_id, wrapper_name):
    from minigrid import wrappers

    from benchmarks.transfer.minigrid_envs import CachedViewWrapper

    reference = getattr(wrappers, wrapper_name)(gym.make(env_id, max_steps=20))
    env = CachedViewWrapper(reference)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(3, size=60):
        image, _, terminated, truncated, _ = env.step(action)
        assert np.array_equal(image, reference.observation(env.unwrapped.gen_obs())["image"])
        if terminated or truncated:
            env.reset()


def test_ceiling_has_no_distractors():
    envs = [make_training_env(BENCHMARK.make_config(method), 0) for method in ("ppo", "ppo-ceiling")]
    assert [env.observation_space.shape for env in envs] == [(36,), (4,)]


def test_shuffled_pairs_keep_each_tasks_observations_but_not_their_alignment():
    pairs = collect_pairs(make_training_env(BENCHMARK.make_config("ppo"), 0), steps=400)
    shuffled = shuffle_pairs(pairs, 0)
    for task in (0, 1):
        actual, expected = (
            sorted(row.tobytes() for _, second in items if second["task"] == task for row in second["observations"])
            for items in (shuffled, pairs)
        )
        assert actual == expected
    is_aligned = [first["observations"][:, 0] == second["observations"][:, 0] for first, second in shuffled]
    assert np.concatenate(is_aligned).mean() < 0.1


@pytest.mark.parametrize(
    ("stock_returns", "returns", "expected"),
    [
        ([(500, 100)], [(0, 400), (0, 0)], "0.75"),
        ([(500, 100), (300, 200)], [(0, 500), (0, 250)], "0.90 [0.50, 1.00]"),
        ([(500, 100), (100, 200)], [(0, 400), (0, 200)], "no clear gap"),
        ([(100, 100)], [(0, 400)], "no gap"),
        ([], [(0, 400)], ""),
    ],
)
def test_gap_closed_is_a_ratio_of_means_over_common_seeds(stock_returns, returns, expected):
    assert format_gap_closed(make_results("ppo-pse", returns), make_results("ppo", stock_returns)) == expected
