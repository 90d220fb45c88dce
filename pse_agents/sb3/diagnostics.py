"""Warning at the end of `learn` if the PSE loss had no effect."""

import math
import warnings
from statistics import fmean

import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor

from pse_agents.auxiliary import Distances, EmbeddingLoss
from pse_agents.sb3.auxiliary import Batch

MIN_UPDATE_COUNT = 200
"""A CNN that goes on to learn the jumping task needs about 100 updates to leave chance."""
CHANCE_TOLERANCE = 0.01
MAX_RECENT_BATCHES = 16
MAX_RECENT_DISTANCES = 2**22


class PSEWarning(RuntimeWarning):
    """The PSE loss did not train the agent as its parameters ask."""


class ChanceMonitor:
    """Compares the last values of a PSE loss with those that constant embeddings give."""

    def __init__(self) -> None:
        self._update_count = 0
        self._recent_updates: list[tuple[Tensor, EmbeddingLoss, int, Distances]] = []

    def record_loss(self, loss: Tensor, embedding_loss: EmbeddingLoss, state_count: int, distances: Distances) -> None:
        """Keep `loss`, which `embedding_loss` gave for `state_count` embeddings and `distances`."""
        self._update_count += 1
        self._recent_updates.append((loss.detach(), embedding_loss, state_count, distances))
        del self._recent_updates[: -min(MAX_RECENT_BATCHES, 1 + MAX_RECENT_DISTANCES // math.prod(distances.shape))]

    def warn_if_at_chance(self) -> None:
        """Issue a `PSEWarning` if there were enough updates, and the last losses are no lower than chance."""
        if self._update_count < MAX_RECENT_BATCHES:
            return
        loss = fmean(float(value) for value, *_ in self._recent_updates)
        chance = fmean(
            embedding_loss(torch.ones(state_count, 1), distances).item()
            for _, embedding_loss, state_count, distances in self._recent_updates
        )
        # With constant observations or constant actions, more updates would not help.
        has_distances = any(distances.any() for *_, distances in self._recent_updates)
        is_degenerate = math.isclose(loss, chance, rel_tol=1e-6) or not has_distances
        if (is_degenerate or self._update_count >= MIN_UPDATE_COUNT) and loss >= (1 - CHANCE_TOLERANCE) * chance:
            warnings.warn(
                f"the PSE loss stayed at chance: {loss:.3f} after {self._update_count} updates, where constant "
                f"embeddings give {chance:.3f}. Check that the stored actions vary, and that the observations "
                "determine them after augmentation",
                PSEWarning,
                stacklevel=3,
            )


class DiagnosticsCallback(BaseCallback):
    """Issues a `PSEWarning` at the end of `learn` if the loss never ran, or ended at chance.

    Args:
        expects_updates: Whether to warn also if the algorithm made no gradient step at all.

    Attributes:
        update_count: The gradient steps that had the loss.
        skipped_count: The gradient steps that should have had it, but had no episodes.
        is_enabled: Whether to warn at all.
    """

    def __init__(self, expects_updates: bool = False) -> None:
        super().__init__()
        self._expects_updates = expects_updates
        self.update_count = 0
        self.skipped_count = 0
        self.is_enabled = True
        self._chance_monitor = ChanceMonitor()

    def record_loss(self, batch: Batch, loss: Tensor) -> None:
        """Keep `loss`, to compare it with the chance level of `batch` if it is among the last."""
        self._chance_monitor.record_loss(loss, batch.embedding_loss, len(batch.states), batch.distances)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if not self.is_enabled:
            return
        if self.skipped_count and not self.update_count:
            warnings.warn(
                f"the PSE loss never ran in {self.skipped_count} gradient steps, because no episode has succeeded or "
                "returned more than another: train for longer, or pass demonstrations",
                PSEWarning,
                stacklevel=2,
            )
        elif self._expects_updates and not self.update_count:
            warnings.warn(
                f"the PSE loss never ran, because learn() made no gradient step in {self.model.num_timesteps} "
                "environment steps: train for longer, or lower learning_starts",
                PSEWarning,
                stacklevel=2,
            )
        else:
            self._chance_monitor.warn_if_at_chance()
