"""`bisim-transfer`: in every state, take the expert's action in the training state that is nearest by bisimulation."""

from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from pse_agents.metrics import MDP, bisimulation, transfer_policy
from pse_envs import Policy, Task
from pse_envs.jumping.rules import Automaton

GAMMA = 0.99


@dataclass(frozen=True)
class StateMetric:
    """The distance between the states x and y is `distances[classes[x], classes[y]]`."""

    classes: NDArray[np.intp]
    distances: NDArray[np.float64]


def train(demonstrations: None, env: gym.Env, seed: int) -> Policy:
    """Return the oracle's policy on state indices. `env` must have all splits."""
    automaton = env.get_wrapper_attr("automaton")
    splits = env.get_wrapper_attr("splits")
    metric = compute_state_metric(automaton, splits["all"])
    training_states = find_reachable_states(automaton, splits["train"])
    first_of_each_class = np.sort(np.unique(metric.classes[training_states], return_index=True)[1])
    training_states = training_states[first_of_each_class]
    actions = transfer_policy(metric.distances[metric.classes[training_states]], automaton.expert[training_states])
    return lambda states: actions[metric.classes[states]]


@cache
def compute_state_metric(automaton: Automaton, tasks: tuple[Task, ...]) -> StateMetric:
    """Return the bisimulation metric over the states that `tasks` can reach. It is the same for every grid and seed."""
    states = find_reachable_states(automaton, tasks)
    mdp = MDP(np.searchsorted(states, automaton.next_state[states]), automaton.reward[states])
    merged_mdp, merged_indices = mdp.merge_bisimilar()
    classes = np.zeros(len(automaton.next_state), np.intp)
    classes[states] = merged_indices
    return StateMetric(classes, bisimulation(merged_mdp, gamma=GAMMA))


def find_reachable_states(automaton: Automaton, tasks: tuple[Task, ...]) -> NDArray[np.intp]:
    """Return the sorted indices of the states that are reachable from the start of any of `tasks`."""
    is_visited = np.zeros(len(automaton.next_state), bool)
    frontier = np.array([automaton.get_initial_state(task) for task in tasks])
    while len(frontier):
        is_visited[frontier] = True
        frontier = np.unique(automaton.next_state[frontier])
        frontier = frontier[~is_visited[frontier]]
    return np.flatnonzero(is_visited)
