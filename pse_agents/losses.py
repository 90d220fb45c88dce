"""Losses that make embeddings follow a metric between states. All compute in at least float32, also under autocast.

The contrastive losses convert a distance d into the similarity Gamma = exp(-d / beta).
"""

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from pse_agents.precision import autocast_to


def contrastive_metric_loss(
    embeddings_x: Tensor,
    embeddings_y: Tensor,
    distances: Tensor | ArrayLike,
    *,
    temperature: float = 0.1,
    beta: float = 0.1,
    weighted: bool = True,
    both_directions: bool = True,
) -> Tensor:
    """Compute the paper's contrastive metric embedding (CME) loss.

    An anchor's positive is its nearest neighbor in the other set (the first, on ties). The rest are its negatives.

    Args:
        embeddings_x: The (n, embedding_dim) embeddings of x.
        embeddings_y: The (m, embedding_dim) embeddings of y.
        distances: The (n, m) distances, such as those of `policy_similarity_metric`.
        temperature: The divisor of the cosine similarities.
        beta: The scale of Gamma.
        weighted: Weight the positive by Gamma and each negative by 1 - Gamma. If False, the loss is InfoNCE.
        both_directions: If False, only the states of y are anchors.

    Returns:
        The scalar loss, averaged over anchors and summed over directions.

    Raises:
        ValueError: If the shapes do not match, or `temperature` or `beta` is not positive.
    """
    logits, distances = _compute_logits(embeddings_x, embeddings_y, distances, temperature, beta)
    log_weights = (distances / -beta).to(logits.dtype).expm1_().neg_().log_() if weighted else None

    def compute_direction_loss(dim: int) -> Tensor:
        nearest_distances, nearest_indices = distances.min(dim, keepdim=True)
        positives = logits.gather(dim, nearest_indices)
        if log_weights is None:
            return (_compute_log_sum_exp(logits.clone(), dim) - positives).mean()
        log_similarities = (nearest_distances / -beta).to(logits.dtype)
        weighted_logits = logits + log_weights.scatter(dim, nearest_indices, log_similarities)
        return (_compute_log_sum_exp(weighted_logits, dim) - (positives + log_similarities)).mean()

    loss = compute_direction_loss(0)
    return loss + compute_direction_loss(1) if both_directions else loss


def multi_positive_loss(
    embeddings: Tensor, distances: Tensor | ArrayLike, *, temperature: float = 0.7, beta: float = 0.1
) -> Tensor:
    """Compute a supervised contrastive loss in which every other state of the batch is a positive, with weight Gamma.

    Anchor i has loss -sum_j Gamma_ij log softmax_j(s_ij / temperature) / max(1, sum_j Gamma_ij) over j != i.

    Args:
        embeddings: The (n, embedding_dim) embeddings of states from any number of tasks.
        distances: The (n, n) distances between those states.
        temperature: The divisor of the cosine similarities s.
        beta: The scale of Gamma.

    Returns:
        The scalar loss, averaged over anchors.

    Raises:
        ValueError: If the shapes do not match, or `temperature` or `beta` is not positive.
    """
    logits, distances = _compute_logits(embeddings, embeddings, distances, temperature, beta)
    diagonal = torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    similarities = torch.exp(-distances / beta).to(logits.dtype).masked_fill(diagonal, 0)
    weights = similarities / similarities.sum(1, keepdim=True).clamp(min=1)
    log_softmax = logits.masked_fill(diagonal, torch.finfo(logits.dtype).min).log_softmax(1)
    return -(weights * log_softmax).sum(1).mean()


def l2_embedding_loss(representations_x: Tensor, representations_y: Tensor, distances: Tensor | ArrayLike) -> Tensor:
    """Compute the paper's non-contrastive ablation, which regresses Euclidean distances on the metric.

    Args:
        representations_x: The (n, dim) representations of x.
        representations_y: The (m, dim) representations of y.
        distances: The (n, m) distances d.

    Returns:
        The mean of (|x - y| - d)^2 over all pairs.

    Raises:
        ValueError: If the shapes do not match.
    """
    x, y, distances = _convert_inputs(representations_x, representations_y, distances)
    with autocast_to(x.dtype, x.device):
        squared_norms = x.square().sum(1, keepdim=True) + y.square().sum(1) - 2 * x @ y.T
    norms = squared_norms.clamp(min=1e-12).sqrt()  # The square root has no gradient at 0.
    return (norms - distances.to(x)).square().mean()


def check_contrastive_scales(temperature: float, beta: float) -> None:
    """Raise ValueError unless `temperature` and `beta` are positive."""
    if not (temperature > 0 and beta > 0):
        raise ValueError(f"temperature and beta must be positive, not {temperature!r} and {beta!r}")


def _compute_logits(
    x: Tensor, y: Tensor, distances: Tensor | ArrayLike, temperature: float, beta: float
) -> tuple[Tensor, Tensor]:
    """Return the cosine similarities divided by `temperature`, and `distances` as a tensor on the same device."""
    check_contrastive_scales(temperature, beta)
    x, y, distances = _convert_inputs(x, y, distances)
    with autocast_to(x.dtype, x.device):
        unit_x = F.normalize(x)
        unit_y = unit_x if y is x else F.normalize(y)
        return (unit_x / temperature) @ unit_y.T, distances


def _compute_log_sum_exp(logits: Tensor, dim: int) -> Tensor:
    """Return `logits.logsumexp(dim, keepdim=True)`, overwriting `logits`. The gradient reuses the exponentials."""
    maxima = logits.detach().amax(dim, keepdim=True)
    return logits.sub_(maxima).exp_().sum(dim, keepdim=True).log() + maxima


def _convert_inputs(x: Tensor, y: Tensor, distances: Tensor | ArrayLike) -> tuple[Tensor, Tensor, Tensor]:
    """Validate the shapes, and return `x` and `y` in at least float32 and `distances` as a detached tensor."""
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or not (x.numel() and y.numel()):
        raise ValueError(
            "embeddings must be (states, embedding_dim) with equal embedding_dim, "
            f"not {tuple(x.shape)} and {tuple(y.shape)}"
        )
    distances = torch.as_tensor(distances, device=x.device).detach()
    if distances.shape != (len(x), len(y)):
        raise ValueError(f"distances must be {(len(x), len(y))} to match the embeddings, not {tuple(distances.shape)}")
    promoted_x = x.to(torch.promote_types(x.dtype, torch.float32))
    promoted_y = promoted_x if y is x else y.to(promoted_x.dtype)
    return promoted_x, promoted_y, distances
