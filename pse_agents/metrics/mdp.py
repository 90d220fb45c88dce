"""Finite Markov decision processes, given as arrays."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pse_agents.metrics.bellman import Matrix, compute_q_values, solve_bellman_equation

SUM_TOLERANCE = 1e-6
TIE_TOLERANCE = 1e-11
"""Two actions tie if their values differ by less than this fraction of the terms in the larger value."""


class MDP:
    """A finite MDP. A terminal state is one that leads only to itself, with reward 0.

    Args:
        transitions: The (states, actions, states) probabilities or, for a deterministic MDP, the (states, actions)
            indices of the next states.
        rewards: The (states, actions) rewards.
        policy: The policy that the metrics treat as optimal: an action for each state, or (states, actions)
            probabilities. By default it is computed, and takes the first of tied actions.

    Attributes:
        transitions: The distribution of the next state, in row `state * num_actions + action`.

    Raises:
        ValueError: If the shapes do not match, a value is not finite, or a row is not a distribution.
    """

    def __init__(self, transitions: ArrayLike, rewards: ArrayLike, policy: ArrayLike | None = None) -> None:
        self.rewards = _convert_finite(rewards, "rewards").astype(np.float64)
        if self.rewards.ndim != 2 or not self.rewards.size:
            raise ValueError(f"rewards must have shape (states, actions), not {self.rewards.shape}")
        self.num_states, self.num_actions = self.rewards.shape
        self.transitions = _convert_distributions(transitions, "transitions", self.rewards.shape, self.num_states)
        self._policy = None if policy is None else self.convert_policy(policy)

    def convert_policy(self, policy: ArrayLike) -> Matrix:
        """Return `policy`, which has an action or a distribution for each state, as (states, actions) probabilities.

        Raises:
            ValueError: If `policy` is neither.
        """
        return _convert_distributions(policy, "policy", (self.num_states,), self.num_actions).toarray()

    def optimal_policy(self, gamma: float) -> Matrix:
        """Return the (states, actions) probabilities of the given policy, or else of the optimal one for `gamma`.

        Raises:
            ValueError: If the policy must be computed and `gamma` is not at least 0 and below 1.
        """
        if self._policy is not None:
            return self._policy
        rewards = self.rewards.T
        values = solve_bellman_equation(rewards, self.transitions_by_action, gamma, relative_accuracy=True)
        q_values = compute_q_values(rewards, self.transitions_by_action, gamma, values)
        magnitudes = compute_q_values(np.abs(rewards), self.transitions_by_action, gamma, np.abs(values))
        tolerances = TIE_TOLERANCE * magnitudes[q_values.argmax(0), range(self.num_states)]
        return self.convert_policy((q_values >= q_values.max(0) - tolerances).argmax(0))

    @cached_property
    def transitions_by_action(self) -> list[sparse.csr_array]:
        """The (states, states) transition matrix of each action."""
        return [self.transitions[action :: self.num_actions] for action in range(self.num_actions)]

    def compute_policy_transitions(self, policy: Matrix) -> sparse.csr_array:
        """Return the (states, states) transition matrix under the (states, actions) probabilities `policy`."""
        states, actions = policy.nonzero()
        entries = (policy[states, actions], (states, states * self.num_actions + actions))
        return sparse.csr_array(entries, (self.num_states, policy.size)) @ self.transitions

    def merge_bisimilar(self) -> tuple[MDP, NDArray[np.intp]]:
        """Merge the states at bisimulation distance 0. That preserves the distances and the computed optimal policy.

        Returns:
            The merged MDP, and the index in it of each original state.

        Raises:
            ValueError: If this MDP is stochastic, or was given a policy.
        """
        if self.transitions.nnz != self.rewards.size or self._policy is not None:
            raise ValueError("merge_bisimilar needs a deterministic MDP with policy=None")
        successors = self.transitions.indices.reshape(self.rewards.shape)
        classes = np.unique(self.rewards, axis=0, return_inverse=True)[1].ravel()
        class_count = 0
        while class_count <= classes.max():
            class_count = int(classes.max()) + 1
            for next_classes in classes[successors].T:
                keys = classes * class_count + next_classes
                _, representatives, classes = np.unique(keys, return_index=True, return_inverse=True)
        return MDP(classes[successors[representatives]], self.rewards[representatives]), classes


def _convert_finite(values: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers")
    return array


def _convert_distributions(
    values: ArrayLike, name: str, shape: tuple[int, ...], outcome_count: int
) -> sparse.csr_array:
    """Return a row of probabilities for each element of `shape`, from probabilities or from outcome indices."""
    array = _convert_finite(values, name)
    if array.shape == shape and array.dtype.kind in "iu":
        if array.min() < 0 or array.max() >= outcome_count:
            raise ValueError(
                f"{name} must hold indices from 0 to {outcome_count - 1}, not {array.min()} to {array.max()}"
            )
        entries = (np.ones(array.size), array.flatten(), np.arange(array.size + 1))
        return sparse.csr_array(entries, (array.size, outcome_count))
    if array.shape != (*shape, outcome_count):
        raise ValueError(
            f"{name} must be probabilities of shape {(*shape, outcome_count)} or integers of shape {shape}, "
            f"not {array.dtype} of shape {array.shape}"
        )
    totals = array.sum(-1, np.float64)
    is_invalid = (array.min(-1) < 0) | (np.abs(totals - 1) > SUM_TOLERANCE)
    if is_invalid.any():
        index = np.argwhere(is_invalid)[0].tolist()
        raise ValueError(
            f"{name}{index} is not a distribution: minimum {array[*index].min():g}, sum {totals[*index]:g}"
        )
    return sparse.csr_array((array / totals[..., None]).reshape(-1, outcome_count))
