"""Transferring a policy from one MDP to another through nearest neighbors, and the paper's bound on its error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pse_agents.metrics.bellman import Matrix, check_gamma, solve_bellman_equation
from pse_agents.metrics.mdp import MDP


def transfer_policy(distances: ArrayLike, policy_x: ArrayLike) -> NDArray[Any]:
    """Build the policy that acts in each state of y as `policy_x` does in the nearest state of x (the first, on ties).

    Args:
        distances: The (states of x, states of y) distances, from any metric.
        policy_x: An action, or a row of probabilities, for each state of x.

    Returns:
        A row of `policy_x` for each state of y.

    Raises:
        ValueError: If `distances` is not a non-negative matrix with a row for each state of `policy_x`.
    """
    distances = _convert_distances(distances)
    policy_x = np.asarray(policy_x)
    if policy_x.shape[:1] != distances.shape[:1]:
        raise ValueError(f"distances has {len(distances)} rows, but policy_x has shape {policy_x.shape}")
    return policy_x[distances.argmin(0)]


def transfer_error(y: MDP, policy: ArrayLike, gamma: float = 0.99) -> Matrix:
    """Compute the expected discounted total variation between `policy` and the optimal policy, under `policy`.

    Args:
        y: The MDP.
        policy: An action, or a row of probabilities, for each of its states.
        gamma: The discount, at least 0 and below 1.

    Returns:
        The error from each initial state.

    Raises:
        ValueError: If `policy` does not match `y`, or `gamma` is out of range.
    """
    policy = y.convert_policy(policy)
    total_variations = np.abs(policy - y.optimal_policy(gamma)).sum(1) / 2
    return solve_bellman_equation(total_variations[None], [y.compute_policy_transitions(policy)], gamma)


def transfer_bound(distances: ArrayLike, gamma: float = 0.99) -> Matrix:
    """Compute Theorem 1's upper bound on the `transfer_error` of the `transfer_policy` of the PSM.

    Args:
        distances: The (states of x, states of y) PSM.
        gamma: Its discount, at least 0 and below 1.

    Returns:
        The bound for each state of y.

    Raises:
        ValueError: If `distances` is not a non-negative matrix, or `gamma` is out of range.
    """
    check_gamma(gamma)
    return (1 + gamma) / (1 - gamma) * _convert_distances(distances).min(0)


def _convert_distances(distances: ArrayLike) -> Matrix:
    distances = np.asarray(distances, np.float64)
    if distances.ndim != 2 or not distances.size or not (distances >= 0).all():
        raise ValueError(f"distances must be a matrix with no negative value or NaN (its shape is {distances.shape})")
    return distances
