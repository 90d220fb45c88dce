"""Solving the Bellman equation v = max over a of (rewards[a] + gamma transitions[a] v), for values and for metrics."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lgmres, spsolve

TOLERANCE = 1e-12
"""The largest residual of a solution, as a fraction of its largest value."""

Matrix = NDArray[np.float64]


def check_gamma(gamma: float) -> None:
    """Raise ValueError unless the discount `gamma` is at least 0 and below 1."""
    if not 0 <= gamma < 1:
        raise ValueError(f"gamma must be at least 0 and below 1, not {gamma!r}")


def compute_q_values(rewards: Matrix, transitions: Sequence[sparse.csr_array], gamma: float, values: Matrix) -> Matrix:
    """Return the (actions, states) backup of `values`. The other parameters are those of `solve_bellman_equation`."""
    return rewards + gamma * np.stack([matrix @ values for matrix in transitions])


def solve_bellman_equation(
    rewards: Matrix,
    transitions: Sequence[sparse.csr_array],
    gamma: float,
    initial_values: Matrix | None = None,
    relative_accuracy: bool = False,
) -> Matrix:
    """Solve by policy iteration, whose time hardly grows as `gamma` approaches 1, unlike that of value iteration.

    Args:
        rewards: The (actions, states) rewards.
        transitions: The (states, states) transition matrix of each action.
        gamma: The discount.
        initial_values: An estimate of the solution.
        relative_accuracy: Make each value accurate relative to itself, not only to the largest. This is slower.

    Returns:
        The optimal value of each state.

    Raises:
        ValueError: If `gamma` is out of range.
    """
    check_gamma(gamma)
    states = np.arange(rewards.shape[1])
    values = np.zeros(len(states)) if initial_values is None else initial_values
    if len(transitions) == 1:
        return _evaluate_policy(rewards[0].copy(), transitions[0], gamma, values, relative_accuracy)
    stacked_transitions = sparse.vstack(transitions, "csr")
    policy_hashes = set()
    actions = compute_q_values(rewards, transitions, gamma, values).argmax(0)
    # A policy repeats if it is optimal, or if only rounding errors change it.
    while hash(actions.tobytes()) not in policy_hashes:
        policy_hashes.add(hash(actions.tobytes()))
        policy_rewards = rewards[actions, states]
        policy_transitions = stacked_transitions[actions * len(states) + states]
        values = _evaluate_policy(policy_rewards, policy_transitions, gamma, values, relative_accuracy)
        q_values = compute_q_values(rewards, transitions, gamma, values)
        if relative_accuracy:
            magnitudes = np.abs(policy_rewards) + policy_transitions @ np.abs(values)
        else:
            magnitudes = np.abs(values).max()
        can_improve = q_values.max(0) > q_values[actions, states] + TOLERANCE * magnitudes
        actions = np.where(can_improve, q_values.argmax(0), actions)
    return values


def _evaluate_policy(
    rewards: Matrix, transitions: sparse.csr_array, gamma: float, initial_values: Matrix, relative_accuracy: bool
) -> Matrix:
    """Return the solution of v = rewards + gamma transitions v."""
    if transitions.nnz == len(rewards):
        # Each state has one successor, so each iteration can double the number of summed steps.
        values = rewards
        successors = transitions.indices
        discount = gamma
        while discount > (0 if relative_accuracy else np.finfo(float).eps):
            values = values + discount * values[successors]
            successors = successors[successors]
            discount **= 2
        return values
    system = sparse.eye_array(len(rewards), format="csr") - gamma * transitions
    if not relative_accuracy:
        # Fast-mixing chains suit a Krylov method, and cause fill-in in a factorization. Slow ones are the reverse.
        values, exit_code = lgmres(system, rewards, initial_values, rtol=TOLERANCE / 10, maxiter=5)
        if exit_code == 0:
            return values
    return spsolve(system, rewards)
