"""Frame stacking in the layout of Stable-Baselines3's `VecFrameStack`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pse_envs.nested import map_arrays
from pse_envs.validation import check_count


class FrameStacker:
    """Concatenates the latest observations of a batch of episodes, oldest first, with zeros before the first.

    Channel-first uint8 images are concatenated on their channel axis, and other arrays on their last axis. Each entry
    of a Dict or Tuple space has its own axis. An instance serves one episode in each row.

    Args:
        space: The space of one observation.
        frame_stack: The number of observations in a stack.

    Raises:
        ValueError: If `frame_stack` is not a positive integer, or if it exceeds 1 and `space` contains scalars.
    """

    def __init__(self, space: spaces.Space[Any], frame_stack: int) -> None:
        check_count(frame_stack, "frame_stack")
        self._buffers = None if frame_stack == 1 else _make_buffers(space, frame_stack)

    def push_frames(self, frames: Any) -> Any:
        """Append the batch `frames`, and return the batch of stacks, which the caller may modify."""
        if self._buffers is None:
            return frames
        return map_arrays(_StackBuffer.push_frames, self._buffers, frames)


class _StackBuffer:
    def __init__(self, frame_stack: int, is_channel_first: bool) -> None:
        self._frame_stack = frame_stack
        self._axis = 1 if is_channel_first else -1
        self._next_stacks: NDArray[Any] | None = None

    def push_frames(self, frames: Any) -> NDArray[Any]:
        frames = np.asarray(frames)
        channel_count = frames.shape[self._axis]
        if self._next_stacks is None:
            shape = list(frames.shape)
            shape[self._axis] *= self._frame_stack
            stacks = np.zeros(shape, frames.dtype)
        else:
            stacks = self._next_stacks.astype(frames.dtype, copy=False)
        if self._axis == 1:
            stacks[:, -channel_count:] = frames
        elif frames.ndim > 2 and channel_count <= 4:
            for channel in range(-channel_count, 0):  # NumPy copies a short last axis more slowly than one channel.
                stacks[..., channel] = frames[..., channel]
        else:
            stacks[..., -channel_count:] = frames
        # The older frames are shifted before the caller can modify them. Shifting the flat buffer is one memory copy,
        # and the next call overwrites what it moves into the newest slots.
        offset = frames[0].size if self._axis == 1 else channel_count
        self._next_stacks = np.empty_like(stacks)
        self._next_stacks.reshape(-1)[:-offset] = stacks.reshape(-1)[offset:]
        self._next_stacks.reshape(-1)[-offset:] = 0  # Uninitialized values could raise warnings in `astype`.
        return stacks


def _make_buffers(space: spaces.Space[Any], frame_stack: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _make_buffers(subspace, frame_stack) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_make_buffers(subspace, frame_stack) for subspace in space.spaces)
    if not space.shape:
        raise ValueError(f"frame_stack={frame_stack} needs observations with at least one axis, not {space}")
    return _StackBuffer(frame_stack, _is_channel_first_image(space))


def _is_channel_first_image(space: spaces.Space[Any]) -> bool:
    """Apply Stable-Baselines3's rule: a uint8 box from 0 to 255 with three axes, of which the first is smallest."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return space.shape[0] == min(space.shape) and bool((space.low == 0).all() and (space.high == 255).all())
