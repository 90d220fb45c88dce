"""Selecting the coordinates that an agent shrinks: from its pairs, or else from its own episodes."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from pse_agents.data.trajectories import index_arrays
from pse_agents.distractors import Mask, Matrix, UnusablePairsError, find_distractor_coordinates
from pse_agents.sb3.diagnostics import PSEWarning
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.shrinkage import InputShrinkage


class VectorLayout:
    """Joins the parts of an observation that are not images into one vector.

    Args:
        space: The policy's observation space.
        image_keys: The keys of the images. None stands for an observation that is not a Dict.

    Attributes:
        shapes: The shape of each other key.
        has_images: Whether there are any.
    """

    def __init__(self, space: spaces.Space[Any], image_keys: Iterable[str | None]) -> None:
        subspaces = index_arrays(get_subspaces(space))
        image_keys = set(image_keys)
        self.shapes = {key: subspace.shape for key, subspace in subspaces.items() if key not in image_keys}
        self.has_images = bool(image_keys)

    def join_vectors(self, observations: Any) -> Matrix:
        """Return one row for each of a batch of `observations`."""
        arrays = [index_arrays(observations)[key] for key in self.shapes]
        return np.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1, dtype=np.float64)

    def split_mask(self, mask: Mask) -> dict[str | None, Mask]:
        """Return `mask`, which has one value for each column of `join_vectors`, by key and in the key's shape."""
        parts = np.split(mask, np.cumsum(list(map(math.prod, self.shapes.values())))[:-1])
        return {key: part.reshape(shape) for (key, shape), part in zip(self.shapes.items(), parts, strict=True)}


def make_pair_shrinkage(policy: BasePolicy, layout: VectorLayout, pairs: Iterable[tuple[Any, Any]]) -> InputShrinkage:
    """Return the shrinkage of the coordinates that differ within `pairs`, which are observations of the policy.

    If the pairs cannot be used, it warns and has no coordinates.

    Raises:
        ValueError: If `InputShrinkage` does not support `policy`.
    """
    if not layout.shapes:
        return InputShrinkage(policy, {})
    matrices = [(layout.join_vectors(first), layout.join_vectors(second)) for first, second in pairs]
    try:
        mask = find_distractor_coordinates(matrices, has_other_inputs=layout.has_images)
    except UnusablePairsError as error:
        warnings.warn(
            f"shrinkage is not applied, because {error}. It needs pairs that replay the same actions from the same "
            "start, and distractors in coordinates of their own. Pass pse_shrinkage=0 to skip this check",
            PSEWarning,
            stacklevel=2,
        )
        return InputShrinkage(policy, {})
    return InputShrinkage(policy, layout.split_mask(mask))


def make_search_shrinkage(policy: BasePolicy, layout: VectorLayout, mask: Mask) -> InputShrinkage:
    """Return the shrinkage of the `mask` of a `DistractorSearch`. An unsupported `policy` gives only a warning."""
    try:
        return InputShrinkage(policy, layout.split_mask(mask))
    except ValueError as error:  # Training is under way, and must not be lost.
        warnings.warn(f"distractor coordinates were found, but are not shrunk: {error}", PSEWarning, stacklevel=2)
        return InputShrinkage(policy, {})
