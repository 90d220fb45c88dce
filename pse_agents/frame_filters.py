"""Filters that remove from a frame what differs within replayed pairs: a tint, or a background.

Saved models store this module path and these class names.
"""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pse_agents.augmentations import sample_noise_images
from pse_agents.distractors import UnusablePairsError

EXACT_ERROR_RATIO = 0.05
"""If color normalization reaches this error ratio, no mask is trained."""
MAX_ERROR_RATIO = 0.5
MAX_SMALL_OBJECT_ERROR_RATIO = 0.8
"""The limit for a mask that leaves at most `MAX_RESIDUAL_FRACTION` of the squared difference within pairs.

Unrelated frames of a small object differ little, so even a faint remainder of the background gives a high ratio.
"""
MAX_RESIDUAL_FRACTION = 0.05
MASK_DIFFERENCE = 0.12
"""The difference of a pixel within a pair, from 0 to 1, at which the target mask is 0."""
MASK_STEPS = 1000
MASK_CHANNELS = 12
MASK_BATCH_SIZE = 16
MASK_CROP_SIZE = 32
MASK_LEARNING_RATE = 1e-2
EDGE_CONTRAST = 0.1
MAX_CHUNK_SIZE = 2**18
"""The number of values that a filter processes at once, which keeps its intermediate results in the CPU's cache."""


