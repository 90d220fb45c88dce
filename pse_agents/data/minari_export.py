"""Writing demonstrations as a local Minari dataset."""

from __future__ import annotations  # inspect.signature would otherwise need the optional library.

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from pse_agents.data.trajectories import (
    Demonstrations,
    Episode,
    has_final_observation,
    map_observations,
    parse_episodes,
)

if TYPE_CHECKING:
    from minari import MinariDataset


def export_to_minari(
    dataset_id: str, demonstrations: Demonstrations, env: gym.Env[Any, Any], **kwargs: Any
) -> MinariDataset:
    """Create a Minari dataset under `MINARI_DATASETS_PATH`. This needs the `minari` extra.

    Minari stores the observation after an episode's last action. An episode that lacks it repeats its last observation
    and ends by truncation, with a warning. `collect_demonstrations(..., final_observation=True)` records the real ones.

    Args:
        dataset_id: A new id, such as "jumping/expert-v0".
        demonstrations: The episodes. Each needs `rewards`. Its `task` is stored as `infos["task"]`.
        env: The environment that they come from, whose spaces and spec are stored.
        **kwargs: More parameters of `minari.create_dataset_from_buffers`, such as `author`. `jpeg_encoding` is False
            by default, so that images are stored exactly.

    Returns:
        The dataset.

    Raises:
        ValueError: If `dataset_id` is malformed or exists, or an episode is malformed or does not fit the spaces.
        TypeError: If `env` is not a Gymnasium environment, or a task is not made of numbers and strings.
    """
    from minari import create_dataset_from_buffers
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import parse_dataset_id

    # Minari creates the dataset's directory first, so an error after that would leave the id in use.
    parse_dataset_id(dataset_id)
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a single Gymnasium environment, as gym.make returns, not {env!r}")
    kwargs = {"observation_space": env.observation_space, "action_space": env.action_space} | kwargs
    episodes = parse_episodes(demonstrations, keep_final_observation=True)
    for index, episode in enumerate(episodes):
        if "rewards" not in episode:
            raise ValueError(f"demonstration {index} has no 'rewards', which Minari requires")
        _check_shapes(episode["observations"], kwargs["observation_space"], f"observations of demonstration {index}")
        _check_shapes(episode["actions"], kwargs["action_space"], f"actions of demonstration {index}")
    buffers = [EpisodeBuffer(**_make_buffer_fields(episode)) for episode in episodes]
    if incomplete_count := sum(not has_final_observation(episode) for episode in episodes):
        warnings.warn(
            f"{incomplete_count} of {len(episodes)} episodes have no final observation, so their last one is repeated: "
            "to store the real one, use collect_demonstrations(..., final_observation=True)",
            RuntimeWarning,
            stacklevel=2,
        )
    return create_dataset_from_buffers(dataset_id, buffers, env, **{"jpeg_encoding": False} | kwargs)


def _check_shapes(values: Any, space: gym.Space[Any], name: str) -> None:
    shapes = map_observations(lambda array: np.shape(array[0]), values)
    # Spaces with no shape, such as Text, have scalar elements.
    expected_shapes = map_observations(lambda subspace: subspace.shape or (), space)
    if shapes != expected_shapes:
        raise ValueError(f"the {name} have shape {shapes}, not {expected_shapes}: give the env that they come from")


def _make_buffer_fields(episode: Episode) -> dict[str, Any]:
    step_count = len(episode["actions"])
    observations = episode["observations"]
    if not has_final_observation(episode):
        observations = map_observations(lambda array: [*array, array[-1]], observations)
    terminations = np.asarray(episode.get("terminations", np.zeros(step_count)), bool)
    is_last_step = np.arange(step_count) == step_count - 1
    task = episode.get("task")
    return {
        "observations": observations,
        "actions": episode["actions"],
        "rewards": episode["rewards"],
        "terminations": terminations,
        "truncations": np.asarray(episode.get("truncations", is_last_step & ~terminations), bool),
        "infos": {} if task is None else {"task": _repeat_task(task, step_count + 1)},
    }


def _repeat_task(task: Any, count: int) -> Any:
    """Return `task` as `DataCollector` records it: its structure, with `count` copies of each value."""
    if isinstance(task, np.ndarray | np.generic):
        task = task.tolist()
    if isinstance(task, Mapping):
        return {str(key): _repeat_task(part, count) for key, part in task.items()}
    if isinstance(task, tuple | list):
        return tuple(_repeat_task(part, count) for part in task)
    if not isinstance(task, str | int | float):
        raise TypeError(f"a task must be made of numbers, strings, lists and dictionaries, not {task!r}")
    return [task] * count
