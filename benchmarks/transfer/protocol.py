"""The protocol of the transfer benchmark: the splits, the training environment and the evaluation."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from benchmarks.transfer.config import TransferConfig
from benchmarks.transfer.tasks import TransferTask
from pse_envs import DistractorCoordinates, Policy, TaskSplit, evaluate

SPLIT_TASKS = {"train": range(2), "validation": range(50, 60), "test": range(100, 130)}
EVALUATION_SEED_OFFSET = 2**32  # Training resets with smaller seeds.


def make_training_env(config: TransferConfig, seed: int) -> gym.Env:
    """Return the environment of the run `seed`, which has no held-out tasks. `copy.deepcopy` makes more of them."""
    return _make_env(config, seed, ["train"])


def evaluate_policy(policy: Policy, config: TransferConfig, seed: int) -> dict[str, Any]:
    """Return the `scores` of a record. All methods of a seed get the same tasks and initial states."""
    scores = {}
    with _make_env(config, seed, config.splits) as env:
        for split in config.splits:
            task_count = len(env.get_wrapper_attr("splits")[split])
            episodes = math.ceil(config.hyperparameters.evaluation.episodes / task_count)
            result = evaluate(policy, env, split, episodes=episodes, seed=EVALUATION_SEED_OFFSET + 2**20 * seed)
            scores[config.get_score_name(split)] = result.mean_return
    return {"scores": scores}


def _make_env(config: TransferConfig, seed: int, split_names: Sequence[str]) -> gym.Env:
    task = config.transfer_task
    split_tasks: Mapping[str, Any] = SPLIT_TASKS
    make_task_env = partial(_make_task_env, task, seed, config.hyperparameters.has_distractors)
    if not task.has_shared_dynamics:
        from benchmarks.transfer import minigrid_envs

        split_tasks = minigrid_envs.split_layouts(task.env_id, seed)
        return minigrid_envs.make_layout_env(task.env_id, {name: split_tasks[name] for name in split_names})
    return TaskSplit(make_task_env, **{name: split_tasks[name] for name in split_names})


def _make_task_env(task: TransferTask, seed: int, has_distractors: bool, task_index: int) -> gym.Env:
    if task.has_pixels:
        from benchmarks.transfer import minigrid_envs

        env = minigrid_envs.make_pixel_env(task.env_id)
        return minigrid_envs.add_tint(env, task_index, seed, task.variation == "floor") if has_distractors else env
    env = gym.make(task.env_id)
    return DistractorCoordinates(env, task_index, seed=seed) if has_distractors else env
