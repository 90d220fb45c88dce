"""The image filter as part of a policy, so that no way of loading the policy runs it without the filter."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer, RolloutBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from pse_agents.data.trajectories import index_arrays
from pse_agents.sb3.hooks import MethodHook
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.observation_filter import ImageFilter

FILTERED_ATTRIBUTE = "pse_is_filtered"
"""The attribute that marks a replay buffer whose images are filtered. It is pickled with the buffer."""


class FilteredExtractor(BaseFeaturesExtractor):
    """An image filter followed by another features extractor. Saved models store this module path and these names.

    Args:
        observation_space: The observation space of the policy.
        image_filter: The filter, which is copied.
        extractor_class: The class of the other extractor.
        extractor_kwargs: Its keyword parameters.
        normalize_images: The policy's parameter.

    Attributes:
        is_bypassed: Whether the inputs are filtered already.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        image_filter: ImageFilter,
        extractor_class: type[BaseFeaturesExtractor],
        extractor_kwargs: Mapping[str, Any],
        normalize_images: bool,
    ) -> None:
        extractor = extractor_class(observation_space, **extractor_kwargs)
        super().__init__(observation_space, extractor.features_dim)
        self.image_filter = deepcopy(image_filter)
        self.extractor = extractor
        self.is_bypassed = False
        subspaces = index_arrays(get_subspaces(observation_space))
        self._divisors = {
            key: 255 if normalize_images and is_image_space(subspaces[key]) else 1 for key in image_filter.shapes
        }

    def forward(self, observations: Any) -> Tensor:
        """Return the features of preprocessed `observations`."""
        if self.is_bypassed:
            return self.extractor(observations)
        arrays = index_arrays(observations)
        images = {key: (arrays[key] * divisor).round_().byte() for key, divisor in self._divisors.items()}
        for key, filtered in index_arrays(self.image_filter(images)).items():
            arrays[key] = filtered.float() / self._divisors[key]
        return self.extractor(arrays.get(None, arrays))


class PolicyFilter:
    """Runs the filter of `policy` on each stored frame once, rather than in each update. With no filter, it is inert.

    Attributes:
        image_filter: The filter of `policy`, or None.
    """

    def __init__(self, policy: BasePolicy) -> None:
        self._extractors = [module for module in policy.modules() if isinstance(module, FilteredExtractor)]
        self.image_filter = self._extractors[0].image_filter if self._extractors else None

    def filter_arrays(self, observations: Any) -> Any:
        """Return `observations` with filtered images."""
        return self.image_filter.filter_arrays(observations) if self.image_filter else observations

    @contextmanager
    def bypass(self, is_bypassed: bool = True) -> Iterator[None]:
        """Within the block, the policy takes filtered observations if `is_bypassed`."""
        previous_values = [extractor.is_bypassed for extractor in self._extractors]
        self._set_bypassed([is_bypassed] * len(self._extractors))
        try:
            yield
        finally:
            self._set_bypassed(previous_values)

    def prepare_buffer(self, buffer: BaseBuffer | None) -> bool:
        """Filter the observations of a new rollout, and return whether those of `buffer` are filtered."""
        if self.image_filter and isinstance(buffer, RolloutBuffer):
            if not buffer.generator_ready:
                buffer.observations = self.filter_arrays(buffer.observations)
            return True
        return getattr(buffer, FILTERED_ATTRIBUTE, False)

    @contextmanager
    def filter_transitions(self, buffer: ReplayBuffer) -> Iterator[None]:
        """Within the block, `buffer.add` filters observations, unless `buffer` holds unfiltered ones."""
        if not buffer.size():
            setattr(buffer, FILTERED_ATTRIBUTE, self.image_filter is not None)
        if not getattr(buffer, FILTERED_ATTRIBUTE, False):
            yield
            return
        if self.image_filter is None:
            raise ValueError("the replay buffer holds filtered images, but this model has no image filter")
        hook = _FilterHook(buffer, self.image_filter)
        try:
            yield
        finally:
            hook.remove()

    def _set_bypassed(self, values: Sequence[bool]) -> None:
        for extractor, value in zip(self._extractors, values, strict=True):
            extractor.is_bypassed = value


class _FilterHook(MethodHook):
    def __init__(self, buffer: ReplayBuffer, image_filter: ImageFilter) -> None:
        super().__init__(buffer, "add")
        self._filter_arrays = image_filter.filter_arrays

    def __call__(self, observations: Any, next_observations: Any, *args: Any) -> None:
        self.call_original(self._filter_arrays(observations), self._filter_arrays(next_observations), *args)


def make_filtered_policy_kwargs(policy: BasePolicy, image_filter: ImageFilter) -> dict[str, Any]:
    """Return the `policy_kwargs` that put `image_filter` before the features extractor of a policy like `policy`."""
    return {
        "features_extractor_class": FilteredExtractor,
        "features_extractor_kwargs": {
            "image_filter": image_filter,
            "extractor_class": policy.features_extractor_class,
            "extractor_kwargs": policy.features_extractor_kwargs,
            "normalize_images": policy.normalize_images,
        },
    }


def is_filterable(space: spaces.Space[Any], key: str | None) -> bool:
    """Return whether the images of `key` reach a policy with `space` as uint8."""
    return bool(index_arrays(get_subspaces(space))[key].dtype == np.uint8)
