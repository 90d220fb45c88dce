"""The Minigrid environments of the transfer benchmark. Importing this module needs the `minigrid` extra."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.wrappers import ImgObsWrapper, OneHotPartialObsWrapper, RGBImgPartialObsWrapper

from pse_envs import DistractorTint, TaskSplit

TILE_SIZE = 6  # The 7 tiles of a view must span the 36 pixels that SB3's CNN needs.
FLOOR_THRESHOLD = 0.32  # A visible floor tile has the value 76, and walls and objects are brighter.
LAYOUT_SEED_COUNT = 200
TRAINING_LAYOUT_COUNT = 4
VALIDATION_LAYOUT_COUNT = 3


class CachedViewWrapper(gym.ObservationWrapper[Any, Any, Any]):
    """Gives the image of Minigrid's `view_wrapper`, computed once for each distinct view.

    Minigrid's wrappers loop over the tiles in Python, which takes most of a run's time.
    """

    def __init__(self, view_wrapper: gym.ObservationWrapper[Any, Any, Any]) -> None:
        super().__init__(view_wrapper.env)
        self.observation_space = ImgObsWrapper(view_wrapper).observation_space
        self._view_wrapper = view_wrapper
        self._images: dict[bytes, Any] = {}

    def observation(self, observation: Any) -> Any:
        """Return the image of the view in `observation`."""
        key = observation["image"].tobytes()
        if key not in self._images:
            self._images[key] = self._view_wrapper.observation(observation)["image"]
        return self._images[key].copy()


def make_pixel_env(env_id: str) -> gym.Env:
    """Return the environment `env_id` with the agent's view as an RGB image."""
    return _restrict_actions(CachedViewWrapper(RGBImgPartialObsWrapper(gym.make(env_id), TILE_SIZE)))


def add_tint(env: gym.Env, task: int, seed: int, tints_only_floor: bool) -> gym.Env:
    """Return `env` with the tint of `task` and `seed`, on every pixel or only on the floor."""
    return DistractorTint(env, task, threshold=FLOOR_THRESHOLD if tints_only_floor else 1.0, seed=seed)


def split_layouts(env_id: str, seed: int) -> dict[str, list[int]]:
    """Return reset seeds by split, one for each distinct layout, since many reset seeds give the same one."""
    seeds_by_layout: dict[bytes, int] = {}
    with gym.make(env_id) as env:
        for reset_seed in range(LAYOUT_SEED_COUNT):
            env.reset(seed=reset_seed)
            seeds_by_layout.setdefault(env.get_wrapper_attr("grid").encode().tobytes(), reset_seed)
    tasks = np.random.default_rng(seed).permutation(list(seeds_by_layout.values()))
    parts = np.split(tasks, [TRAINING_LAYOUT_COUNT, TRAINING_LAYOUT_COUNT + VALIDATION_LAYOUT_COUNT])
    return {name: part.tolist() for name, part in zip(("train", "validation", "test"), parts, strict=True)}


def make_layout_env(env_id: str, splits: Mapping[str, Any]) -> gym.Env:
    """Return `env_id` with the reset seeds in `splits` as tasks, and the agent's view as a one-hot vector."""
    env = CachedViewWrapper(OneHotPartialObsWrapper(TaskSplit(env_id, **splits)))
    return _restrict_actions(gym.wrappers.FlattenObservation(env))


def _restrict_actions(env: gym.Env) -> gym.Env:
    env.action_space = gym.spaces.Discrete(3)  # Left, right and forward. The others do nothing in these rooms.
    return env
