"""The metrics, beside fixed-point iteration to a relative error of 1e-6."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ot import emd2

from benchmarks.speed.timing import Case, Work
from pse_agents.metrics import MDP, bisimulation, policy_similarity_metric, tabular_psm

GAMMA = 0.99
ITERATION_COUNT = math.log(1e-6) / math.log(GAMMA)
BASELINE_NAME = "iteration (extrapolated from one)"

Array = NDArray[Any]


def iterate_cases() -> Iterator[Case]:
    """Yield a case for the trajectory metric and for the tabular metrics at each size."""
    rng = np.random.default_rng(0)
    for length in (50, 500, 5000):
        x, y = rng.normal(size=(2, length, 3))
        costs = np.abs(x[:, None] - y).mean(-1)
        successors = np.arange(1, length + 1).clip(max=length - 1)[:, None]
        iterate = partial(_iterate_deterministic, costs[None], successors, costs)
        yield Case(
            Work(f"PSM: {length:,} steps", partial(policy_similarity_metric, x, y, GAMMA)),
            Work(BASELINE_NAME, iterate, 1 / min(length, ITERATION_COUNT)),
        )

    for num_states in (60, 600):
        successors = rng.integers(num_states, size=(num_states, 3))
        rewards = rng.random((num_states, 3))
        mdp = MDP(successors, rewards)
        costs = np.abs(rewards.T[:, None] - rewards.T[..., None])
        for metric, num_actions in ((tabular_psm, 1), (bisimulation, 3)):
            iterate = partial(_iterate_deterministic, costs[:num_actions], successors[:, :num_actions], costs[0])
            yield Case(
                Work(f"{metric.__name__}: {num_states} states, deterministic", partial(metric, mdp, gamma=GAMMA)),
                Work(BASELINE_NAME, iterate, 1 / ITERATION_COUNT),
            )

    for num_states in (8, 25):
        transitions = rng.dirichlet(np.ones(num_states), (num_states, 3))
        mdp = MDP(transitions, rng.random((num_states, 3)))
        iterate_dense = partial(_iterate_stochastic, transitions, rng.random((num_states, num_states)))
        yield Case(
            Work(f"bisimulation: {num_states} states, dense", partial(bisimulation, mdp, gamma=GAMMA)),
            Work(BASELINE_NAME, iterate_dense, 1 / ITERATION_COUNT),
        )


def _iterate_deterministic(costs: Array, successors: Array, distances: Array) -> Array:
    """Apply the metric's operator once, for (actions, states, states) `costs` and (states, actions) `successors`."""
    actions = zip(costs, successors.T, strict=True)
    return np.max([cost + GAMMA * distances[next_states][:, next_states] for cost, next_states in actions], 0)


def _iterate_stochastic(transitions: Array, distances: Array) -> list[float]:
    """Solve the transport problems of one iteration, for (states, actions, states) `transitions`."""
    return [max(emd2(p, q, distances) for p, q in zip(x, y, strict=True)) for x, y in product(transitions, repeat=2)]
