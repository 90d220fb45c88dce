"""The image filter on whole observations, and as a Gymnasium wrapper. Saved models store this module path."""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pse_agents.data.trajectories import Pairs, index_arrays, map_observations
from pse_agents.distractors import UnusablePairsError
from pse_agents.frame_filters import MASK_STEPS, FrameFilter, learn_frame_filter
from pse_agents.sb3.diagnostics import PSEWarning
from pse_agents.sb3.images import ImageFormat, find_image_formats
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.pairs import parse_replayed_pairs

MAX_TRAINING_VALUES = 2**24
"""The filter learns from evenly spaced frames with at most this many values in each task."""


class ImageFilter(nn.Module):
    """Filters the images of a batch of observations, and leaves the rest unchanged. `learn_image_filter` makes one.

    Attributes:
        shapes: The shape of each image that is filtered, by its key. None stands for an observation that is not a Dict.
    """

    def __init__(self) -> None:
        super().__init__()
        self.shapes: dict[str | None, tuple[int, ...]] = {}
        self.frame_filters = nn.ModuleList()
        self._formats: list[ImageFormat] = []

    def add_image(self, key: str | None, image_format: ImageFormat, frame_filter: FrameFilter) -> None:
        """Apply `frame_filter` to the images of `key`, which have `image_format`."""
        self.shapes[key] = image_format.shape
        self.frame_filters.append(frame_filter)
        self._formats.append(image_format)

    def forward(self, observations: Any) -> Any:
        """Return a batch of `observations` with filtered images. Images are uint8 tensors."""
        arrays = index_arrays(observations)
        for key, image_format, frame_filter in zip(self.shapes, self._formats, self.frame_filters, strict=True):
            arrays[key] = image_format.apply(frame_filter, arrays[key])
        return arrays.get(None, arrays)

    def filter_arrays(self, observations: Any) -> Any:
        """Return `observations` with filtered images. Images are uint8 arrays, with any number of leading axes."""
        arrays = index_arrays(observations)
        device = next(self.buffers(), torch.empty(0)).device
        images = {
            key: torch.as_tensor(np.array(arrays[key]), device=device).reshape(-1, *shape)
            for key, shape in self.shapes.items()
        }
        for key, filtered in index_arrays(self(images)).items():
            arrays[key] = filtered.cpu().numpy().reshape(np.shape(arrays[key]))
        return arrays.get(None, arrays)


class ImageFilterWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Filters each observation, for any agent. Evaluate the agent through the same wrapper.

    Args:
        env: An environment with the observations of the pairs that the filter was learned from.
        image_filter: A result of `learn_image_filter`.

    Raises:
        ValueError: If the observations of `env` lack an image of the filter.
    """

    def __init__(self, env: gym.Env, image_filter: ImageFilter) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, image_filter=image_filter)
        gym.ObservationWrapper.__init__(self, env)
        subspaces = index_arrays(get_subspaces(env.observation_space))
        for key, shape in image_filter.shapes.items():
            if key not in subspaces or subspaces[key].shape != shape or subspaces[key].dtype != np.uint8:
                raise ValueError(
                    f"image_filter needs {_name_images(key)} to have shape {shape} and dtype uint8, but the "
                    f"observation space is {env.observation_space}"
                )
        self.image_filter = image_filter

    def observation(self, observation: Any) -> Any:
        """Return `observation` with its images filtered."""
        return self.image_filter.filter_arrays(observation)


def learn_image_filter(pairs: Pairs, seed: int = 0, mask_steps: int = MASK_STEPS) -> ImageFilter:
    """Learn to remove from images what differs within `pairs`.

    Images that do not differ are left unchanged. So are those that no filter works for, with a `PSEWarning`.

    Args:
        pairs: Pairs of episodes that replay the same actions in two tasks, as `pse_envs.collect_pairs` returns them.
        seed: The seed of the filter's own random number generator.
        mask_steps: The number of gradient steps, if the filter is a background mask.

    Returns:
        The filter, for `ImageFilterWrapper`. It can be pickled.

    Raises:
        ValueError: If `pairs` is malformed or has no uint8 image, or `mask_steps` is less than 1.
    """
    pairs = parse_replayed_pairs(pairs)
    if mask_steps < 1:
        raise ValueError(f"mask_steps must be at least 1, not {mask_steps!r}")
    observations = [tuple(map_observations(np.asarray, episode["observations"]) for episode in pair) for pair in pairs]
    subspaces = {
        key: spaces.Box(0, 255, array.shape[1:], np.uint8)
        for key, array in index_arrays(observations[0][0]).items()
        if array.dtype == np.uint8
    }
    formats = find_image_formats(subspaces, stages=[])
    if not formats:
        raise ValueError("the observations of pairs have no uint8 image")
    return fit_image_filter(observations, formats, seed, mask_steps)


def fit_image_filter(
    pairs: Iterable[tuple[Any, ...]], formats: Mapping[str | None, ImageFormat], seed: int, mask_steps: int = MASK_STEPS
) -> ImageFilter:
    """Return the filter of the images `formats`, given the observations of the two episodes of each of `pairs`."""
    frames: dict[str | None, list[Tensor]] = {key: [] for key in formats}
    for pair in pairs:
        for key, image_format in formats.items():
            images = [torch.from_numpy(np.array(index_arrays(observations)[key])) for observations in pair]
            frames[key].append(torch.stack([image_format.get_newest_frames(batch) for batch in images], dim=1))
    image_filter = ImageFilter()
    for key, image_format in formats.items():
        frame_pairs = torch.cat(frames.pop(key))
        first, second = frame_pairs[:: math.ceil(frame_pairs[:, 0].numel() / MAX_TRAINING_VALUES)].unbind(dim=1)
        try:
            if frame_filter := learn_frame_filter(first, second, seed, mask_steps):
                image_filter.add_image(key, image_format, frame_filter)
        except UnusablePairsError as error:
            warn_not_filtered(key, str(error))
    return image_filter


def warn_not_filtered(key: str | None, reason: str) -> None:
    """Issue a `PSEWarning` that the images of `key` are not filtered because of `reason`."""
    warnings.warn(f"the image filter is not applied to {_name_images(key)}, because {reason}", PSEWarning, stacklevel=2)


def _name_images(key: str | None) -> str:
    return "the observations" if key is None else f"the observations {key!r}"
