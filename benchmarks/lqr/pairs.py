"""Pairs of observations from the two training tasks, found from observations and expert actions alone."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.lqr.hyperparameters import Pairing
from pse_agents import Trajectories
from pse_envs import Demonstration
from pse_envs.batches import VectorBatch
from pse_envs.rollout import run_episodes

Array = NDArray[Any]


@dataclass(frozen=True)
class Pairs:
    """Every demonstrated observation and action, and o_x - o_y for each pair."""

    observations: Array
    actions: Array
    differences: Array


def record_expert_episodes(envs: Any, settings: Pairing, rng: np.random.Generator) -> list[Demonstration]:
    """Record an expert episode in each sub-environment, for each training task.

    Args:
        envs: A native LQR vector environment.
        settings: The length of the episodes, and whether the tasks share their initial states.
        rng: Selects the initial states and the order.

    Returns:
        The episodes, grouped by task, and shuffled within each group.
    """
    episodes = []
    seed = int(rng.integers(2**31))
    for task in envs.splits["train"]:
        rollout = run_episodes(VectorBatch(envs), lambda _: envs.expert_action(), [task] * envs.num_envs, seed)
        steps = list(islice(rollout, settings.episode_steps))
        observations = np.stack([step.observations for step in steps], axis=1)
        actions = np.stack([step.actions for step in steps], axis=1)
        rewards = np.stack([step.rewards for step in steps], axis=1)
        for index in rng.permutation(envs.num_envs):
            episodes.append(
                Demonstration(
                    observations=observations[index], actions=actions[index], rewards=rewards[index], task=task
                )
            )
        if settings.starts == "independent":
            seed += envs.num_envs
    return episodes


def find_pairs(episodes: list[Demonstration], settings: Pairing, rng: np.random.Generator) -> Pairs:
    """Pair each observation of the second training task with one of the first.

    Args:
        episodes: The result of `record_expert_episodes`: each half is from one task.
        settings: The pairing method and the metric's discount.
        rng: Selects the random pairs.

    Returns:
        The demonstrations' rows, and the difference within each pair.
    """
    trajectories = Trajectories(episodes, settings.gamma)
    observations = trajectories.observations
    actions = trajectories.actions
    x, y = np.split(np.arange(len(actions)), 2)
    if settings.pairs == "fitted":
        fit_x = np.linalg.pinv(actions[x]) @ observations[x]
        fit_y = np.linalg.pinv(actions[y]) @ observations[y]
        return Pairs(observations, actions, actions[y] @ (fit_x - fit_y))
    paired_indices = x[trajectories.distances(x, y).argmin(0)] if settings.pairs == "psm" else rng.permutation(x)
    return Pairs(observations, actions, observations[paired_indices] - observations[y])
