from math import dist, exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pse_agents import contrastive_metric_loss, l2_embedding_loss, multi_positive_loss

sizes = st.integers(1, 6)
scales = st.sampled_from([0.1, 0.5, 2.0])


def make_inputs(n, m):
    """Return two sets of embeddings, and distances with many ties and zeros."""
    rng = np.random.default_rng([n, m])
    x, y = (torch.tensor(rng.normal(size=(size, 4)), requires_grad=True) for size in (n, m))
    return x, y, rng.integers(3, size=(n, m)) / 2


def compute_exp_logit(u, v, temperature):
    return exp((u @ v / (u.norm() * v.norm())).item() / temperature)


def compute_directional_cme(xs, ys, distances, temperature, beta, weighted):
    total = 0
    for y, column in zip(ys, distances.T.tolist(), strict=True):
        nearest = column.index(min(column))
        gammas = [exp(-distance / beta) for distance in column]
        weights = [(g if i == nearest else 1 - g) if weighted else 1 for i, g in enumerate(gammas)]
        terms = [weight * compute_exp_logit(x, y, temperature) for weight, x in zip(weights, xs, strict=True)]
        total -= log(terms[nearest] / sum(terms))
    return total / len(ys)


@given(sizes, sizes, scales, scales, st.booleans())
def test_cme_matches_loop_reference(n, m, temperature, beta, weighted):
    x, y, distances = make_inputs(n, m)
    expected = compute_directional_cme(x, y, distances, temperature, beta, weighted) + compute_directional_cme(
        y, x, distances.T, temperature, beta, weighted
    )
    loss = contrastive_metric_loss(x, y, distances, temperature=temperature, beta=beta, weighted=weighted)
    assert loss.item() == pytest.approx(expected, abs=1e-9)


@given(sizes, scales, scales)
def test_multi_positive_loss_matches_loop_reference(n, temperature, beta):
    embeddings, _, distances = make_inputs(n, n)
    expected = 0
    for i in range(n):
        other_indices = [j for j in range(n) if j != i]
        gamma = {j: exp(-distances[i, j] / beta) for j in other_indices}
        exp_logits = {j: compute_exp_logit(embeddings[i], embeddings[j], temperature) for j in other_indices}
        cross_entropy = -sum(gamma[j] * log(exp_logits[j] / sum(exp_logits.values())) for j in other_indices)
        expected += cross_entropy / max(1, sum(gamma.values())) / n
    assert multi_positive_loss(embeddings, distances, temperature=temperature, beta=beta).item() == pytest.approx(
        expected, abs=1e-9
    )


@given(sizes, sizes)
def test_l2_embedding_loss_matches_loop_reference(n, m):
    x, y, distances = make_inputs(n, m)
    errors = [(dist(x[i].tolist(), y[j].tolist()) - distances[i, j]) ** 2 for i in range(n) for j in range(m)]
    assert l2_embedding_loss(x, y, distances).item() == pytest.approx(np.mean(errors))
    assert torch.autograd.grad(l2_embedding_loss(x, x, np.ones((n, n))), x)[0].isfinite().all()


def test_loss_gradients_match_finite_differences():
    x, y, distances = make_inputs(5, 5)
    assert torch.autograd.gradcheck(lambda x, y: contrastive_metric_loss(x, y, distances), (x, y))
    assert torch.autograd.gradcheck(lambda x: multi_positive_loss(x, distances), (x,))


@pytest.mark.parametrize("distance", [0.0, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("n", [1, 5])
def test_losses_are_finite_at_extreme_distances(distance, dtype, n):
    x = torch.randn(n, 4, generator=torch.Generator().manual_seed(0)).to(dtype)
    x[0] = 0
    x.requires_grad_()
    distances = torch.full((n, n), distance)
    for loss in (
        contrastive_metric_loss(x, x.flip(0), distances, beta=0.01),
        multi_positive_loss(x, distances, beta=0.01),
    ):
        assert loss.isfinite()
        assert torch.autograd.grad(loss, x)[0].isfinite().all()


def test_cme_keeps_float32_precision_under_autocast():
    x, y, distances = make_inputs(6, 6)
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = contrastive_metric_loss(x.float(), y.float(), distances)
    assert under_autocast.item() == pytest.approx(contrastive_metric_loss(x, y, distances).item(), rel=1e-5)


def test_invalid_loss_input_raises_value_error():
    x, y, distances = make_inputs(3, 5)
    with pytest.raises(ValueError, match=r"distances must be \(3, 5\)"):
        contrastive_metric_loss(x, y, distances.T)
    with pytest.raises(ValueError, match="must be positive"):
        contrastive_metric_loss(x, y, distances, temperature=0)
    with pytest.raises(ValueError, match=r"\(states, embedding_dim\)"):
        multi_positive_loss(x[0], distances)
