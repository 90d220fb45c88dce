"""Finding distractor coordinates without pairs: linear functions of the state whose slopes depend on the task."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from pse_agents.distractors import Mask, Matrix, compute_residuals

MAX_STATE_SIZE = 32
MAX_REDUNDANT_ERROR = 1e-8
"""The mean squared error, over the variance, up to which a linear fit is exact."""
MAX_QUADRATIC_SIZE = 8
"""The dynamics model has the products of at most this many coordinates."""
MAX_SELECTION_STEPS = 2048
QUERY_COUNT = 256
MAX_DISTANCE_RATIO = 2
DISTANCE_TOLERANCE = 0.05
ERROR_TOLERANCE = 0.05
MAX_EVIDENCE_RATIO = 3
"""The other task's neighbor may be the worse predictor this many times as often, since it is often the farther one."""
MIN_UNUSUAL_OUTCOME = 0.5
MIN_COMPARABLE_FRACTION = 0.5
SIGNIFICANT_Z_SCORE = 3


@dataclass(frozen=True)
class Transitions:
    """The steps of some episodes. Each column of a matrix has mean 0, and standard deviation 1 unless it is constant.

    Attributes:
        observations: The observation vectors.
        actions: The action vectors. Discrete actions are one-hot.
        changes: The next observation minus this one, and 0 in an episode's last step.
        outcomes: The reward, and whether the step terminates its episode.
        is_last: Whether the step is its episode's last.
        task_indices: The task of each step.
        episode_indices: The episode of each step.
    """

    observations: Matrix
    actions: Matrix
    changes: Matrix
    outcomes: Matrix
    is_last: Mask
    task_indices: NDArray[np.intp]
    episode_indices: NDArray[np.intp]

    @classmethod
    def from_episodes(cls, episodes: Sequence[tuple[Matrix, Matrix, Matrix, bool, int]]) -> Self:
        """Join `episodes`: the observations, actions and rewards of each, whether it terminated, and its task index."""
        observations, actions, rewards, terminations, task_indices = zip(*episodes, strict=True)
        episode_indices = np.repeat(np.arange(len(episodes)), list(map(len, actions)))
        is_last = np.diff(episode_indices, append=-1) != 0
        is_terminal = is_last & np.array(terminations)[episode_indices]
        changes = [np.diff(each, axis=0, append=each[-1:]) for each in observations]
        return cls(
            observations=_standardize_columns(np.concatenate(observations)),
            actions=_standardize_columns(np.concatenate(actions)),
            changes=_standardize_columns(np.concatenate(changes)),
            outcomes=_standardize_columns(np.column_stack([np.concatenate(rewards), is_terminal])),
            is_last=is_last,
            task_indices=np.array(task_indices)[episode_indices],
            episode_indices=episode_indices,
        )

    @property
    def task_masks(self) -> list[Mask]:
        """The steps of each task."""
        return [self.task_indices == index for index in np.unique(self.task_indices)]

    def select_steps(self, indices: NDArray[np.intp]) -> Self:
        """Return the steps `indices`."""
        return replace(self, **{field.name: getattr(self, field.name)[indices] for field in fields(self)})


