"""Pairs of episodes that differ only in what is observed: the same actions from the same start, in two tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from pse_envs.batch_factory import open_batch_factory
from pse_envs.batches import Batch
from pse_envs.evaluation import Demonstration, extract_episode
from pse_envs.nested import stack_rows
from pse_envs.rollout import Policy, Step, run_episodes
from pse_envs.task_split import TaskSplit
from pse_envs.validation import check_count, check_integer
from pse_envs.wrapper_chain import find_owners, list_single_envs

DEFAULT_STEP_COUNT = 2048
REWARD_TOLERANCE = 1e-6


def collect_pairs(
    env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | str,
    policy: Policy | None = None,
    *,
    steps: int = DEFAULT_STEP_COUNT,
    max_length: int = 128,
    frame_stack: int = 1,
    seed: int = 0,
    **env_kwargs: Any,
) -> list[tuple[Demonstration, Demonstration]]:
    """Record episodes in training tasks, and replay each one's actions from the same reset seed in another.

    In DM Control, the replay also has another `distraction_seed`, so one training video is enough.

    Args:
        env: As in `evaluate`. It is left unchanged, and only its "train" split is used.
        policy: Selects the actions of the first episode of each pair, as in `evaluate`. By default they are random.
        steps: The number of environment steps in all episodes together, replays included.
        max_length: The number of steps after which an episode is cut.
        frame_stack: The number of observations that `policy` receives. The recorded ones are never stacked.
        seed: Selects the tasks, the reset seeds and the random actions.
        **env_kwargs: As in `evaluate`.

    Returns:
        The pairs. The two episodes of a pair have the same length and actions, and matching rewards.

    Raises:
        TypeError: As in `evaluate`.
        ValueError: As in `evaluate`; if there is only one training task; or if a replay has other rewards or another
            end, so that the tasks differ in their dynamics.
    """
    check_integer(steps, 2, 2**31, "steps")
    check_count(max_length, "max_length")
    check_count(frame_stack, "frame_stack")
    check_integer(seed, 0, 2**64 - 1, "seed")
    rng = np.random.default_rng(seed)
    pairs = []
    with (
        open_batch_factory(env, "train", env_kwargs) as factory,
        factory.open_batch(1) as batch,
        factory.open_batch(1) as replay_batch,
    ):
        base_envs = _list_base_envs(replay_batch)
        if not any(map(_has_distraction_seed, base_envs)) and len(factory.tasks) < 2:
            raise ValueError(f"pairs need at least two training tasks, and there is only {factory.tasks[0]!r}")
        if policy is None:
            policy = _make_random_policy(batch, int(rng.integers(2**31)))
        remaining_length = steps // 2
        while remaining_length:
            indices = rng.choice(len(factory.tasks), 2, replace=len(factory.tasks) < 2)
            tasks = [factory.tasks[index] for index in indices]
            reset_seed = int(rng.integers(2**31))
            length = min(max_length, remaining_length)
            pairs.append(record_pair(batch, replay_batch, policy, tasks, reset_seed, length, frame_stack))
            remaining_length -= len(pairs[-1][0]["rewards"])
        if any(isinstance(base_env, TaskSplit) and base_env.has_seed_tasks for base_env in base_envs):
            _check_outcomes_vary(pairs)
    return pairs


def record_pair(
    batch: Batch,
    replay_batch: Batch,
    policy: Policy,
    tasks: Sequence[Any],
    seed: int,
    max_length: int,
    frame_stack: int = 1,
) -> tuple[Demonstration, Demonstration]:
    """Record one episode and its replay, for a caller that chooses the tasks and the seed.

    Args:
        batch: Runs the first episode.
        replay_batch: Runs the replay, with another `distraction_seed` if it has one. It can be `batch`.
        policy: Selects the actions of the first episode.
        tasks: The task of the first episode, and that of the replay.
        seed: The reset seed of both.
        max_length: The number of steps after which the episodes are cut.
        frame_stack: The number of observations that `policy` receives.

    Returns:
        The two episodes, with unstacked observations.

    Raises:
        ValueError: If the replay has other rewards or another end.
    """
    task, replay_task = tasks
    recorded = _record_steps(batch, policy, task, seed, max_length, frame_stack)
    with _change_distraction_seeds(replay_batch):
        replayed = _replay_steps(replay_batch, recorded, replay_task, seed)
    if difference := _describe_difference(recorded, replayed):
        repeated = _replay_steps(batch, recorded, task, seed)
        raise _make_replay_error(task, replay_task, difference, _describe_difference(recorded, repeated))
    return extract_episode(recorded, 0, task), extract_episode(replayed, 0, replay_task)


def _list_base_envs(batch: Batch) -> list[Any]:
    return [owner for env in list_single_envs(batch.envs[0]) for owner in find_owners(env, "splits")]


def _has_distraction_seed(base_env: Any) -> bool:
    return "distraction_seed" in vars(base_env)


@contextmanager
def _change_distraction_seeds(batch: Batch) -> Iterator[None]:
    """Give each environment of `batch` that has a `distraction_seed` another one, for the duration of the block."""
    original_seeds = [(env, env.distraction_seed) for env in filter(_has_distraction_seed, _list_base_envs(batch))]
    for env, seed in original_seeds:
        env.distraction_seed = (int(seed) + 1) % 2**32
    try:
        yield
    finally:
        for env, seed in original_seeds:
            env.distraction_seed = seed


def _make_random_policy(batch: Batch, seed: int) -> Policy:
    space = deepcopy(batch.action_space)
    space.seed(seed)
    return lambda _: stack_rows([space.sample() for _ in range(batch.size)])


def _record_steps(
    batch: Batch, policy: Policy, task: Any, seed: int, max_length: int, frame_stack: int = 1
) -> list[Step]:
    """Return the steps of the episode in row 0. Only vector wrappers, whose size is fixed, give `batch` more rows."""
    steps = []
    for step in run_episodes(batch, policy, [task] * batch.size, seed, frame_stack=frame_stack, copy_policy_input=True):
        steps.append(step._replace(observations=step.frames))
        if step.done[0] or len(steps) == max_length:
            break
    return steps


def _replay_steps(batch: Batch, steps: Sequence[Step], task: Any, seed: int) -> list[Step]:
    actions = (step.actions for step in steps)
    return _record_steps(batch, lambda _: next(actions), task, seed, len(steps))


def _describe_difference(recorded: Sequence[Step], replayed: Sequence[Step]) -> str | None:
    for number, (first, second) in enumerate(zip(recorded, replayed, strict=False), 1):
        if first.done[0] != second.done[0]:
            return f"only one of the two episodes ended at step {number}"
        if not np.isclose(first.rewards[0], second.rewards[0], REWARD_TOLERANCE, REWARD_TOLERANCE**2):
            return f"the rewards at step {number} were {first.rewards[0]:.9g} and {second.rewards[0]:.9g}"
    return None


def _make_replay_error(task: Any, replay_task: Any, difference: str, same_task_difference: str | None) -> ValueError:
    if same_task_difference:
        return ValueError(
            f"the dynamics of the task {task!r} are not determined by the reset seed: with the same seed and actions, "
            f"{same_task_difference}. The environment and its wrappers must take all randomness from self.np_random"
        )
    return ValueError(
        f"the tasks {task!r} and {replay_task!r} differ in their dynamics, rewards or initial states: with the same "
        f"reset seed and actions, {difference}. Pairs need tasks that differ only in their observations"
    )


def _check_outcomes_vary(pairs: Sequence[tuple[Demonstration, Demonstration]]) -> None:
    """Reset seeds usually select the initial state, so equal outcomes count only if other outcomes were possible."""
    rewards = [episode["rewards"] for episode, _ in pairs]
    has_varied_ends = len(set(map(len, rewards[:-1]))) > 1  # The step limit cuts the last pair.
    if not has_varied_ends and not np.ptp(np.concatenate(rewards)):
        raise ValueError(
            "these tasks are reset seeds, which may differ in their dynamics or initial states, and all rewards and "
            "episode ends were alike, so a replay cannot verify that they do not. Pass a policy that earns rewards"
        )
