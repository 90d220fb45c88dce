"""Exact metrics between the states of finite MDPs.

Each is the fixed point of d(x, y) = max over a of cost_a(x, y) + gamma W1(d)(P_a(.|x), P_a(.|y)). The two on-policy
metrics have a single "action", which is to follow the policy.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from pse_agents.metrics.bellman import TOLERANCE, Matrix, check_gamma, compute_q_values, solve_bellman_equation
from pse_agents.metrics.mdp import MDP

MAX_SIZE = 50_000_000
MAX_TRANSPORT_PROBLEMS = 1_000_000

type TransitionPair = tuple[sparse.csr_array, sparse.csr_array]


def tabular_psm(x: MDP, y: MDP | None = None, gamma: float = 0.99) -> Matrix:
    """Compute the policy similarity metric, whose cost is the total variation between the optimal policies.

    Args:
        x: The MDP of the rows.
        y: The MDP of the columns. By default, `x`.
        gamma: The discount, at least 0 and below 1.

    Returns:
        The (states of x, states of y) distances.

    Raises:
        ValueError: If `gamma` is out of range, the numbers of actions differ, or the problem exceeds the size limits.
        TypeError: If `x` or `y` is not an `MDP`.
    """
    y = x if y is None else y
    _check_arguments(x, y, gamma, require_equal_actions=True)
    policy_x = x.optimal_policy(gamma)
    policy_y = y.optimal_policy(gamma)
    transitions = (x.compute_policy_transitions(policy_x), y.compute_policy_transitions(policy_y))
    return _solve_fixed_point([(policy_x / 2, policy_y / 2)], [transitions], gamma)


def pi_bisimulation(x: MDP, y: MDP | None = None, gamma: float = 0.99) -> Matrix:
    """Compute the pi*-bisimulation metric, whose cost is the difference of the rewards under the optimal policies.

    Args:
        x: The MDP of the rows.
        y: The MDP of the columns. By default, `x`.
        gamma: The discount, at least 0 and below 1.

    Returns:
        The (states of x, states of y) distances.

    Raises:
        ValueError: If `gamma` is out of range, or the problem exceeds the size limits.
        TypeError: If `x` or `y` is not an `MDP`.
    """
    y = x if y is None else y
    _check_arguments(x, y, gamma, require_equal_actions=False)
    policy_x = x.optimal_policy(gamma)
    policy_y = y.optimal_policy(gamma)
    rewards = ((policy_x * x.rewards).sum(1, keepdims=True), (policy_y * y.rewards).sum(1, keepdims=True))
    transitions = (x.compute_policy_transitions(policy_x), y.compute_policy_transitions(policy_y))
    return _solve_fixed_point([rewards], [transitions], gamma)


def bisimulation(x: MDP, y: MDP | None = None, gamma: float = 0.99) -> Matrix:
    """Compute the bisimulation metric, whose cost is the difference of the rewards under the action that maximizes d.

    Args:
        x: The MDP of the rows.
        y: The MDP of the columns. By default, `x`.
        gamma: The discount, at least 0 and below 1.

    Returns:
        The (states of x, states of y) distances.

    Raises:
        ValueError: If `gamma` is out of range, the numbers of actions differ, or the problem exceeds the size limits.
        TypeError: If `x` or `y` is not an `MDP`.
    """
    y = x if y is None else y
    _check_arguments(x, y, gamma, require_equal_actions=True)
    rewards = [(x.rewards[:, [action]], y.rewards[:, [action]]) for action in range(x.num_actions)]
    return _solve_fixed_point(rewards, list(zip(x.transitions_by_action, y.transitions_by_action, strict=True)), gamma)


def _check_arguments(x: MDP, y: MDP, gamma: float, require_equal_actions: bool) -> None:
    if not (isinstance(x, MDP) and isinstance(y, MDP)):
        raise TypeError(f"x and y must be MDPs, not {type(x).__name__} and {type(y).__name__}: pass gamma by keyword")
    check_gamma(gamma)
    if require_equal_actions and x.num_actions != y.num_actions:
        raise ValueError(f"the MDPs must have the same number of actions, not {x.num_actions} and {y.num_actions}")


def _solve_fixed_point(
    features: Sequence[tuple[Matrix, Matrix]], transitions: Sequence[TransitionPair], gamma: float
) -> Matrix:
    """Return the metric whose cost, for each action, is the L1 distance between `features`.

    With a fixed coupling for every pair of next-state distributions, d is the value function of an MDP on pairs of
    states. Alternately solving that MDP and optimizing the couplings reaches the fixed point in a few iterations.
    """
    shape = (len(features[0][0]), len(features[0][1]))
    size = sum(x.nnz * shape[1] + y.nnz * shape[0] - shape[0] * shape[1] for x, y in transitions)
    if size > MAX_SIZE:
        raise ValueError(
            f"{shape[0]:,} x {shape[1]:,} states with these transitions have size {size:,}, "
            f"which exceeds the limit of {MAX_SIZE:,}: compare fewer states"
        )
    stochastic_pairs = [np.argwhere(np.outer(~_is_deterministic(x), ~_is_deterministic(y))) for x, y in transitions]
    problem_count = sum(map(len, stochastic_pairs))
    if problem_count > MAX_TRANSPORT_PROBLEMS:
        raise ValueError(
            f"{problem_count:,} transport problems exceed the limit of {MAX_TRANSPORT_PROBLEMS:,}: compare fewer states"
        )
    costs = np.stack([cdist(x, y, "cityblock").ravel() for x, y in features])
    product_couplings = [_compute_product_couplings(x, y) for x, y in transitions]
    if problem_count == 0:
        return solve_bellman_equation(costs, product_couplings, gamma).reshape(shape)

    def compute_couplings(distances: Matrix) -> list[sparse.csr_array]:
        return [
            coupling + _compute_optimal_couplings(x, y, state_pairs, distances.reshape(shape))
            for coupling, (x, y), state_pairs in zip(product_couplings, transitions, stochastic_pairs, strict=True)
        ]

    distances = costs.max(0)
    couplings = compute_couplings(distances)
    while True:
        distances = solve_bellman_equation(costs, couplings, gamma, distances).clip(min=0)
        couplings = compute_couplings(distances)
        residuals = distances - compute_q_values(costs, couplings, gamma, distances).max(0)
        if residuals.max() <= 10 * TOLERANCE * distances.max():
            return distances.reshape(shape)


def _is_deterministic(transitions: sparse.csr_array) -> NDArray[np.bool_]:
    return np.diff(transitions.indptr) == 1


def _compute_product_couplings(x: sparse.csr_array, y: sparse.csr_array) -> sparse.csr_array:
    """Return the only coupling of each pair of states with a deterministic transition. The other rows are empty."""
    deterministic_x = sparse.diags_array(_is_deterministic(x).astype(float)) @ x
    deterministic_y = sparse.diags_array(_is_deterministic(y).astype(float)) @ y
    return sparse.kron(deterministic_x, y, "csr") + sparse.kron(x - deterministic_x, deterministic_y, "csr")


def _compute_optimal_couplings(
    x: sparse.csr_array, y: sparse.csr_array, state_pairs: NDArray[np.intp], distances: Matrix
) -> sparse.csr_array:
    """Return a row for each of `state_pairs` with the optimal transport plan between its next states."""
    from ot import emd  # The import takes seconds, and deterministic MDPs do not need it.

    def split_rows(matrix: sparse.csr_array) -> list[tuple[NDArray[np.intp], Matrix]]:
        boundaries = matrix.indptr[1:-1]
        return list(zip(np.split(matrix.indices, boundaries), np.split(matrix.data, boundaries), strict=True))

    rows_x = split_rows(x)
    rows_y = split_rows(y)
    ground_costs = distances / (distances.max() or 1)
    entry_counts = np.zeros(distances.shape, np.intp)
    successors = [np.empty(0, np.intp)]
    masses = [np.empty(0)]
    for state_x, state_y in state_pairs.tolist():
        next_x, masses_x = rows_x[state_x]
        next_y, masses_y = rows_y[state_y]
        costs = ground_costs[next_x[:, None], next_y]
        plan = emd(masses_x, masses_y, costs, numItermax=10**9, center_dual=False, check_marginals=False)
        sources, targets = plan.nonzero()
        entry_counts[state_x, state_y] = len(sources)
        successors.append(next_x[sources].astype(np.intp) * distances.shape[1] + next_y[targets])
        masses.append(plan[sources, targets])
    entries = (np.concatenate(masses), np.concatenate(successors), np.append(0, entry_counts.cumsum()))
    return sparse.csr_array(entries, (distances.size, distances.size))
