"""DrQ's networks: convolutions that the actor and the critic share, and a head for each.

The attribute names of the submodules are keys of saved models.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pse_agents.precision import autocast_to

MIN_LOG_STD = -10
MAX_LOG_STD = 2
KEYPOINT_INVERSE_TEMPERATURE = 8
KEYPOINT_MOTION_GAIN = 2


class Convolutions(nn.Module):
    """3x3 convolutions with ReLU.

    Args:
        input_shape: The (channels, height, width) of an image.
        filters: The number of filters of each convolution.
        strides: The stride of each convolution.
        bfloat16: Compute in bfloat16. The weights and the output stay in float32.

    Raises:
        ValueError: If the images are too small for `strides`.
    """

    def __init__(self, input_shape: Sequence[int], filters: int, strides: Sequence[int], bfloat16: bool) -> None:
        super().__init__()
        in_channels, *sizes = input_shape
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.layers = nn.Sequential()
        for stride in strides:
            self.layers.extend([nn.Conv2d(in_channels, filters, 3, stride), nn.ReLU(inplace=True)])
            in_channels = filters
            sizes = [(size - 3) // stride + 1 for size in sizes]
            if min(sizes) < 1:
                raise ValueError(f"images of shape {tuple(input_shape)} are too small for the strides {tuple(strides)}")
        self.output_size = tuple(sizes)
        self.output_dim = in_channels * math.prod(sizes)
        self.apply(initialize_orthogonal).to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """Return the (batch, output_dim) features of `images`, which are uint8 or floats from 0 to 1."""
        return self.compute_feature_maps(images).permute(0, 2, 3, 1).flatten(1).float()

    def compute_feature_maps(self, images: Tensor) -> Tensor:
        """Return the output of the last layer for (batch, channels, height, width) `images`."""
        inputs = images.to(self.dtype, memory_format=torch.channels_last)
        with autocast_to(self.dtype, images.device):
            return self.layers(inputs if images.is_floating_point() else inputs.mul_(1 / 255))


class KeypointConvolutions(Convolutions):
    """Convolutions on each frame alone, whose last filters each locate a keypoint, as in `compute_keypoint_features`.

    Args:
        input_shape: The (channels, height, width) of a stack of frames.
        filters: The number of filters of each convolution, and of keypoints.
        strides: The stride of each convolution.
        bfloat16: Compute the convolutions in bfloat16.
        frame_channels: The number of channels of one frame.

    Raises:
        ValueError: If the images are too small for `strides`.
    """

    def __init__(
        self, input_shape: Sequence[int], filters: int, strides: Sequence[int], bfloat16: bool, frame_channels: int
    ) -> None:
        super().__init__((frame_channels, *input_shape[1:]), filters, strides, bfloat16)
        del self.layers[-1]
        self.frame_count = input_shape[0] // frame_channels
        self.output_dim = 2 * filters * self.frame_count
        self.coordinates = nn.Buffer(make_keypoint_coordinates(self.output_size))

    def forward(self, images: Tensor) -> Tensor:
        """Return the (batch, output_dim) features of `images`, which are uint8 or floats from 0 to 1."""
        frames = images.unflatten(1, (self.frame_count, -1)).permute(0, 1, 3, 4, 2).flatten(0, 1).permute(0, 3, 1, 2)
        heatmaps = self.compute_feature_maps(frames)
        return compute_keypoint_features(heatmaps, self.coordinates, KEYPOINT_INVERSE_TEMPERATURE, self.frame_count)


class Actor(nn.Module):
    """A Gaussian policy, squashed to the range from -1 to 1.

    Args:
        input_dim: The number of convolutional features.
        bottleneck_dim: The size of the normalized first layer.
        hidden_dim: The size of the two hidden layers.
        action_dim: The size of an action.
    """

    def __init__(self, input_dim: int, bottleneck_dim: int, hidden_dim: int, action_dim: int) -> None:
        super().__init__()
        self.represent = _make_actor_trunk(input_dim, bottleneck_dim, hidden_dim)
        self.head = nn.Linear(hidden_dim, 2 * action_dim)
        self.apply(initialize_orthogonal)

    def compute_mode(self, features: Tensor) -> Tensor:
        """Return the deterministic actions for the convolutional `features`."""
        return self.head(self.represent(features)).chunk(2, 1)[0].tanh()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return sampled actions for the convolutional `features`, and their (batch, 1) log probabilities."""
        mean, unbounded_log_std = self.head(self.represent(features)).chunk(2, 1)
        log_std = MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * (unbounded_log_std.tanh() + 1) / 2
        noise = torch.randn_like(mean)
        samples = mean + log_std.exp() * noise
        log_density = -noise.square() / 2 - log_std - math.log(math.tau) / 2
        log_tanh_derivative = 2 * (math.log(2) - samples - F.softplus(-2 * samples))
        return samples.tanh(), (log_density - log_tanh_derivative).sum(1, keepdim=True)


