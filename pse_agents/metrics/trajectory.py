"""The policy similarity metric (PSM) between the states of two trajectories."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

MAX_PAIRS = 30_000**2


def policy_similarity_metric(
    actions_x: ArrayLike | torch.Tensor,
    actions_y: ArrayLike | torch.Tensor,
    gamma: float = 0.99,
    *,
    probabilities: bool = False,
) -> Any:
    """Compute the distances d[i, j] = DIST(actions_x[i], actions_y[j]) + gamma d[i + 1, j + 1].

    A trajectory that has ended stays at its last state while the other continues. The last element is its own DIST.

    Args:
        actions_x: One row for each of n steps. For integers, which are discrete actions, DIST is 0 or 1. For floats,
            which are continuous actions, it is the mean absolute difference.
        actions_y: One row of the same kind for each of m steps.
        gamma: The discount, from 0 to 1.
        probabilities: The rows are distributions over discrete actions, and DIST is the total variation.

    Returns:
        An (n, m) float64 array or, if either argument is a tensor, a tensor on its device that has no gradient.

    Raises:
        ValueError: If the actions are empty, not finite or of different kinds, `gamma` is out of range, or n x m
            exceeds `MAX_PAIRS`.
    """
    if not 0 <= gamma <= 1:
        raise ValueError(f"gamma must be from 0 to 1, not {gamma!r}")
    x = _convert_actions(actions_x, "actions_x", probabilities)
    y = _convert_actions(actions_y, "actions_y", probabilities)
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"actions_x has {x.shape[1]} values for each step, but actions_y has {y.shape[1]}")
    if x.dtype != y.dtype:
        raise ValueError("one trajectory has integer (discrete) actions and the other floats (continuous): cast one")
    if len(x) * len(y) > MAX_PAIRS:
        raise ValueError(
            f"{len(x):,} x {len(y):,} steps exceed the limit of {MAX_PAIRS:,} pairs: shorten the trajectories"
        )

    # The accumulation loops over rows in Python, so the rows are those of the shorter trajectory.
    if len(x) <= len(y):
        distances = _accumulate_costs(_compute_action_distances(x, y, probabilities), gamma)
    else:
        distances = _accumulate_costs(_compute_action_distances(y, x, probabilities), gamma).T

    for actions in (actions_x, actions_y):
        if isinstance(actions, torch.Tensor):
            dtype = torch.float64 if actions.dtype == torch.float64 else torch.float32
            return torch.as_tensor(distances, dtype=dtype, device=actions.device)
    return distances


def _accumulate_costs(costs: NDArray[np.float64], gamma: float) -> NDArray[np.float64]:
    """Convert one-step `costs` into distances, in place, by one backward sweep."""
    for edge in (costs[-1, ::-1], costs[::-1, -1]):
        edge[:] = list(accumulate(edge.tolist(), lambda next_distance, cost: cost + gamma * next_distance))
    for row, next_row in zip(costs[-2::-1, :-1], costs[:0:-1, 1:], strict=True):
        row += gamma * next_row
    return costs


def _compute_action_distances(x: NDArray[Any], y: NDArray[Any], probabilities: bool) -> NDArray[np.float64]:
    if x.dtype.kind == "i":
        return (x[:, None] != y[None]).any(axis=-1).astype(np.float64)
    distances = torch.cdist(torch.from_numpy(x), torch.from_numpy(y), p=1).numpy()
    distances /= 2 if probabilities else x.shape[1]
    return distances


def _convert_actions(actions: ArrayLike | torch.Tensor, name: str, probabilities: bool) -> NDArray[Any]:
    """Validate `actions`, and return them as a new (steps, values) array of int64 or float64."""
    if isinstance(actions, torch.Tensor):
        actions = actions.detach().cpu()
        actions = actions.double() if actions.is_floating_point() else actions
    array = np.asarray(actions)
    if array.ndim == 0 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, a row for each step, not {array.dtype} of shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    # The tolerance admits a softmax that was computed in bfloat16.
    if probabilities and (array.ndim != 2 or array.min() < 0 or np.abs(array.sum(axis=1) - 1).max() > 0.01):
        raise ValueError(f"with probabilities=True, each row of {name} must be non-negative and sum to 1")
    is_discrete = array.dtype.kind != "f" and not probabilities
    return array.reshape(len(array), -1).astype(np.int64 if is_discrete else np.float64)
