"""The losses and augmentations, beside direct reference implementations in PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.speed.timing import Case, Work
from pse_agents import contrastive_metric_loss, multi_positive_loss, rand_conv, random_shift

BASELINE_NAME = "plain PyTorch"


def iterate_cases() -> Iterator[Case]:
    """Yield a case for each loss and augmentation at two sizes."""
    torch.manual_seed(0)
    for num_states in (50, 700):
        x = torch.randn(num_states, 64, requires_grad=True)
        y = torch.randn(num_states, 64, requires_grad=True)
        distances = torch.rand(num_states, num_states)
        for name, loss, reference_loss, inputs in (
            ("CME", contrastive_metric_loss, compute_reference_cme, (x, y, distances)),
            ("multi-positive", multi_positive_loss, compute_reference_multi_positive, (x, distances)),
        ):
            yield Case(
                Work(f"{name} loss and gradient: {num_states} states", partial(_backpropagate, loss, *inputs)),
                Work(BASELINE_NAME, partial(_backpropagate, reference_loss, *inputs)),
            )
    for shape in ((40, 1, 60, 60), (300, 3, 84, 84)):
        images = torch.rand(shape).contiguous(memory_format=torch.channels_last)
        for augment, reference_augment in (
            (rand_conv, apply_reference_rand_conv),
            (random_shift, apply_reference_shift),
        ):
            name = f"{augment.__name__}: {' x '.join(map(str, shape))}"
            yield Case(Work(name, partial(augment, images)), Work(BASELINE_NAME, partial(reference_augment, images)))


def compute_reference_cme(x: Tensor, y: Tensor, distances: Tensor) -> Tensor:
    """Return `contrastive_metric_loss` with its defaults. It is not in log space, so it can underflow."""
    exp_logits = torch.exp(F.normalize(x) @ F.normalize(y).T / 0.1)
    similarities = torch.exp(-distances / 0.1)
    loss = torch.zeros(())
    for dim in (0, 1):
        nearest_indices = distances.argmin(dim, keepdim=True)
        positives = (similarities * exp_logits).gather(dim, nearest_indices)
        negatives = ((1 - similarities) * exp_logits).scatter(dim, nearest_indices, 0).sum(dim, keepdim=True)
        loss = loss - torch.log(positives / (positives + negatives)).mean()
    return loss


def compute_reference_multi_positive(x: Tensor, distances: Tensor) -> Tensor:
    """Return `multi_positive_loss` with its defaults."""
    off_diagonal = 1 - torch.eye(len(x))
    exp_logits = torch.exp(F.normalize(x) @ F.normalize(x).T / 0.7)
    similarities = torch.exp(-distances / 0.1) * off_diagonal
    log_softmax = torch.log(exp_logits / (exp_logits * off_diagonal).sum(1, keepdim=True))
    return -((similarities * log_softmax).sum(1) / similarities.sum(1).clamp(min=1)).mean()


def apply_reference_rand_conv(images: Tensor) -> Tensor:
    """Convolve each of `images` with its own random kernel, as one grouped convolution."""
    batch_size, colors, height, width = images.shape
    kernels = torch.nn.init.trunc_normal_(torch.empty(batch_size * colors, colors, 5, 5)) / 5
    return F.conv2d(images.reshape(1, -1, height, width), kernels, padding=2, groups=batch_size).reshape(images.shape)


def apply_reference_shift(images: Tensor) -> Tensor:
    """Pad `images` by 8 pixels, and crop each at a random offset in a loop."""
    height, width = images.shape[2:]
    offsets = torch.randint(17, (len(images), 2)).tolist()
    padded = F.pad(images, (8,) * 4)
    return torch.stack([image[:, y : y + height, x : x + width] for image, (y, x) in zip(padded, offsets, strict=True)])


def _backpropagate(loss: Callable[..., Tensor], *inputs: Tensor) -> None:
    loss(*inputs).backward()
