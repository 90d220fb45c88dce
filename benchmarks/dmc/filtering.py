"""The image filter of the `-filter` methods."""

import gymnasium as gym
import numpy as np

from benchmarks.dmc.episodes import Array, PolicyFunction, SeedStream, derive_seed
from benchmarks.dmc.hyperparameters import Filtering
from pse_agents.frame_filters import BackgroundMask
from pse_agents.sb3.observation_filter import ImageFilter, learn_image_filter
from pse_envs import collect_pairs


class FilteredPolicy:
    """A policy that was trained under `ImageFilterWrapper`, as a `PolicyFunction` of unfiltered stacks.

    Args:
        policy: Reads stacks of filtered frames, which are padded with zeros.
        image_filter: The filter of single frames.
    """

    def __init__(self, policy: PolicyFunction, image_filter: ImageFilter) -> None:
        self._policy = policy
        self._image_filter = image_filter
        self._stack: Array | None = None

    def reset(self) -> None:
        """Forget the frames of the previous episode."""
        self._stack = None

    def __call__(self, stack: Array, state: Array) -> Array:
        previous_stack = np.zeros_like(stack) if self._stack is None else self._stack
        self._stack = np.concatenate([previous_stack[..., 3:], self._image_filter.filter_arrays(stack[..., -3:])], -1)
        return self._policy(self._stack, state)


def learn_filter(hyperparameters: Filtering, env: gym.Env, seed: int) -> ImageFilter:
    """Return the filter of pairs of random episodes on the training videos of `env`, which is left unchanged."""
    filter_seed = derive_seed(seed, SeedStream.FILTER)
    pairs = collect_pairs(env, steps=hyperparameters.filter_steps, seed=filter_seed)
    image_filter = learn_image_filter(pairs, filter_seed, hyperparameters.mask_steps)
    for frame_filter in image_filter.frame_filters:
        if isinstance(frame_filter, BackgroundMask):
            frame_filter.margin = hyperparameters.mask_margin
    return image_filter


def get_filter_name(image_filter: ImageFilter) -> str | None:
    """Return the class name of the frame filter, as a record stores it, or None if no filter fitted the pairs."""
    return next((type(frame_filter).__name__ for frame_filter in image_filter.frame_filters), None)
