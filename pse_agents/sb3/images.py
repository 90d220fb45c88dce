"""Finding the images in an observation space, and augmenting them whatever the order of their axes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from pse_agents.augmentations import rand_conv, random_shift
from pse_agents.data.trajectories import index_arrays
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.options import PSEOptions
from pse_agents.sb3.stages import FrameStackStage, Stage, TransposeStage

MIN_NORMALIZED_IMAGE_SIZE = 36
"""A smaller matrix of unbounded floats is more likely a stack of vectors."""
PIXELS_PER_PAD = 15
"""The default `pse_pad` is the length of the image's shorter side over this."""


@dataclass(frozen=True)
class ImageFormat:
    """The arrangement of one or more frames in an array.

    Attributes:
        frame_shape: The shape that VecFrameStack repeats: (height, width), those with a channel axis first or last,
            or such an image after a leading axis of frames, as Gymnasium's FrameStackObservation gives.
        frame_stack: The number of frames that VecFrameStack joins.
        stack_axis: The axis of `frame_shape` along which it joins them.
    """

    frame_shape: tuple[int, ...]
    frame_stack: int = 1
    stack_axis: int = 0

    @property
    def is_channel_last(self) -> bool:
        """Whether the channel axis is the last. It is the odd one out of a square image, or else the shorter end."""
        if len(self.frame_shape) == 2:
            return False
        first, middle, last = self.frame_shape[-3:]
        return middle != last and (first == middle or last < first)

    @property
    def image_size(self) -> tuple[int, ...]:
        """The height and width."""
        return self.frame_shape[-3:-1] if self.is_channel_last else self.frame_shape[-2:]

    @property
    def frame_count(self) -> int:
        """The number of frames in an observation."""
        return self.frame_stack * prod(self.frame_shape[:-3])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an observation."""
        shape = list(self.frame_shape)
        shape[self.stack_axis] *= self.frame_stack
        return tuple(shape)

    def apply(self, function: Callable[[Tensor], Tensor], observations: Tensor) -> Tensor:
        """Apply a `function` of (batch, frames * channels, height, width) images to `observations` in this format."""
        if len(self.frame_shape) == 3 and not self.is_channel_last and self.stack_axis == 0:
            return function(observations)
        frames = self._split_frames(observations)
        frames = function(frames.flatten(1, -3)).reshape(frames.shape)
        if self.is_channel_last:
            frames = frames.movedim(-3, -1)
        axis = 1 + self.stack_axis
        return frames.movedim(1, axis).flatten(axis, axis + 1).contiguous()

    def get_newest_frames(self, observations: Tensor) -> Tensor:
        """Return the last frame of each of `observations`, with the shape (batch, channels, height, width)."""
        return self._split_frames(observations).flatten(1, -3).unflatten(1, (self.frame_count, -1))[:, -1]

    def _split_frames(self, observations: Tensor) -> Tensor:
        axis = 1 + self.stack_axis
        frames = observations.unflatten(axis, (self.frame_stack, -1)).movedim(axis, 1)
        return frames.movedim(-1, -3) if self.is_channel_last else frames


class ImageAugmentation:
    """Applies `options.augment` to the images in batches of observation tensors, and leaves the rest unchanged.

    Args:
        options: The agent's options.
        space: The observation space of the policy.
        stages: The wrappers of the environment, which show how frames are stacked.
        normalize_images: The policy's parameter. If it is False, integers of any range can be pixels.
        generator: The source of random numbers.

    Raises:
        ValueError: If `options.augment` needs images, and `space` has none.
    """

    def __init__(
        self,
        options: PSEOptions,
        space: spaces.Space[Any],
        stages: Sequence[Stage],
        normalize_images: bool,
        generator: torch.Generator,
    ) -> None:
        self._options = options
        self._generator = generator
        self._formats: dict[str | None, ImageFormat] = {}
        if options.augment == "none":
            return
        subspaces = index_arrays(get_subspaces(space))
        self._formats = find_image_formats(subspaces, stages, normalize_images)
        if not self._formats and options.augment != "auto":
            self._formats = _find_candidate_formats(subspaces, stages)
            if not self._formats:
                raise ValueError(
                    f"pse_augment={options.augment!r} needs image observations, not {space}: use 'auto' or 'none'"
                )

    def __call__(self, observations: Any) -> Any:
        """Return a batch of `observations` with its images augmented."""
        if isinstance(observations, Mapping):
            return {key: self._augment_array(key, array) for key, array in observations.items()}
        return self._augment_array(None, observations)

    def _augment_array(self, key: str | None, array: Tensor) -> Tensor:
        image_format = self._formats.get(key)
        if image_format is None:
            return array
        return image_format.apply(lambda images: self._augment_images(images, image_format.frame_count), array)

    def _augment_images(self, images: Tensor, frame_count: int) -> Tensor:
        augment = self._options.augment
        if callable(augment):
            return augment(images.float())
        if augment == "randconv":
            return rand_conv(images.float(), frames=frame_count, generator=self._generator)
        pad = self._options.pad
        if pad is None:
            pad = max(min(images.shape[2:]) // PIXELS_PER_PAD, 1 if augment == "shift" else 0)
        return random_shift(images, pad, generator=self._generator)


def find_image_formats(
    subspaces: Mapping[str | None, Any], stages: Sequence[Stage], normalize_images: bool = True
) -> dict[str | None, ImageFormat]:
    """Return the format of each of `subspaces` that holds images. `ImageAugmentation` describes the other arguments."""
    candidates = _find_candidate_formats(subspaces, stages)
    return {key: value for key, value in candidates.items() if _has_pixels(subspaces[key], normalize_images)}


def _find_candidate_formats(
    subspaces: Mapping[str | None, Any], stages: Sequence[Stage]
) -> dict[str | None, ImageFormat]:
    candidates = {
        key: _find_image_format(subspace.shape, key, stages)
        for key, subspace in subspaces.items()
        if isinstance(subspace, spaces.Box) and 2 <= len(subspace.shape) <= 4
    }
    # A small matrix is more likely a stack of vectors.
    return {
        key: image_format
        for key, image_format in candidates.items()
        if len(image_format.frame_shape) > 2 or min(image_format.image_size) >= PIXELS_PER_PAD
    }


def _find_image_format(shape: tuple[int, ...], key: str | None, stages: Sequence[Stage]) -> ImageFormat:
    frame_stack = 1
    stack_axis = 0
    for stage in stages:
        if isinstance(stage, FrameStackStage):
            channels_first = stage.channels_first
            if isinstance(channels_first, Mapping):
                channels_first = channels_first.get(key, False)
            frame_stack *= stage.frame_stack
            stack_axis = 0 if channels_first else len(shape) - 1
        elif isinstance(stage, TransposeStage) and frame_stack > 1 and (key is None or key in (stage.image_keys or ())):
            stack_axis = (stack_axis + 1) % 3
    if shape[stack_axis] % frame_stack:  # A custom wrapper has reshaped the stack.
        return ImageFormat(shape)
    frame_shape = list(shape)
    frame_shape[stack_axis] //= frame_stack
    return ImageFormat(tuple(frame_shape), frame_stack, stack_axis)


def _has_pixels(space: spaces.Box, normalize_images: bool) -> bool:
    has_pixel_range = bool(np.all(space.low == 0) and (np.all(space.high == 255) or np.all(space.high == 1)))
    if len(space.shape) == 2:
        return has_pixel_range or (np.dtype(space.dtype).kind == "f" and min(space.shape) >= MIN_NORMALIZED_IMAGE_SIZE)
    return has_pixel_range or np.dtype(space.dtype).kind == "f" or not normalize_images
