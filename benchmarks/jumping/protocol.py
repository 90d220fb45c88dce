"""The protocol of the jumping task: the training environment, the demonstrations and the evaluation."""

from statistics import fmean
from typing import Any

import gymnasium as gym

import pse_envs
from benchmarks.jumping.config import JumpingConfig


def make_training_env(config: JumpingConfig[Any], seed: int) -> gym.Env:
    """Return the environment of `seed`. Only an oracle's has the held-out splits."""
    return _make_env(config, seed, train_only=not config.method.is_oracle)


def collect_demonstrations(env: gym.Env, config: JumpingConfig[Any], seed: int) -> list[pse_envs.Demonstration]:
    """Return the expert's episode on each training task."""
    return pse_envs.collect_demonstrations(env, frame_stack=config.frame_stack)


def evaluate_policy(policy: pse_envs.Policy, config: JumpingConfig[Any], seed: int) -> dict[str, Any]:
    """Return the `scores` and the per-task `outcomes` of a record.

    Validation tasks are also test tasks, and are run only once.
    """
    env = _make_env(config, seed, train_only=False)
    successes: dict[pse_envs.Task, bool] = {}
    returns: dict[pse_envs.Task, float] = {}
    for split in ("train", config.split):
        result = pse_envs.evaluate(policy, env, split, frame_stack=config.frame_stack)
        assert result.successes is not None
        successes.update(zip(result.tasks, result.successes.tolist(), strict=True))
        returns.update(zip(result.tasks, result.returns.tolist(), strict=True))

    scores = {}
    outcomes = {}
    for split in config.splits:
        tasks = env.get_wrapper_attr("splits")[split]
        solved = [successes[task] for task in tasks]
        outcomes[split] = {"tasks": tasks, "solved": solved, "returns": [returns[task] for task in tasks]}
        scores[config.get_score_name(split)] = 100 * fmean(solved)
        for color in config.subsets:
            subset = [successes[task] for task in tasks if task.color == color]
            scores[config.get_score_name(split, color)] = 100 * fmean(subset)
    return {"scores": scores, "outcomes": outcomes}


def _make_env(config: JumpingConfig[Any], seed: int, train_only: bool) -> gym.Env:
    return gym.make(
        config.env_id, split_seed=seed, train_tasks=config.train_tasks, train_only=train_only, obs_type=config.obs_type
    )