class DeterministicActor(nn.Module):
    """A deterministic policy, with Gaussian noise that is truncated to the range from -1 to 1.

    Args:
        input_dim: The number of convolutional features.
        bottleneck_dim: The size of the normalized first layer.
        hidden_dim: The size of the two hidden layers.
        action_dim: The size of an action.

    Attributes:
        noise_std: The standard deviation of the noise, which the algorithm schedules.
    """

    def __init__(self, input_dim: int, bottleneck_dim: int, hidden_dim: int, action_dim: int) -> None:
        super().__init__()
        self.represent = _make_actor_trunk(input_dim, bottleneck_dim, hidden_dim)
        self.head = nn.Linear(hidden_dim, action_dim)
        self.noise_std = nn.Buffer(torch.ones(()))
        self.apply(initialize_orthogonal)

    def compute_mode(self, features: Tensor) -> Tensor:
        """Return the actions without noise for the convolutional `features`."""
        return self.head(self.represent(features)).tanh()

    def forward(self, features: Tensor, noise_clip: float = math.inf) -> Tensor:
        """Return the actions for `features` plus noise of at most `noise_clip`. The gradient ignores the truncation."""
        mode = self.compute_mode(features)
        actions = mode + (self.noise_std * torch.randn_like(mode)).clamp(-noise_clip, noise_clip)
        return actions.detach().clamp(-1, 1) + (actions - actions.detach())


class Critic(nn.Module):
    """Two Q functions. The critic holds the convolutions, because its loss trains them and the actor's does not.

    Args:
        convolutions: The shared convolutions.
        bottleneck_dim: The size of the normalized first layer.
        hidden_dim: The size of the two hidden layers of each Q function.
        action_dim: The size of an action.
        shared_bottleneck: The Q functions share their first layer. If False, each has its own.
    """

    def __init__(
        self, convolutions: Convolutions, bottleneck_dim: int, hidden_dim: int, action_dim: int, shared_bottleneck: bool
    ) -> None:
        super().__init__()
        input_dim = convolutions.output_dim
        self.bottleneck = _make_bottleneck(input_dim, bottleneck_dim)
        self.second_bottleneck = None if shared_bottleneck else _make_bottleneck(input_dim, bottleneck_dim)
        self.heads = nn.ModuleList(make_scalar_head(bottleneck_dim + action_dim, hidden_dim) for _ in range(2))
        self.apply(initialize_orthogonal)
        self.convolutions = convolutions

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return the (batch, 2) values of `actions` for the convolutional `features`."""
        first_inputs = torch.cat([self.bottleneck(features), actions], 1)
        second_inputs = first_inputs
        if self.second_bottleneck is not None:
            second_inputs = torch.cat([self.second_bottleneck(features), actions], 1)
        return torch.cat([self.heads[0](first_inputs), self.heads[1](second_inputs)], 1)


def make_keypoint_coordinates(size: Sequence[int]) -> Tensor:
    """Return the (height * width, 2) coordinates, from -2 to 2, of the positions in a heatmap of `size`."""
    return torch.cartesian_prod(*(torch.linspace(-2, 2, length) for length in size))


def compute_keypoint_features(
    heatmaps: Tensor, coordinates: Tensor, inverse_temperature: float, frame_count: int
) -> Tensor:
    """Locate a keypoint in each heatmap by a spatial softmax (Levine et al. 2016).

    Args:
        heatmaps: The (batch * frame_count, keypoints, height, width) logits, with the frames of a stack adjacent.
        coordinates: The result of `make_keypoint_coordinates`.
        inverse_temperature: A factor on the logits.
        frame_count: The number of frames in a stack.

    Returns:
        For each stack, the keypoints of its newest frame, followed by their displacements between its frames.
    """
    logits = inverse_temperature * heatmaps.flatten(2).to(torch.float32, memory_format=torch.contiguous_format)
    keypoints = (logits.softmax(-1) @ coordinates).view(len(heatmaps) // frame_count, frame_count, -1)
    return torch.cat([keypoints[:, -1], KEYPOINT_MOTION_GAIN * keypoints.diff(dim=1).flatten(1)], 1)


def make_scalar_head(input_dim: int, hidden_dim: int) -> nn.Module:
    """Return two hidden layers of size `hidden_dim` and a linear output of size 1, for inputs of size `input_dim`."""
    return nn.Sequential(_make_hidden_layers(input_dim, hidden_dim), nn.Linear(hidden_dim, 1))


def make_projection(hidden_dim: int, embedding_dim: int) -> nn.Module:
    """Return the layer that maps a representation of size `hidden_dim` to an embedding of size `embedding_dim`."""
    return nn.Sequential(nn.Linear(hidden_dim, embedding_dim), nn.ReLU()).apply(initialize_orthogonal)


def initialize_orthogonal(layer: nn.Module) -> None:
    """Give `layer` orthogonal weights and zero biases if it is linear or convolutional."""
    if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
        nn.init.orthogonal_(layer.weight, math.sqrt(2) if isinstance(layer, nn.Conv2d) else 1)
        nn.init.zeros_(layer.bias)


def _make_actor_trunk(input_dim: int, bottleneck_dim: int, hidden_dim: int) -> nn.Module:
    return nn.Sequential(_make_bottleneck(input_dim, bottleneck_dim), _make_hidden_layers(bottleneck_dim, hidden_dim))


def _make_bottleneck(input_dim: int, output_dim: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_dim, output_dim), nn.LayerNorm(output_dim), nn.Tanh())


def _make_hidden_layers(input_dim: int, hidden_dim: int) -> nn.Module:
    return nn.Sequential(nn.Linear(input_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, hidden_dim), nn.ReLU())
