"""The shapes and dtypes of observations, which show at which wrapper a batch was taken."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from pse_agents.data.trajectories import list_arrays, map_observations

type Layout = Any
"""The (shape, dtype name) of one observation, or a dictionary of them. A dtype of None matches every dtype."""


def get_subspaces(space: spaces.Space[Any]) -> Any:
    """Return the mapping of subspaces if `space` is a Dict, or else `space`, as `map_observations` expects."""
    return space.spaces if isinstance(space, spaces.Dict) else space


def get_space_layout(space: spaces.Space[Any]) -> Layout:
    """Return the layout of the observations in `space`."""

    def get_array_layout(subspace: Any) -> tuple[tuple[int, ...], str | None]:
        if subspace.shape is None:  # A space such as Tuple, inside a custom wrapper, matches no array.
            return (-1,), None
        # VecNormalize overwrites the uint8 images of a Dict space, which it shares with the inner environments.
        is_float_image = subspace.dtype == np.float32 and len(subspace.shape) == 3
        if subspace is not space and is_float_image and np.array_equal(subspace.low, -subspace.high):
            return subspace.shape, None
        return subspace.shape, subspace.dtype.name

    return map_observations(get_array_layout, get_subspaces(space))


def get_batch_layout(observations: Any) -> Layout:
    """Return the layout of one row of `observations`."""
    return map_observations(lambda array: (array.shape[1:], array.dtype.name), observations)


def format_layout(layout: Layout) -> str:
    """Return `layout` as text for an error message."""
    return str(map_observations(lambda array: f"shape {tuple(array[0])} and dtype {array[1] or 'uint8'}", layout))


def have_equal_shapes(actual: Layout, expected: Layout) -> bool:
    """Return whether two layouts have the same keys and shapes."""
    return bool(_get_shapes(actual) == _get_shapes(expected))


def is_compatible(actual: Layout, expected: Layout) -> bool:
    """Return whether observations of layout `actual` can be used as `expected`.

    Dtypes are interchangeable, except for uint8 in an image, which SB3 scales by 1 / 255.
    """

    def has_same_scale(actual_array: Any, expected_array: Any) -> bool:
        shape, dtype = expected_array
        return len(shape) < 2 or dtype is None or (dtype == "uint8") == (actual_array[1] == "uint8")

    return have_equal_shapes(actual, expected) and all(list_arrays(map_observations(has_same_scale, actual, expected)))


def find_stack_axes(actual: Layout, frame: Layout, frame_stack: int) -> Any | None:
    """Return the axis (0 or -1, for each key) along which `actual` joins `frame_stack` frames, or else None."""
    if _get_keys(actual) != _get_keys(frame):
        return None

    def find_axis(actual_array: Any, frame_array: Any) -> int | None:
        shape, dtype = frame_array
        for axis in (-1, 0) if shape else ():
            stacked_shape = list(shape)
            stacked_shape[axis] *= frame_stack
            if is_compatible(actual_array, (stacked_shape, dtype)):
                return axis
        return None

    axes = map_observations(find_axis, actual, frame)
    return None if None in list_arrays(axes) else axes


def _get_keys(layout: Layout) -> set[str] | None:
    return set(layout) if isinstance(layout, Mapping) else None


def _get_shapes(layout: Layout) -> Any:
    return map_observations(lambda array: tuple(array[0]), layout)
