"""Deciding from an agent's own episodes which coordinates to shrink, and revising that as it learns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces

from pse_agents.data.trajectories import Episode
from pse_agents.distractors import Mask, Matrix
from pse_agents.redundancy import (
    MAX_STATE_SIZE,
    TaskComparison,
    Transitions,
    find_redundant_coordinates,
    list_undetermined,
)
from pse_agents.sb3.recording import FinishedEpisode

MAX_OBSERVATION_SIZE = 256
MAX_ACTION_SIZE = 64
FIRST_WINDOW_SIZE = 1024
MAX_WINDOW_SIZE = 8192
MIN_DISTINCT_OBSERVATIONS = 4 * MAX_STATE_SIZE

type VectorFunction = Callable[[Episode], Matrix]


class DistractorSearch:
    """Examines the episodes in windows that double in size.

    Only the first window selects candidates, since an untrained policy visits similar states in all tasks. They are
    confirmed once the tasks have shown the same outcomes. Any window can refute them, which ends the search.

    Attributes:
        candidates: The selected coordinates of the joined observation vector, or None.
        is_confirmed: Whether to shrink them.
        window_count: The number of windows that have been examined.
    """

    def __init__(self, candidates: Mask | None = None, is_confirmed: bool = False, window_count: int = 0) -> None:
        self.candidates = candidates
        self.is_confirmed = is_confirmed
        self.window_count = window_count
        self._episodes: dict[str, list[FinishedEpisode]] = defaultdict(list)
        self._step_count = 0
        self._next_step_count = 0

    @property
    def mask(self) -> Mask | None:
        """The coordinates to shrink, or None."""
        return self.candidates if self.is_confirmed else None

    @property
    def is_finished(self) -> bool:
        """Whether further episodes can change nothing."""
        return self.candidates is None and self.window_count > 0

    def get_state(self) -> dict[str, Any]:
        """Return the constructor's arguments, for a saved model."""
        return {"candidates": self.candidates, "is_confirmed": self.is_confirmed, "window_count": self.window_count}

    def add_episode(self, finished: FinishedEpisode) -> None:
        """Add a self-collected episode to the window, if it names its task and the window has room."""
        task = finished.episode["task"]
        if task is not None and not self.is_finished and self._step_count < MAX_WINDOW_SIZE:
            self._episodes[repr(task)].append(finished)
            self._step_count += len(finished.episode["actions"])

    def clear_window(self) -> None:
        """Discard the episodes that have not been examined."""
        self._episodes.clear()
        self._step_count = 0
        self._next_step_count = 0

    def examine_window(self, get_vectors: VectorFunction, action_space: spaces.Space[Any]) -> list[Episode]:
        """If the window is complete, update `mask` and start the next one.

        Args:
            get_vectors: Returns the observation vectors of an episode's steps. It can omit the first ones.
            action_space: The space of the episodes' actions.

        Returns:
            If `mask` has changed, the window's episodes of the task with the highest mean return. Otherwise none.
        """
        window_size = max(self._next_step_count, FIRST_WINDOW_SIZE * 2**self.window_count)
        if self._step_count < min(window_size, MAX_WINDOW_SIZE):
            return []
        tasks = [episodes for episodes in self._episodes.values() if _has_enough_data(episodes, get_vectors)]
        if len(tasks) < 2 and self._step_count < MAX_WINDOW_SIZE:
            self._next_step_count = self._step_count + FIRST_WINDOW_SIZE
            return []
        was_confirmed = self.is_confirmed
        if tasks:
            self._examine_transitions(_make_transitions(tasks, get_vectors, action_space))
        self.window_count += 1
        self.clear_window()
        if self.is_confirmed == was_confirmed:
            return []
        best_task = max(tasks, key=lambda episodes: fmean(finished.episode_return for finished in episodes))
        return [finished.episode for finished in best_task]

    def _examine_transitions(self, transitions: Transitions) -> None:
        candidates = find_redundant_coordinates(transitions) if self.candidates is None else self.candidates
        state = np.flatnonzero(~candidates).tolist()
        if candidates.any() and not list_undetermined(transitions, state):
            comparison = TaskComparison(transitions, state)
            if not comparison.does_task_matter():
                self.candidates = candidates
                self.is_confirmed = self.is_confirmed or comparison.are_outcomes_shared()
                return
        self.candidates = None
        self.is_confirmed = False


def is_searchable(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> bool:
    """Return whether the spaces are small enough for a `DistractorSearch`."""
    return spaces.flatdim(observation_space) <= MAX_OBSERVATION_SIZE and spaces.flatdim(action_space) <= MAX_ACTION_SIZE


def _has_enough_data(episodes: Sequence[FinishedEpisode], get_vectors: VectorFunction) -> bool:
    vectors = np.concatenate([get_vectors(finished.episode)[:-1] for finished in episodes])
    # Among few distinct observations, as in a gridworld, every coordinate is linear in some others. An episode's last
    # one does not count, since it shows no dynamics.
    distinct_count = len(set(map(bytes, vectors)))
    return len(episodes) > 1 and distinct_count >= MIN_DISTINCT_OBSERVATIONS and bool(np.isfinite(vectors).all())


def _make_transitions(
    tasks: Sequence[Sequence[FinishedEpisode]], get_vectors: VectorFunction, action_space: spaces.Space[Any]
) -> Transitions:
    rows = []
    for task_index, episodes in enumerate(tasks):
        for _, episode, _, info in episodes:
            observations = get_vectors(episode)
            steps = slice(-len(observations), None)
            actions = np.array([spaces.flatten(action_space, action) for action in episode["actions"][steps]], float)
            has_terminated = not info.get("TimeLimit.truncated")
            rows.append((observations, actions, episode["rewards"][steps], has_terminated, task_index))
    return Transitions.from_episodes(rows)
