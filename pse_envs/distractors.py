"""Wrappers that add task-dependent distractors to the observations of any environment."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from pse_envs.validation import check_count, check_seed


class _Distractor(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs, ABC):
    """Transforms a Box observation, or the entry `key` of a Dict observation."""

    def __init__(self, env: gym.Env[Any, Any], key: str | None) -> None:
        gym.ObservationWrapper.__init__(self, env)
        self._key = key
        space = env.observation_space
        if isinstance(space, spaces.Dict):
            if key not in space.spaces:
                raise ValueError(f"key must name an entry of the observation, one of {list(space)}, not {key!r}")
            space = space[str(key)]
        elif key is not None:
            raise ValueError(f"key={key!r} needs a Dict observation space, not {space}")
        if not isinstance(space, spaces.Box):
            raise ValueError(f"{type(self).__name__} needs a Box observation space, not {space}")
        self._input_space = space

    def observation(self, observation: Any) -> Any:
        """Return `observation` with the distractor."""
        if self._key is None:
            return self._add_distractor(observation)
        return {**observation, self._key: self._add_distractor(observation[self._key])}

    @abstractmethod
    def _add_distractor(self, array: NDArray[Any]) -> NDArray[Any]: ...


class DistractorCoordinates(_Distractor):
    """Appends `W s + b` to each observation vector `s`, where the matrix and the offset depend on the task.

    Within one task the extra coordinates predict the state as well as the real ones do, and in another they mislead.

    Args:
        env: An environment whose observations are vectors.
        task: Selects W and b: a number, a string, or a tuple or dict of them.
        size: The number of extra coordinates.
        scale: W is normal with the standard deviation `scale / sqrt(len(s))`.
        offset_scale: b is normal with this standard deviation. With 0, the distractors are linear in `s`.
        seed: Selects another W and b for every task.
        key: The entry to extend, if observations are dicts.

    Attributes:
        weights: W, of shape (size, len(s)).
        offsets: b, of shape (size,).

    Raises:
        TypeError: If `task` has another type.
        ValueError: If an argument is invalid, or the observations are not vectors.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        task: Any,
        size: int = 32,
        *,
        scale: float = 1.0,
        offset_scale: float = 1.0,
        seed: int = 0,
        key: str | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, task=task, size=size, scale=scale, offset_scale=offset_scale, seed=seed, key=key
        )
        super().__init__(env, key)
        check_count(size, "size")
        _check_number(scale, math.inf, "scale")
        _check_number(offset_scale, math.inf, "offset_scale")
        space = self._input_space
        if len(space.shape) != 1:
            raise ValueError(
                f"DistractorCoordinates needs vector observations, not shape {space.shape}: apply FlattenObservation "
                "first, or use DistractorTint for images"
            )
        rng = _make_task_rng(task, seed)
        self.weights = rng.normal(0, scale / math.sqrt(space.shape[0]), (size, *space.shape))
        self.offsets = rng.normal(0, offset_scale, size)
        self._dtype: Any = np.result_type(space.dtype, np.float32)
        limits = np.full(size, np.inf)
        low = np.concatenate([space.low, -limits], dtype=self._dtype)
        high = np.concatenate([space.high, limits], dtype=self._dtype)
        output_space = spaces.Box(low, high, dtype=self._dtype)
        if isinstance(env.observation_space, spaces.Dict):
            entries = env.observation_space.spaces | {str(key): output_space}
            self.observation_space = spaces.Dict(list(entries.items()))
        else:
            self.observation_space = output_space

    def _add_distractor(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([array, self.weights @ array + self.offsets], dtype=self._dtype)


class DistractorTint(_Distractor):
    """Blends each image toward a color that depends on the task.

    Args:
        env: An environment whose observations are bounded images: grayscale, or with the channels on the shorter of
            the first and the last axis.
        task: Selects the color: a number, a string, or a tuple or dict of them.
        strength: The weight of the color in the blend, from 0 to 1.
        threshold: Only pixels with no channel above this fraction of the range are tinted. The default tints every
            pixel, and a lower value only a dark background.
        seed: Selects another color for every task.
        key: The entry to tint, if observations are dicts.

    Attributes:
        color: The value of each channel, uniform from 0 to 1.

    Raises:
        TypeError: If `task` has another type.
        ValueError: If an argument is invalid, or the observations are not bounded images.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        task: Any,
        strength: float = 0.5,
        *,
        threshold: float = 1.0,
        seed: int = 0,
        key: str | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(self, task=task, strength=strength, threshold=threshold, seed=seed, key=key)
        super().__init__(env, key)
        _check_number(strength, 1, "strength")
        _check_number(threshold, 1, "threshold")
        space = self._input_space
        if len(space.shape) not in (2, 3) or not space.is_bounded():
            raise ValueError(f"DistractorTint needs images with 2 or 3 axes and finite bounds, not {space}")
        color_shape = [1] * len(space.shape)
        self._channel_axes: tuple[int, ...] = ()
        if len(space.shape) == 3:
            axis = 0 if space.shape[0] < space.shape[2] else 2
            self._channel_axes = (axis,)
            color_shape[axis] = space.shape[axis]
        self.color = _make_task_rng(task, seed).random(math.prod(color_shape))
        value_range = space.high.astype(np.float64) - space.low
        self._image_weight = 1 - strength
        self._weighted_color = strength * (space.low + self.color.reshape(color_shape) * value_range)
        self._limits = None if threshold == 1 else space.low + threshold * value_range

    def _add_distractor(self, array: NDArray[Any]) -> NDArray[Any]:
        space = self._input_space
        blend = self._image_weight * array + self._weighted_color
        blend = blend.clip(space.low, space.high) if np.issubdtype(space.dtype, np.floating) else blend.round()
        if self._limits is not None:
            blend = np.where((array <= self._limits).all(self._channel_axes, keepdims=True), blend, array)
        return blend.astype(space.dtype)


def _make_task_rng(task: Any, seed: int) -> np.random.Generator:
    """Return a generator that depends only on `task` and `seed`, and is the same in every process."""
    check_seed(seed, "seed")
    text = json.dumps(task, sort_keys=True, default=_convert_numpy_value)
    return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(text.encode()).digest())])


def _convert_numpy_value(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"task must be made of numbers, strings, tuples and dicts, not {value!r}")
    return value.tolist()


def _check_number(value: Any, high: float, name: str) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= high):
        raise ValueError(f"{name} must be a finite number from 0 to {high}, not {value!r}")
