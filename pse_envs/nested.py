"""Observations and actions as nested structures: arrays, or dicts and tuples of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces


def map_arrays(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Return the structure of `first`, with `function` applied to each array and its counterparts in `others`."""
    if isinstance(first, dict):
        return {key: map_arrays(function, part, *(other[key] for other in others)) for key, part in first.items()}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def copy_arrays(value: Any, space: spaces.Space[Any]) -> Any:
    """Return `value`, an element or a batch of elements of `space`, as new NumPy arrays of the same dtypes."""
    if type(value) is np.ndarray and space.shape is not None:  # The common case skips two slow checks against ABCs.
        return value.copy()
    if isinstance(space, spaces.Dict):
        return {key: copy_arrays(value[key], subspace) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(copy_arrays(part, subspace) for part, subspace in zip(value, space.spaces, strict=True))
    return np.asarray(value).copy()


def stack_rows(rows: Sequence[Any]) -> Any:
    """Return `rows`, which have one structure, as a batch."""
    return map_arrays(lambda *arrays: np.array(arrays), *rows)


def get_row(batch: Any, index: int) -> Any:
    """Return the row `index` of `batch`."""
    return batch[index] if isinstance(batch, np.ndarray) else map_arrays(lambda array: array[index], batch)
