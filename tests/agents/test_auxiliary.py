import numpy as np
import pytest
import torch

from pse_agents import contrastive_metric_loss, l2_embedding_loss, multi_positive_loss
from pse_agents.auxiliary import AuxiliaryLoss, EmbeddingLoss

SCALES = {"temperature": 0.3, "beta": 0.6}


@pytest.mark.parametrize("y_count", [0, 3, 5])
def test_embedding_loss_splits_embeddings_by_distance_shape(y_count):
    torch.manual_seed(0)
    embeddings = torch.randn(5 + y_count, 4)
    x = embeddings[:5]
    y = embeddings[5:] if y_count else x
    distances = torch.rand(len(x), len(y))
    expected_losses = {
        EmbeddingLoss("l2"): l2_embedding_loss(x, y, distances),
        EmbeddingLoss("cme", **SCALES): contrastive_metric_loss(x, y, distances, weighted=False, **SCALES),
        EmbeddingLoss("cme-weighted", **SCALES, both_directions=False): contrastive_metric_loss(
            x, y, distances, both_directions=False, **SCALES
        ),
    }
    for embedding_loss, expected in expected_losses.items():
        assert embedding_loss(embeddings, distances) == expected


def test_auxiliary_loss_compares_embeddings_of_sampled_batch():
    class IndexLoss(AuxiliaryLoss):
        def sample_batch(self):
            return np.array([4, 0, 1])

        def compute_distances(self, batch):
            return abs(batch[:, None] - batch)

    torch.manual_seed(0)
    embeddings = torch.randn(5, 4)
    loss = IndexLoss(EmbeddingLoss("multi-positive", **SCALES))(embeddings.__getitem__)
    assert loss == multi_positive_loss(embeddings[[4, 0, 1]], [[0, 4, 3], [4, 0, 1], [3, 1, 0]], **SCALES)


@pytest.mark.parametrize(
    ("args", "message"), [(("triplet",), "cme, cme-weighted, multi-positive, l2"), (("cme", 0), "must be positive")]
)
def test_invalid_embedding_loss_raises_value_error(args, message):
    with pytest.raises(ValueError, match=message):
        EmbeddingLoss(*args)
