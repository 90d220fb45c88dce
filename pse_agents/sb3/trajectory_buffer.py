"""The episodes that an agent's PSE loss trains on: demonstrations, or its best self-collected episodes."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from pse_agents.data.episode_buffer import EpisodeBuffer, StoredEpisode
from pse_agents.data.files import decode_episodes, encode_episodes, load_if_path
from pse_agents.data.trajectories import (
    Demonstrations,
    Episode,
    Trajectories,
    list_arrays,
    map_observations,
    parse_episodes,
)
from pse_agents.sb3.diagnostics import PSEWarning
from pse_agents.sb3.layouts import format_layout, get_batch_layout, get_space_layout, have_equal_shapes
from pse_agents.sb3.pipeline import Pipeline, select_pipeline
from pse_agents.sb3.recording import FinishedEpisode
from pse_agents.sb3.stages import UnsupportedStage, find_normalizer, list_wrappers, make_stage


class TrajectoryBuffer:
    """Episodes, and the `Trajectories` over them.

    Args:
        demonstrations: The episodes, or the path of their file. With None, `add_episode` supplies them.
        action_space: The agent's action space.

    Raises:
        ValueError: If a demonstration is malformed, or has an action outside `action_space`.
    """

    def __init__(self, demonstrations: Demonstrations | str | Path | None, action_space: spaces.Space[Any]) -> None:
        self.demonstrations: list[Episode] | None = None
        if demonstrations is not None:
            episodes = parse_episodes(load_if_path(demonstrations, "demonstrations"))
            self.demonstrations = [
                _convert_demonstration(episode, action_space, self.name_episode(index))
                for index, episode in enumerate(episodes)
            ]
        self.self_collected = EpisodeBuffer()
        self._trajectories: Trajectories | None = None

    @property
    def episodes(self) -> Sequence[Episode]:
        """The episodes to train on."""
        return self.demonstrations or [entry.episode for entry in self.self_collected.get_good_entries()]

    def name_episode(self, index: int) -> str:
        """Return what to call episode `index` in an error message."""
        return f"demonstration {index}"

    def get_trajectories(self, gamma: float) -> Trajectories | None:
        """Return `episodes` as trajectories with the discount `gamma`, or None if there are no episodes."""
        if (self._trajectories is None or self._trajectories.gamma != gamma) and (episodes := self.episodes):
            self._trajectories = Trajectories(episodes, gamma)
        return self._trajectories

    def add_episode(self, finished: FinishedEpisode) -> None:
        """Pass a self-collected episode to the `EpisodeBuffer`, which keeps it if it is among the best."""
        task = finished.episode["task"]
        episode = finished.episode | {"task": None if task is None else repr(task)}
        previous_entries = self.self_collected.get_good_entries()
        self.self_collected.add_episode(episode, finished.episode_return, finished.info.get("is_success"))
        if self.self_collected.get_good_entries() != previous_entries:
            self._trajectories = None

    def make_pipeline(self, env: VecEnv) -> Pipeline:
        """Return the pipeline from the stored observations to the policy of an agent in `env`.

        Raises:
            ValueError: If the demonstrations do not fit `env`, or a wrapper cannot be applied to stored observations.
        """
        wrappers = list_wrappers(env)
        if self.demonstrations is None:
            normalizer = find_normalizer(env)
            recorded_env = normalizer.venv if normalizer else env
            inner_wrappers = list_wrappers(recorded_env)
            self._convert_self_collected(inner_wrappers, recorded_env.observation_space)
            return Pipeline([make_stage(wrapper) for wrapper in wrappers[len(inner_wrappers) :]])
        stages = [make_stage(wrapper) for wrapper in wrappers]
        pipelines = [
            select_pipeline(stages, env.observation_space, episode["observations"], self.name_episode(index))
            for index, episode in enumerate(self.demonstrations)
        ]
        layouts = [get_batch_layout(episode["observations"]) for episode in self.demonstrations]
        if not all(have_equal_shapes(layout, layouts[0]) for layout in layouts):
            raise ValueError("the episodes' observations differ in shape: record them all with the same wrappers")
        return pipelines[0]

    def get_state(self) -> dict[str, Any]:
        """Return the content as plain data, for a saved model."""
        entries = self.self_collected.entries
        episodes = self.demonstrations or [entry.episode for entry in entries]
        return {
            "episodes": np.frombuffer(encode_episodes(episodes), np.uint8),
            "demonstrations": None if self.demonstrations is None else True,
            "ranks": [entry.rank for entry in entries],
            "wins": [entry.retention_count for entry in entries],
            "successes": [entry.is_success for entry in entries],
            "return_range": (self.self_collected.lowest_return, self.self_collected.highest_return),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], action_space: spaces.Space[Any]) -> Self:
        """Return the buffer whose `get_state` gave `state`."""
        episodes = decode_episodes(state["episodes"].tobytes())
        if state["demonstrations"]:
            return cls(episodes, action_space)
        buffer = cls(None, action_space)
        # Files of version 0.2.0 lack the last two keys. All their episodes count as good.
        successes = state.get("successes", [True] * len(episodes))
        entries = list(map(StoredEpisode, episodes, state["ranks"], state["wins"], successes, strict=True))
        buffer.self_collected = EpisodeBuffer(entries, *state.get("return_range", (math.inf, -math.inf)))
        return buffer

    def _convert_self_collected(self, inner_wrappers: Sequence[VecEnvWrapper], space: spaces.Space[Any]) -> None:
        """Take episodes that were recorded with fewer wrappers through `inner_wrappers`, whose output is in `space`."""
        entries = self.self_collected.entries
        if not entries:
            return
        stored_layout = get_batch_layout(entries[0].episode["observations"])
        if have_equal_shapes(stored_layout, get_space_layout(space)):
            return
        self._trajectories = None
        stages = [make_stage(wrapper) for wrapper in inner_wrappers]
        while stages and not have_equal_shapes(stored_layout, stages[0].input_layout):
            del stages[0]
        if not stages or any(isinstance(stage, UnsupportedStage) for stage in stages):
            warnings.warn(
                f"discarding {len(entries)} self-collected episodes: their observations have "
                f"{format_layout(stored_layout)}, which this environment's wrappers cannot take",
                PSEWarning,
                stacklevel=2,
            )
            self.self_collected = EpisodeBuffer()
            return
        pipeline = Pipeline(stages)
        for entry in entries:
            steps = np.arange(len(entry.episode["actions"]))
            entry.episode = {**entry.episode, "observations": pipeline(entry.episode["observations"], steps, steps)}


def _convert_demonstration(episode: Episode, space: spaces.Space[Any], name: str) -> Episode:
    """Return `episode` as arrays, with its actions in the shape and dtype of `space`."""
    observations = map_observations(np.asarray, episode["observations"])
    if not all(np.isfinite(array).all() for array in list_arrays(observations) if array.dtype.kind == "f"):
        raise ValueError(f"{name} has NaN or infinity in its observations")

    actions = np.asarray(episode["actions"])
    prefix = f"{name} does not fit the action space {space}: its actions"
    shape = space.shape or ()
    if actions.shape[1:] != shape and not actions[0].size == np.prod(shape) == 1:
        raise ValueError(f"{prefix} have shape {actions.shape}, not {(len(actions), *shape)}")
    is_continuous = np.dtype(space.dtype).kind == "f"
    # SB3's predict() returns MultiBinary actions as floats.
    valid_kinds = "f" if is_continuous else "biuf" if isinstance(space, spaces.MultiBinary) else "biu"
    if actions.dtype.kind not in valid_kinds:
        raise ValueError(f"{prefix} have dtype {actions.dtype}, not {space.dtype}")
    actions = actions.reshape(-1, *shape)
    for action in np.unique(actions, axis=0):
        converted_action = action.astype(space.dtype)
        if converted_action not in space or not (is_continuous or np.array_equal(converted_action, action)):
            raise ValueError(f"{prefix} include {action}")
    return {"observations": observations, "actions": actions.astype(space.dtype)}
