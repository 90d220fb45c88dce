"""The auxiliary loss of the SB3 agents: which stored states it compares, and on which scale."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pse_agents.auxiliary import AuxiliaryLoss, EmbeddingLoss
from pse_agents.data.trajectories import Indices, Trajectories
from pse_agents.sb3.options import PSEOptions

MIN_BETA = 0.1
MAX_OVERSAMPLING = 32
UNRELATED_DISTANCE = 1e4
"""The identity metric's distance between different states."""


class Batch(NamedTuple):
    """The states of one update.

    Attributes:
        states: The states to embed. The loss compares the first `len(distances)` with the last `distances.shape[1]`.
        distances: The distances between those two sets.
        embedding_loss: The loss, with the `beta` of this batch.
        nearest_similarity: The mean similarity of a state to its nearest neighbor.
    """

    states: Indices
    distances: NDArray[np.float32]
    embedding_loss: EmbeddingLoss
    nearest_similarity: float


class PSELoss(AuxiliaryLoss[Batch]):
    """The loss that `options` describe, on states that `rng` samples from `trajectories`.

    If `is_paired`, trajectories 2i and 2i + 1 are a replayed pair, and a batch has each of its steps from both.
    """

    def __init__(
        self, trajectories: Trajectories, options: PSEOptions, rng: np.random.Generator, is_paired: bool = False
    ) -> None:
        self._compares_one_set = options.loss == "multi-positive"
        super().__init__(EmbeddingLoss(options.loss if self._compares_one_set else "cme-weighted", options.temperature))
        self._trajectories = trajectories
        self._options = options
        self._rng = rng
        self._is_paired = is_paired

    def sample_batch(self) -> Batch:
        """Return new states, with their distances and the scale of their similarity."""
        rows, columns = self._sample_state_sets()
        is_same_state = rows[:, None] == columns
        if self._options.metric == "psm":
            distances = self._trajectories.distances(rows, columns)
            is_excluded = is_same_state
        else:
            distances = np.where(is_same_state, 0, UNRELATED_DISTANCE).astype(np.float32)
            is_excluded = np.eye(len(rows), dtype=bool) & self._compares_one_set
        nearest_distances = np.where(is_excluded, UNRELATED_DISTANCE, distances).min(axis=1)
        # On one fixed scale, noisy or continuous actions would make every pair dissimilar and the loss vanish.
        beta = self._options.beta or max(MIN_BETA, float(np.median(nearest_distances)) / 2)
        return Batch(
            states=rows if self._compares_one_set else np.concatenate([rows, columns]),
            distances=distances,
            embedding_loss=replace(self.embedding_loss, beta=beta),
            nearest_similarity=float(np.exp(-nearest_distances / beta).mean()),
        )

    def compute_distances(self, batch: Batch) -> NDArray[np.float32]:
        """Return the distances of `batch`."""
        return batch.distances

    def compute_loss(self, batch: Batch, embeddings: Tensor) -> Tensor:
        """Return the loss of `embeddings`, with the `beta` of `batch`."""
        return batch.embedding_loss(embeddings, batch.distances)

    def _sample_state_sets(self) -> tuple[Indices, Indices]:
        batch_size = self._options.batch_size
        if self._options.metric == "identity":
            states = np.unique(sample_states(self._trajectories, batch_size // 2, self._options.rare_share, self._rng))
            if self._compares_one_set:
                states = np.tile(states, 2)
            return states, states
        if self._is_paired:
            return self._sample_paired_states()
        if self._compares_one_set:
            states = sample_states(self._trajectories, batch_size, self._options.rare_share, self._rng)
            return states, states
        # An anchor's true neighbor can be anywhere in the other trajectory, so only long ones are subsampled.
        trajectory_states = self._trajectories.states
        pair = self._rng.choice(len(trajectory_states), 2, replace=len(trajectory_states) < 2)
        rows, columns = (np.sort(self._rng.permutation(trajectory_states[index])[:batch_size]) for index in pair)
        return rows, columns

    def _sample_paired_states(self) -> tuple[Indices, Indices]:
        first_episodes = self._trajectories.states[::2]
        if not self._compares_one_set:
            first_episodes = [first_episodes[self._rng.integers(len(first_episodes))]]
        rows = np.sort(self._rng.permutation(np.concatenate(first_episodes))[: self._options.batch_size // 2])
        columns = rows + self._trajectories.elapsed[rows] + self._trajectories.remaining[rows] + 1
        if self._compares_one_set:
            states = np.concatenate([rows, columns])
            return states, states
        return rows, columns


def sample_states(trajectories: Trajectories, size: int, rare_share: float, rng: np.random.Generator) -> Indices:
    """Sample `size` states, of which about `rare_share` or more have the rarest action if actions are discrete."""
    if not trajectories.discrete or trajectories.rarest_fraction >= rare_share:
        return trajectories.sample(size, rng)
    # Among many actions, the rarest can occur in one state only, and that state must not fill the batch.
    return trajectories.sample(size, rng, min(rare_share, MAX_OVERSAMPLING * trajectories.rarest_fraction))
