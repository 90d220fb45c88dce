"""The auxiliary loss of an imitation ensemble."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pse_agents.auxiliary import AuxiliaryLoss, EmbeddingLoss
from pse_agents.data.trajectories import Indices
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation.ensemble import map_seeds, select_rows
from pse_agents.metrics.table import DistanceTable

type StateSets = tuple[Tensor, Tensor]
"""The (seeds, n) state indices of x and the (seeds, m) of y."""


class EnsembleLoss(AuxiliaryLoss[StateSets]):
    """Gives each seed its own loss, from distance tables on the device.

    Args:
        embedding_loss: Compares the embeddings with the distances.
        coefficient: The weight of this loss beside the cross-entropy.
        distance_tables: Each seed's distances between all its states.
        generator: The source of the pairs, on the device of the networks.
        pair_candidates: The (seeds, trajectories, length) state indices of the trajectories that can be sampled as x
            and y. If None, x and y are both the imitation batch.
        use_projection: The loss reads the projection's output. If False, it reads the projection's input.
    """

    def __init__(
        self,
        embedding_loss: EmbeddingLoss,
        coefficient: float,
        distance_tables: Sequence[DistanceTable],
        generator: EnsembleGenerator,
        pair_candidates: Sequence[Sequence[Indices]] | None = None,
        use_projection: bool = True,
    ) -> None:
        super().__init__(embedding_loss)
        self.coefficient = coefficient
        device = generator.states.device
        self.pair_candidates = None
        if pair_candidates is not None:
            self.pair_candidates = torch.as_tensor(np.array(pair_candidates), device=device)
        self.use_projection = use_projection
        self._generator = generator
        self._rows = torch.as_tensor(np.stack([table.rows for table in distance_tables]), device=device)
        row_count = max(len(table.distances) for table in distance_tables)
        padded_tables = [np.pad(table.distances, (0, row_count - len(table.distances))) for table in distance_tables]
        self._distances = torch.as_tensor(np.stack(padded_tables), device=device)
        self._first_rows = torch.arange(len(distance_tables), device=device)[:, None] * row_count

    def sample_batch(self) -> StateSets:
        """Return all states of two different trajectories of each seed's `pair_candidates`."""
        assert self.pair_candidates is not None
        indices = self._generator.sample_uniform(self.pair_candidates.shape[1]).argsort(stable=True)[:, :2]
        x, y = select_rows(self.pair_candidates, indices).unbind(1)
        return x, y

    def compute_distances(self, batch: StateSets) -> Tensor:
        """Return the (seeds, n, m) distances of `batch`."""
        rows, columns = (self._rows.gather(1, states) for states in batch)
        row_starts = (self._first_rows + rows) * self._distances.shape[2]
        return self._distances.take(row_starts[:, :, None] + columns[:, None])

    def compute_loss(self, batch: StateSets, embeddings: Tensor) -> Tensor:
        """Return each seed's weighted loss on its `embeddings` of `batch`."""
        return self.coefficient * map_seeds(self.embedding_loss, embeddings, self.compute_distances(batch))
