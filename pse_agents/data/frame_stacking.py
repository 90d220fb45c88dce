"""Frame stacks in the layout of SB3's `VecFrameStack`, built from frames that are each stored once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pse_agents.data.trajectories import Indices, map_observations


def compute_frame_indices(newest_indices: ArrayLike, frame_stack: int) -> Indices:
    """Return the indices of the consecutive frames that end at each of `newest_indices`, oldest first.

    Args:
        newest_indices: An index, or an array of indices.
        frame_stack: The number of frames in a stack.

    Returns:
        An array with the shape of `newest_indices` and a last axis of length `frame_stack`. Indices can be negative:
        a ring buffer takes them modulo its capacity.
    """
    return np.asarray(newest_indices)[..., None] + np.arange(1 - frame_stack, 1)


def gather_frame_stacks(
    get_frames: Callable[[Indices], Any], newest_indices: Indices, elapsed_steps: Indices, frame_stack: int
) -> Any:
    """Return the stack that ends at each of `newest_indices`, with zeros before the first frame of its episode.

    Args:
        get_frames: Maps a 1-D array of indices to a new array of those frames, or to a dictionary of such arrays.
            For an array `frames`, pass `frames.__getitem__`.
        newest_indices: The index of the newest frame of each stack, of shape (batch,).
        elapsed_steps: The number of frames that precede each newest frame in its episode, of shape (batch,).
        frame_stack: The number of frames in a stack.

    Returns:
        An array of shape (batch, frame_stack, *frame_shape), oldest frame first, or a dictionary of such arrays.
    """
    indices = compute_frame_indices(newest_indices, frame_stack)
    first_indices = (newest_indices - elapsed_steps)[:, None]

    def split_into_stacks(frames: NDArray[Any]) -> NDArray[Any]:
        stacks = frames.reshape(*indices.shape, *frames.shape[1:])
        stacks[indices < first_indices] = 0
        return stacks

    return map_observations(split_into_stacks, get_frames(np.maximum(indices, first_indices).ravel()))


def concatenate_frames(stacks: NDArray[Any], channels_first: bool) -> NDArray[Any]:
    """Join the frames of each stack along the channel axis.

    Args:
        stacks: An array of shape (batch, frame_stack, *frame_shape).
        channels_first: Whether the channel axis is the first axis of a frame, rather than the last.

    Returns:
        A batch of observations as `VecFrameStack` returns them.
    """
    if channels_first:
        return stacks.reshape(len(stacks), -1, *stacks.shape[3:])
    return np.concatenate(list(stacks.swapaxes(0, 1)), axis=-1)