def find_redundant_coordinates(transitions: Transitions) -> Mask:
    """Return the coordinates that are linear in the remaining ones within each task, with other slopes in each.

    Such a relation does not say which side of it is the state. So the state is selected one coordinate at a time:
    the next is the one with which a model of the state's dynamics gains least from knowing the task. Nothing is
    returned if the state needs more than `MAX_STATE_SIZE` coordinates.

    Args:
        transitions: Steps of at least two tasks. Each task has many more distinct observations than `MAX_STATE_SIZE`.

    Returns:
        One value for each coordinate.
    """
    centered = transitions.observations.copy()
    for rows in transitions.task_masks:
        centered[rows] -= centered[rows].mean(axis=0)
    ranks = [_compute_rank(centered[rows]) for rows in transitions.task_masks]
    if max(ranks) > MAX_STATE_SIZE or min(ranks) == _compute_rank(centered):
        return np.zeros(centered.shape[1], bool)
    steps = np.flatnonzero(~transitions.is_last)
    sample = transitions.select_steps(steps[:: 1 + len(steps) // (MAX_SELECTION_STEPS + 1)])
    state: list[int] = []
    while candidates := list_undetermined(transitions, state):
        if len(state) == MAX_STATE_SIZE:
            return np.zeros(centered.shape[1], bool)
        state = min(([index, *state] for index in candidates), key=partial(_compute_task_gain, sample))
    return _compute_errors(centered[:, state], centered) > MAX_REDUNDANT_ERROR


def list_undetermined(transitions: Transitions, state: list[int]) -> list[int]:
    """Return the coordinates that are not an affine function of the coordinates `state` within each task."""
    observations = [transitions.observations[rows] for rows in transitions.task_masks]
    errors = np.max([_compute_errors(each[:, state], each) for each in observations], axis=0)
    return np.setdiff1d(np.flatnonzero(errors > MAX_REDUNDANT_ERROR), state).tolist()


class TaskComparison:
    """Compares the results of steps with those of their nearest neighbors in the same task, and in another.

    Only steps whose two neighbors are about equally near count, because a policy can visit other states in each task.

    Args:
        transitions: Steps with at least two episodes of each task.
        state: The coordinates in which, with the action, neighbors are near.
    """

    def __init__(self, transitions: Transitions, state: list[int]) -> None:
        self._transitions = transitions
        self._state = state
        inputs = np.column_stack([transitions.observations[:, state], transitions.actions])
        # A sparse reward shows only in the steps with the most unusual outcomes.
        rare_steps = np.argsort(-np.abs(transitions.outcomes).max(axis=1), kind="stable")[:QUERY_COUNT]
        queries = np.union1d(rare_steps, np.linspace(0, len(inputs) - 1, QUERY_COUNT, dtype=int))
        distances = cdist(inputs[queries], inputs)
        distances[transitions.episode_indices[queries, None] == transitions.episode_indices] = np.inf
        is_same_task = transitions.task_indices[queries, None] == transitions.task_indices
        distances_by_kind = np.where([is_same_task, ~is_same_task], distances, np.inf)
        nearer, farther = np.sort(distances_by_kind.min(axis=2), axis=0)
        is_comparable = farther <= MAX_DISTANCE_RATIO * nearer + DISTANCE_TOLERANCE
        self._comparable_fraction = is_comparable.mean()
        self._queries = queries[is_comparable]
        self._neighbors = distances_by_kind.argmin(axis=2)[:, is_comparable]

    def does_task_matter(self) -> bool:
        """Return whether the other task's neighbor is the worse predictor of an outcome, or of the state's change."""
        transitions = self._transitions
        # Without the part that one smooth model explains, the distance to a neighbor adds little to its error.
        regressors = _make_regressors(transitions, self._state)
        changes = transitions.changes[:, self._state] * ~transitions.is_last[:, None]
        changes[~transitions.is_last] = compute_residuals(
            regressors[~transitions.is_last], changes[~transitions.is_last]
        )
        results = np.column_stack([transitions.outcomes, compute_residuals(regressors, transitions.outcomes), changes])
        same_task_errors, other_task_errors = np.abs(results[self._neighbors] - results[self._queries])
        excess = other_task_errors - same_task_errors
        evidence = np.where(excess > 0, excess, MAX_EVIDENCE_RATIO * excess) * (np.abs(excess) > ERROR_TOLERANCE)
        return _has_positive_column(evidence)

    def are_outcomes_shared(self) -> bool:
        """Return whether unusual rewards or terminations recur in another task, apart from a cost of actions.

        Until they do, the tasks can have different goals that the agent has not found yet. They can also if the agent
        mostly visits other states in each.
        """
        if self._comparable_fraction < MIN_COMPARABLE_FRACTION:
            return False
        actions = self._transitions.actions
        outcomes = compute_residuals(np.column_stack([actions, actions**2]), self._transitions.outcomes)
        query_outcomes = outcomes[self._queries]
        is_unusual = np.abs(query_outcomes) > MIN_UNUSUAL_OUTCOME
        return _has_positive_column(is_unusual * query_outcomes * outcomes[self._neighbors[1]])


def _has_positive_column(values: Matrix) -> bool:
    """Return whether the mean of a column is significantly above 0."""
    return bool((values.sum(axis=0) > SIGNIFICANT_Z_SCORE * np.linalg.norm(values, axis=0)).any())


def _compute_task_gain(transitions: Transitions, state: list[int]) -> float:
    """Return by how much one quadratic model for each task predicts the changes of `state` better than a shared one."""
    regressors = _make_regressors(transitions, state)
    changes = transitions.changes[:, state]
    task_error = sum(
        steps.mean() * _compute_errors(regressors[steps], changes[steps]).sum() for steps in transitions.task_masks
    )
    return float(_compute_errors(regressors, changes).sum() - task_error)


def _make_regressors(transitions: Transitions, state: list[int]) -> Matrix:
    observations = transitions.observations[:, state]
    rows, columns = np.triu_indices(min(len(state), MAX_QUADRATIC_SIZE))
    return np.column_stack([transitions.actions, observations, observations[:, rows] * observations[:, columns]])


def _compute_errors(regressors: Matrix, targets: Matrix) -> Matrix:
    return np.mean(compute_residuals(regressors, targets) ** 2, axis=0)


def _compute_rank(centered: Matrix) -> int:
    return int(np.linalg.matrix_rank(centered.T @ centered / len(centered), MAX_REDUNDANT_ERROR, hermitian=True))


def _standardize_columns(values: Matrix) -> Matrix:
    is_varying = np.ptp(values, axis=0) > 0
    return (values - values.mean(axis=0)) * is_varying / np.where(is_varying, values.std(axis=0), 1)
