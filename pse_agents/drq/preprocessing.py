"""What happens to a frame before the networks read it, alike in `predict`, in the replay buffer and in pairs."""

import hashlib
from copy import deepcopy
from typing import cast

import torch
from torch import Tensor, nn

from pse_agents.frame_filters import FrameFilter
from pse_agents.sb3.observation_filter import ImageFilter


class FramePreprocessor(nn.Module):
    """Replaces the padding of frame stacks, and then filters each frame. Both steps are optional.

    Args:
        image_filter: A result of `learn_image_filter`, which is copied, or None.
        repeat_first_frame: Replace the all-zero frames at the start of a stack by the first frame after them.
        frame_channels: The number of channels of one frame, for `repeat_first_frame`.

    Raises:
        TypeError: If `image_filter` has another type.
        ValueError: If `image_filter` is one of Dict observations.
    """

    def __init__(self, image_filter: ImageFilter | None, repeat_first_frame: bool, frame_channels: int) -> None:
        super().__init__()
        self.repeat_first_frame = repeat_first_frame
        self.frame_channels = frame_channels
        self.frame_filter = None
        if image_filter is None:
            return
        if not isinstance(image_filter, ImageFilter):
            raise TypeError(f"image_filter must be a result of learn_image_filter(pairs), not {image_filter!r}")
        if image_filter.shapes.keys() - {None}:
            raise ValueError(f"image_filter must be one of plain images, not of the keys {list(image_filter.shapes)}")
        if image_filter.shapes:
            self.frame_filter = cast(FrameFilter, deepcopy(image_filter.frame_filters[0]))

    def forward(self, stacks: Tensor) -> Tensor:
        """Return the preprocessed uint8 `stacks` of shape (batch, frames * channels, height, width)."""
        if self.repeat_first_frame:
            frames = stacks.unflatten(1, (-1, self.frame_channels))
            first_indices = frames.flatten(2).amax(2).sign().argmax(1, keepdim=True)
            indices = torch.arange(frames.shape[1], device=stacks.device).maximum(first_indices)
            stacks = frames[torch.arange(len(frames), device=stacks.device)[:, None], indices].flatten(1, 2)
        return stacks if self.frame_filter is None else self.frame_filter(stacks)

    def compute_digest(self) -> str:
        """Return a string that identifies what this module computes. It is empty if frames are left unchanged."""
        if self.frame_filter is None and not self.repeat_first_frame:
            return ""
        weights = b"".join(buffer.cpu().numpy().tobytes() for buffer in self.buffers())
        return f"{self.repeat_first_frame} {self.frame_filter} {hashlib.sha256(weights).hexdigest()}"