class FrameFilter(nn.Module):
    """A function of uint8 frames. Its weights are buffers, so no optimizer or initializer of a policy changes them.

    Args:
        channel_count: The number of channels of one frame.
    """

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.channel_count = channel_count

    def forward(self, images: Tensor) -> Tensor:
        """Filter each frame of uint8 `images` of shape (batch, frames * channel_count, height, width)."""
        frames = images.reshape(-1, self.channel_count, *images.shape[2:])
        chunks = frames.split(max(1, MAX_CHUNK_SIZE // frames[0].numel()))
        filtered = [self.transform(chunk.contiguous().float()).round_().clamp_(0, 255).byte() for chunk in chunks]
        return torch.cat(filtered).reshape(images.shape)

    def transform(self, frames: Tensor) -> Tensor:
        """Return the filtered `frames`, which are floats from 0 to 255."""
        raise NotImplementedError


class ColorNormalization(FrameFilter):
    """Gives each channel of each frame a fixed mean and standard deviation, which undoes any gain and offset.

    Args:
        frames: The uint8 frames whose average statistics are the fixed ones.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, frames: Tensor) -> None:
        super().__init__(frames.shape[1])
        std, mean = torch.std_mean(frames.float(), dim=(2, 3), keepdim=True, correction=0)
        self.register_buffer("mean", mean.mean(dim=0))
        self.register_buffer("std", std.mean(dim=0))

    def transform(self, frames: Tensor) -> Tensor:
        """Return `frames` with the fixed statistics."""
        return F.instance_norm(frames, weight=self.std.flatten(), bias=self.mean.flatten(), eps=0.01)


class BackgroundMask(FrameFilter):
    """Multiplies a frame by a mask, which three 3 x 3 convolutions predict from it.

    Args:
        channel_count: The number of channels of one frame.
        generator: The source of the initial weights.

    Attributes:
        margin: The number of pixels by which the mask is widened, so that it does not dim thin objects.
    """

    DILATIONS = (1, 2, 1)
    margin = 0

    def __init__(self, channel_count: int, generator: torch.Generator) -> None:
        super().__init__(channel_count)
        sizes = (channel_count, MASK_CHANNELS, MASK_CHANNELS, 1)
        for index in range(len(self.DILATIONS)):
            weight = torch.randn(sizes[index + 1], sizes[index], 3, 3, generator=generator)
            self.register_buffer(f"weight_{index}", weight * math.sqrt(2 / weight[0].numel()))
            self.register_buffer(f"bias_{index}", torch.zeros(sizes[index + 1]))

    def extra_repr(self) -> str:
        return f"margin={self.margin}"

    def transform(self, frames: Tensor) -> Tensor:
        """Return `frames` times their mask."""
        logits = self.compute_logits(frames / 255)
        if self.margin:
            logits = F.max_pool2d(logits, 2 * self.margin + 1, 1, self.margin)
        return frames * logits.sigmoid()

    def compute_logits(self, frames: Tensor) -> Tensor:
        """Return the (batch, 1, height, width) logits of the mask of `frames`, which are floats from 0 to 1."""
        values = (4 * frames - 2).contiguous(memory_format=torch.channels_last)
        for index, dilation in enumerate(self.DILATIONS):
            weight = self.get_buffer(f"weight_{index}")
            bias = self.get_buffer(f"bias_{index}")
            values = F.conv2d(values.relu() if index else values, weight, bias, padding=dilation, dilation=dilation)
        return values

    def fit(self, frames: Tensor, differences: Tensor, step_count: int, generator: torch.Generator) -> Self:
        """Train the mask to be 0 where uint8 `frames` have large `differences` from their partners, and return it."""
        weights = [weight.requires_grad_() for weight in self.buffers()]
        optimizer = torch.optim.Adam(weights, MASK_LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
        for _ in range(step_count):
            inputs, batch_differences = _sample_crops(frames, differences, generator)
            with torch.enable_grad():
                logits = self.compute_logits(_replace_backgrounds(inputs, batch_differences, generator))
                loss = F.binary_cross_entropy_with_logits(logits, _compute_target_mask(batch_differences))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        for weight in weights:
            weight.requires_grad_(False)
        return self


def learn_frame_filter(first: Tensor, second: Tensor, seed: int, mask_steps: int = MASK_STEPS) -> FrameFilter | None:
    """Return the filter that best makes the two frames of each state equal, while frames of other states differ.

    Args:
        first: The uint8 frames of some states, of shape (states, channels, height, width).
        second: The frames of the same states in other tasks.
        seed: The seed of the filter's own random number generator.
        mask_steps: The number of gradient steps of a `BackgroundMask`.

    Returns:
        The filter, or None if `first` equals `second`.

    Raises:
        UnusablePairsError: If no filter removes most of the difference and keeps the state.
    """
    if torch.equal(first, second):
        return None
    generator = torch.Generator().manual_seed(seed)
    permutation = torch.randperm(len(first), generator=generator)
    frames = torch.cat([first, second])

    def compute_error_ratio(frame_filter: nn.Module) -> float:
        """Return the squared error within pairs over that between unrelated states: 0 is perfect, and 1 is chance."""
        x, y = frame_filter(frames).float().chunk(2)
        unrelated_error = F.mse_loss(x, y[permutation]).item()
        return F.mse_loss(x, y).item() / unrelated_error if unrelated_error else 1

    normalization = ColorNormalization(frames)
    ratios: dict[FrameFilter, float] = {normalization: compute_error_ratio(normalization)}
    if ratios[normalization] > EXACT_ERROR_RATIO:
        differences = (first.float() - second).abs_().amax(dim=1, keepdim=True) / 255
        if _does_target_mask_keep_state(first, second, differences):
            mask = BackgroundMask(first.shape[1], generator)
            mask.fit(frames, differences.repeat(2, 1, 1, 1), mask_steps, generator)
            ratios[mask] = compute_error_ratio(mask)
    best_filter = min(ratios, key=ratios.__getitem__)
    max_ratio = MAX_ERROR_RATIO
    if isinstance(best_filter, BackgroundMask):
        residual_error = F.mse_loss(*best_filter(frames).float().chunk(2))
        if residual_error <= MAX_RESIDUAL_FRACTION * F.mse_loss(first.float(), second.float()):
            max_ratio = MAX_SMALL_OBJECT_ERROR_RATIO
    if ratios[best_filter] >= max_ratio * min(1, compute_error_ratio(nn.Identity())):
        raise UnusablePairsError(
            "neither color normalization nor a background mask removes the difference within the pairs and keeps "
            "what their frames share"
        )
    return best_filter


def _compute_target_mask(differences: Tensor) -> Tensor:
    return (1 - differences / MASK_DIFFERENCE).clamp(min=0)


def _does_target_mask_keep_state(first: Tensor, second: Tensor, differences: Tensor) -> bool:
    """Return whether the target mask leaves something that varies, and erases no moving object of both tasks."""
    masked = first * _compute_target_mask(differences)
    if (masked == masked[0]).all():
        return False
    second_edges = _find_edges(second)
    # Where the second task has an edge in most frames, a common edge is a coincidence or carries no state.
    is_rare = second_edges.float().mean(dim=0) < 0.25
    is_erased = _find_edges(first) & ~_find_edges(masked) & is_rare
    return bool(2 * (is_erased & second_edges).sum() <= is_erased.sum())


def _find_edges(frames: Tensor) -> Tensor:
    """Return where neighboring pixels differ, for each frame: the vertical neighbors, then the horizontal ones."""
    contrasts = [frames.float().diff(dim=dim).abs_().amax(dim=1).flatten(1) for dim in (2, 3)]
    return torch.cat(contrasts, dim=1) > 255 * EDGE_CONTRAST


def _sample_crops(frames: Tensor, differences: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return random crops of `frames`, as floats from 0 to 1, and the same crops of `differences`."""
    indices = torch.randint(len(frames), (MASK_BATCH_SIZE,), generator=generator)
    window = []
    for size in frames.shape[2:]:
        start = int(torch.randint(max(1, size - MASK_CROP_SIZE + 1), (), generator=generator))
        window.append(slice(start, start + MASK_CROP_SIZE))
    rows, columns = window
    return frames[indices, :, rows, columns] / 255, differences[indices, :, rows, columns]


def _replace_backgrounds(frames: Tensor, differences: Tensor, generator: torch.Generator) -> Tensor:
    """In three frames of four, blend the pixels that differ toward colored noise, so two backgrounds stand for many."""
    noise = sample_noise_images(frames.shape, generator)
    is_replaced = torch.rand(len(frames), 1, 1, 1, generator=generator) < 0.75
    return frames.lerp(noise, ((differences - 0.02) / 0.08).clamp(0, 1) * is_replaced)
