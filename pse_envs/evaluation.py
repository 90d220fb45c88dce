"""Running a policy on every task of a split: evaluation and demonstrations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NotRequired, TypedDict

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from pse_envs.batch_factory import BatchFactory, open_batch_factory
from pse_envs.expert import Expert
from pse_envs.nested import map_arrays
from pse_envs.rollout import Policy, Step, run_episodes
from pse_envs.validation import check_count, check_flag, check_integer


class Demonstration(TypedDict):
    """One episode of `task`: `actions[t]` was taken after `observations[t]`, and gave `rewards[t]`.

    For a Dict or Tuple space, the observations or actions are a dict or tuple of arrays. In Minari's layout, an
    episode also has `terminations` and `truncations` for each step, and one more observation, after the last action.
    """

    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    task: Any
    terminations: NotRequired[NDArray[np.bool_]]
    truncations: NotRequired[NDArray[np.bool_]]


@dataclass(frozen=True, eq=False)
class Scores:
    """The result of `evaluate`, with one item in each attribute for each episode.

    Attributes:
        tasks: The task of each episode, in the order of the split. The episodes of one task are adjacent.
        returns: The sum of the rewards.
        successes: The last `info["is_success"]`, or None if the environment reports none, as in LQR.
        episodes: The number of episodes for each task.
    """

    tasks: Sequence[Any]
    returns: NDArray[np.float64]
    successes: NDArray[np.bool_] | None
    episodes: int = 1

    @property
    def solved_percent(self) -> float:
        """The percentage of episodes that succeeded, or NaN if `successes` is None."""
        return np.nan if self.successes is None else float(100 * self.successes.mean())

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(self.returns.mean())

    def __repr__(self) -> str:
        summary = f"{len(self.tasks)} {'tasks' if self.episodes == 1 else 'episodes'}"
        if self.successes is not None:
            summary = f"{self.successes.sum()} of {summary} solved ({self.solved_percent:.1f}%)"
        return f"<Scores: {summary}, mean return {self.mean_return:.1f}>"


def evaluate(
    policy: Policy,
    env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | str,
    split: str = "test",
    *,
    episodes: int = 1,
    frame_stack: int = 1,
    seed: int = 0,
    **env_kwargs: Any,
) -> Scores:
    """Run `policy` on every task of `split`, in copies of `env` whose running statistics are frozen.

    Args:
        policy: Maps a batch of observations to a batch of actions. Within a batch, each row stays with one episode,
            and actions for ended episodes do not count. If `policy` has `reset()`, it is called before each batch.
        env: The training environment with its wrappers, single or vector, which is left unchanged; or an id.
        split: The name of the split.
        episodes: The number of episodes for each task.
        frame_stack: The number of observations to concatenate, as SB3's `VecFrameStack` does.
        seed: Episode e of task i is reset with the seed `seed + e * len(tasks) + i`.
        **env_kwargs: The arguments of `gym.make`, if `env` is an id.

    Returns:
        The task, return and success of each episode.

    Raises:
        TypeError: If `env` has no splits or cannot be copied.
        ValueError: If an argument or an action is invalid, or if a wrapper starts another task than the one requested.
    """
    _check_arguments(episodes, frame_stack, seed)
    with open_batch_factory(env, split, env_kwargs) as factory:
        returns = np.zeros(len(factory.tasks) * episodes)
        successes = None
        for group in _group_tasks(factory):
            with factory.open_batch(len(group)) as batch:
                for tasks, batch_seed, indices in _plan_rounds(factory, group, batch.size, episodes, seed):
                    batch_returns = np.zeros(batch.size)
                    for step in run_episodes(batch, policy, tasks, batch_seed, frame_stack=frame_stack):
                        np.add(batch_returns, step.rewards, out=batch_returns, where=step.running)
                    returns[indices] = batch_returns[: len(group)]
                    if batch.successes is not None:
                        if successes is None:
                            successes = np.zeros(len(returns), bool)
                        successes[indices] = batch.successes[: len(group)]
    return Scores(tuple(task for task in factory.tasks for _ in range(episodes)), returns, successes, episodes)


def collect_demonstrations(
    env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | str,
    split: str | None = None,
    *,
    policy: Policy | None = None,
    episodes: int = 1,
    frame_stack: int = 1,
    seed: int = 0,
    final_observation: bool = False,
    **env_kwargs: Any,
) -> list[Demonstration]:
    """Record the expert, or `policy`, on every task of a split, with the observations and actions of the agent.

    Args:
        env: As in `evaluate`.
        split: The name of the split. By default, the split that `env` samples from.
        policy: The policy to record instead of the expert, as in `evaluate`.
        episodes: The number of episodes for each task.
        frame_stack: As in `evaluate`.
        seed: As in `evaluate`.
        final_observation: Whether to record Minari's layout, which adds the observation after the last action,
            `terminations` and `truncations`.
        **env_kwargs: As in `evaluate`.

    Returns:
        The episodes, in the order of the split. The episodes of one task are adjacent.

    Raises:
        TypeError: As in `evaluate`.
        ValueError: As in `evaluate`; or without `policy`, if `env` has no expert or a wrapper changes its actions in a
            way that cannot be inverted; or with `final_observation`, if `env` has vector wrappers and same-step
            autoreset.
    """
    _check_arguments(episodes, frame_stack, seed)
    check_flag(final_observation, "final_observation")
    demonstrations = {}
    with open_batch_factory(env, split, env_kwargs) as factory:
        expert = Expert(factory, int(seed)) if policy is None else None
        run_batch = partial(run_episodes, frame_stack=frame_stack, copy_policy_input=expert is None)
        for group in _group_tasks(factory):
            with factory.open_batch(len(group)) as batch:
                if final_observation and not batch.has_final_observations:
                    raise ValueError(
                        "final_observation=True cannot record vector wrappers with same-step autoreset: "
                        'pass a single environment, or use autoreset_mode="NextStep"'
                    )
                batch_policy: Any = policy if expert is None else expert.make_policy(batch)
                for tasks, batch_seed, indices in _plan_rounds(factory, group, batch.size, episodes, seed):
                    steps = list(run_batch(batch, batch_policy, tasks, batch_seed))
                    lengths = np.sum([step.running for step in steps], axis=0)
                    for row, index in enumerate(indices):
                        demonstrations[index] = extract_episode(
                            steps[: lengths[row]], row, tasks[row], final_observation
                        )
    return [demonstrations[index] for index in sorted(demonstrations)]


def _check_arguments(episodes: int, frame_stack: int, seed: int) -> None:
    check_count(episodes, "episodes")
    check_count(frame_stack, "frame_stack")
    check_integer(seed, 0, 2**64 - 1, "seed")


def _group_tasks(factory: BatchFactory) -> list[range]:
    """Return the task indices of each batch."""
    indices = range(len(factory.tasks))
    return [indices[start : start + factory.max_batch_size] for start in indices[:: factory.max_batch_size]]


class _Round(NamedTuple):
    """One episode of each task of a batch."""

    tasks: list[Any]
    seed: int
    result_indices: list[int]


def _plan_rounds(factory: BatchFactory, group: range, batch_size: int, episodes: int, seed: int) -> list[_Round]:
    tasks = [factory.tasks[index] for index in group]
    tasks += [tasks[-1]] * (batch_size - len(group))  # Vector wrappers have a fixed number of rows.
    first_seed = int(seed) + group.start
    return [
        _Round(tasks, first_seed + episode * len(factory.tasks), [index * episodes + episode for index in group])
        for episode in range(episodes)
    ]


def extract_episode(steps: Sequence[Step], row: int, task: Any, final_observation: bool = False) -> Demonstration:
    """Return the episode of `task` that `steps` hold in `row`, in Minari's layout if `final_observation` is set."""

    def gather_row(*arrays: Any) -> NDArray[Any]:
        return np.array([array[row] for array in arrays])

    observations = [step.observations for step in steps]
    if final_observation:
        observations.append(steps[-1].next_observations)
    episode = Demonstration(
        observations=map_arrays(gather_row, *observations),
        actions=map_arrays(gather_row, *[step.actions for step in steps]),
        rewards=gather_row(*[step.rewards for step in steps]),
        task=task,
    )
    if final_observation:
        episode["terminations"] = gather_row(*[step.terminated for step in steps])
        episode["truncations"] = gather_row(*[step.truncated for step in steps])
    return episode
