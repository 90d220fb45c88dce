from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from benchmarks.dmc.distillation import ViewLoss
from benchmarks.dmc.hyperparameters import Auxiliary, Metric, Training
from pse_agents import Trajectories, contrastive_metric_loss, policy_similarity_metric


@pytest.mark.parametrize("metric", [Metric(beta=0.5), None])
def test_view_loss_averages_both_directions(metric):
    rng = np.random.default_rng(0)
    actions = rng.normal(0, 0.1, (9, 2))
    trajectories = Trajectories([{"observations": np.zeros(9), "actions": actions}])
    hyperparameters = SimpleNamespace(training=Training(), auxiliary=Auxiliary(temperature=0.3), metric=metric)
    batch = np.array([7, 0, 3, 4])
    x, y = torch.tensor(rng.normal(size=(2, 4, 5)))
    if metric:
        distances = policy_similarity_metric(actions, actions)[np.ix_(batch, batch)]
        expected_sum = contrastive_metric_loss(x, y, distances, temperature=0.3, beta=0.5)
    else:
        logits = F.normalize(x) @ F.normalize(y).T / 0.3
        expected_sum = F.cross_entropy(logits, torch.arange(4)) + F.cross_entropy(logits.T, torch.arange(4))
    actual = ViewLoss(trajectories, hyperparameters, rng).compute_loss(batch, torch.cat([x, y]))
    assert actual.item() == pytest.approx(expected_sum.item() / 2, rel=1e-5)
