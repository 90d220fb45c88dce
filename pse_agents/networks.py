"""A convolutional encoder, and a policy network with a projection head for the auxiliary loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNEL_SIZES = (8, 4, 3)
STRIDES = (4, 2, 1)


class FoldedConv(nn.Conv2d):
    """A convolution that reads each `stride` adjacent pixels of a row as the channels of one pixel.

    In channels-last memory that needs no copy, and the CPU's kernels are faster on inputs with more channels.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of filters.
        kernel_size: The height and width of the kernel, a multiple of `stride`.
        stride: The stride along both axes.
        same_padding: Pad as TensorFlow's "same" does. If False, do not pad.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, stride: int, same_padding: bool) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride)
        self.same_padding = same_padding

    def forward(self, images: Tensor) -> Tensor:
        """Return the feature maps of (batch, channels, height, width) `images`."""
        stride = self.stride[0]
        top, bottom = self.compute_padding(images.shape[2])
        left, right = self.compute_padding(images.shape[3])
        if stride == 1 and self.kernel_size[0] % 2:
            return F.conv2d(images, self.weight, self.bias, padding=(top, left))
        if left or right or top != bottom:
            images = F.pad(images, (left, right, 0, bottom - top))

        def fold_columns(tensor: Tensor) -> Tensor:
            return tensor.permute(0, 2, 3, 1).unflatten(2, (-1, stride)).flatten(3).permute(0, 3, 1, 2)

        return F.conv2d(fold_columns(images), fold_columns(self.weight), self.bias, (stride, 1), (top, 0))

    def compute_padding(self, size: int) -> tuple[int, int]:
        """Return the number of pixels to add before and after an axis of length `size`.

        An odd pixel is added after. A negative number crops the pixels that no window covers.
        """
        stride = self.stride[0]
        if not self.same_padding:
            return 0, -(size % stride)
        total = self.kernel_size[0] - (size % stride or stride)
        return total // 2, total - total // 2


class ConvEncoder(nn.Module):
    """Three convolutions and a linear layer, all with ReLU.

    Args:
        input_shape: The (channels, height, width) of an image.
        channels: The number of filters of each convolution.
        hidden_dim: The size of the representation.
        same_padding: Pad as TensorFlow's "same" does. If False, do not pad.

    Raises:
        ValueError: If the images are too small for the unpadded convolutions.
    """

    def __init__(
        self, input_shape: Sequence[int], channels: Sequence[int], hidden_dim: int, same_padding: bool
    ) -> None:
        super().__init__()
        in_channels, *sizes = input_shape
        self.convolutions = nn.Sequential()
        for out_channels, kernel_size, stride in zip(channels, KERNEL_SIZES, STRIDES, strict=True):
            convolution = FoldedConv(in_channels, out_channels, kernel_size, stride, same_padding)
            self.convolutions.extend([convolution, nn.ReLU(inplace=True)])
            sizes = [(size + sum(convolution.compute_padding(size)) - kernel_size) // stride + 1 for size in sizes]
            if min(sizes) < 1:
                raise ValueError(f"images of shape {tuple(input_shape)} are too small for same_padding=False")
            in_channels = out_channels
        self.dense = nn.Sequential(nn.Linear(in_channels * sizes[0] * sizes[1], hidden_dim), nn.ReLU(inplace=True))

    def compute_feature_maps(self, images: Tensor) -> Tensor:
        """Return the last convolution's (batch, positions, filters) output for `images`."""
        channels_last_images = images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        return self.convolutions(channels_last_images).permute(0, 2, 3, 1).flatten(1, 2)

    def compute_representations(self, images: Tensor) -> Tensor:
        """Return the (batch, hidden_dim) representations of `images`."""
        return self.dense(self.compute_feature_maps(images).flatten(1))


class ConvPolicy(ConvEncoder):
    """An encoder with an action head and a projection, which both read its representation. Weights are Glorot-uniform.

    Args:
        input_shape: The (channels, height, width) of an image.
        num_actions: The number of discrete actions.
        channels: The number of filters of each convolution.
        hidden_dim: The size of the representation.
        same_padding: Pad as TensorFlow's "same" does. If False, do not pad.
        dropout: The dropout probability before the action head.
        embedding_dim: The size of the projection's output.
        embedding_relu: Whether a ReLU follows the projection.
        pooled: The projection reads each filter's maximum over the positions of the feature maps instead. That has no
            position information, so the translation-equivariant convolutions must minimize the auxiliary loss.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        num_actions: int,
        *,
        channels: Sequence[int] = (32, 64, 64),
        hidden_dim: int = 256,
        same_padding: bool = True,
        dropout: float = 0,
        embedding_dim: int = 64,
        embedding_relu: bool = True,
        pooled: bool = False,
    ) -> None:
        super().__init__(input_shape, channels, hidden_dim, same_padding)
        self.hidden_dim = hidden_dim
        self.dropout = dropout
        self.pooled = pooled
        self.action_head = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden_dim, num_actions))
        activation = nn.ReLU() if embedding_relu else nn.Identity()
        self.projection = nn.Sequential(nn.Linear(hidden_dim, embedding_dim), activation)
        self.apply(_initialize_glorot)
        if pooled:  # Initialized last, so that the other weights do not depend on `pooled`.
            self.projection[0] = nn.Linear(channels[-1], embedding_dim).apply(_initialize_glorot)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """Return the (batch, num_actions) logits of `images`."""
        return self.action_head(self.compute_representations(images))


def _initialize_glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
