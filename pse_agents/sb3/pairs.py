"""Replayed pairs of episodes, as an agent stores them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from pse_agents.data.files import load_if_path
from pse_agents.data.trajectories import Episode, Pairs, index_arrays, map_observations, parse_pairs
from pse_agents.sb3.trajectory_buffer import TrajectoryBuffer


class PairBuffer(TrajectoryBuffer):
    """A buffer whose episodes 2i and 2i + 1 are pair i.

    Args:
        pairs: Pairs of episodes of equal length, or the path of their file.
        action_space: The agent's action space.

    Raises:
        ValueError: If a pair is malformed, or has an action outside `action_space`.
    """

    def __init__(self, pairs: Pairs | str | Path, action_space: spaces.Space[Any]) -> None:
        pairs = parse_replayed_pairs(load_if_path(pairs, "pairs"))
        super().__init__([episode for pair in pairs for episode in pair], action_space)
        self.pairs = group_into_pairs(self.episodes)

    def name_episode(self, index: int) -> str:
        """Return what to call episode `index` in an error message."""
        return f"episode {index % 2} of pair {index // 2}"

    def iterate_observations(self, env: VecEnv) -> Iterator[tuple[Any, Any]]:
        """Yield the observations of each pair in the layout of `env`, as `Pipeline.convert_episode` gives them."""
        pipeline = self.make_pipeline(env)
        for first, second in self.pairs:
            yield pipeline.convert_episode(first), pipeline.convert_episode(second)

    def find_differing_keys(self, env: VecEnv) -> set[str | None]:
        """Return the keys of `env` whose observations differ within a pair. None is one that is not a Dict."""
        return {
            key
            for first, second in self.iterate_observations(env)
            for key, is_equal in index_arrays(map_observations(np.array_equal, first, second)).items()
            if not is_equal
        }


def parse_replayed_pairs(pairs: Pairs) -> Pairs:
    """Return `pairs` as `parse_pairs` does, and raise ValueError if the episodes of a pair differ in length."""
    pairs = parse_pairs(pairs)
    for index, (first, second) in enumerate(pairs):
        if len(first["actions"]) != len(second["actions"]):
            raise ValueError(
                f"the episodes of pair {index} have {len(first['actions'])} and {len(second['actions'])} steps: "
                "they must replay the same actions, as those of collect_pairs do"
            )
    return pairs


def group_into_pairs(episodes: Sequence[Episode]) -> list[tuple[Episode, Episode]]:
    """Return episodes 2i and 2i + 1 as pair i."""
    return list(zip(episodes[::2], episodes[1::2], strict=True))
