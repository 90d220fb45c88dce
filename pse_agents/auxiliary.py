"""The interface of every auxiliary loss: sample states, compute their distances, embed them, and compute the loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from pse_agents.losses import (
    check_contrastive_scales,
    contrastive_metric_loss,
    l2_embedding_loss,
    multi_positive_loss,
)

EMBEDDING_LOSSES = ("cme", "cme-weighted", "multi-positive", "l2")

type Distances = NDArray[Any] | Tensor


@dataclass(frozen=True)
class EmbeddingLoss:
    """A function of `pse_agents.losses` with its hyperparameters.

    Args:
        name: "cme-weighted" or "cme" for `contrastive_metric_loss` with or without weights, "multi-positive" or "l2".
        temperature: The softmax temperature of the contrastive losses.
        beta: The scale of their similarity exp(-distance / beta).
        both_directions: If False, only the states of y are anchors of the CME loss.

    Raises:
        ValueError: If `name` is unknown, or `temperature` or `beta` is not positive.
    """

    name: str
    temperature: float = 0.1
    beta: float = 0.1
    both_directions: bool = True

    def __post_init__(self) -> None:
        if self.name not in EMBEDDING_LOSSES:
            raise ValueError(f"unknown embedding loss {self.name!r}: choose from {', '.join(EMBEDDING_LOSSES)}")
        check_contrastive_scales(self.temperature, self.beta)

    def __call__(self, embeddings: Tensor, distances: Distances) -> Tensor:
        """Return the scalar loss.

        Args:
            embeddings: The n embeddings of x followed by the m of y, or only those of x if it is compared with itself.
                "multi-positive" always compares x with itself.
            distances: The (n, m) distances from x to y.
        """
        if self.name == "multi-positive":
            return multi_positive_loss(embeddings, distances, temperature=self.temperature, beta=self.beta)
        if len(embeddings) == len(distances):
            return self.compare_sets(embeddings, embeddings, distances)
        embeddings_x, embeddings_y = embeddings.split(list(distances.shape))
        return self.compare_sets(embeddings_x, embeddings_y, distances)

    def compare_sets(self, embeddings_x: Tensor, embeddings_y: Tensor, distances: Distances) -> Tensor:
        """Return the CME or l2 loss of (n, dim) `embeddings_x` and (m, dim) `embeddings_y` at (n, m) `distances`."""
        if self.name == "l2":
            return l2_embedding_loss(embeddings_x, embeddings_y, distances)
        return contrastive_metric_loss(
            embeddings_x,
            embeddings_y,
            distances,
            temperature=self.temperature,
            beta=self.beta,
            weighted=self.name == "cme-weighted",
            both_directions=self.both_directions,
        )


class AuxiliaryLoss[Batch](ABC):
    """A loss that makes an agent's embeddings follow a metric between two sets of states, x and y.

    A subclass defines the `Batch` that identifies those states, how to sample it, and its distances. The agent supplies
    the `embed` function, so the loss holds no network.

    Args:
        embedding_loss: Compares the embeddings with the distances.
    """

    def __init__(self, embedding_loss: EmbeddingLoss) -> None:
        self.embedding_loss = embedding_loss

    def __call__(self, embed: Callable[[Batch], Tensor]) -> Tensor:
        """Return the loss on a new batch.

        An agent that shares the batch or the forward pass of its main loss calls the other methods itself.

        Args:
            embed: Maps a batch to its embeddings, ordered as `EmbeddingLoss` expects.
        """
        batch = self.sample_batch()
        return self.compute_loss(batch, embed(batch))

    @abstractmethod
    def sample_batch(self) -> Batch:
        """Return the n states of x and the m states of y."""

    @abstractmethod
    def compute_distances(self, batch: Batch) -> Distances:
        """Return the (n, m) distances from the states of x to those of y in `batch`."""

    def compute_loss(self, batch: Batch, embeddings: Tensor) -> Tensor:
        """Return the scalar loss of the `embeddings` of `batch`. Override this to adapt the loss to each batch."""
        return self.embedding_loss(embeddings, self.compute_distances(batch))
