"""A features extractor for small images that is fast on a CPU."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from pse_agents.networks import ConvEncoder
from pse_agents.precision import autocast_to


class ConvExtractor(BaseFeaturesExtractor):
    """`ConvEncoder` as an SB3 features extractor. Saved models store this module path and these parameter names.

    Args:
        observation_space: The space of channel-first images.
        channels: The number of filters of each convolution.
        hidden: The number of features.
        same_padding: Pad as TensorFlow's "same" does. If False, do not pad.
        bfloat16: Compute in bfloat16. The weights and the features stay in float32.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        channels: Sequence[int] = (16, 32, 32),
        hidden: int = 128,
        same_padding: bool = False,
        bfloat16: bool = False,
    ) -> None:
        super().__init__(observation_space, hidden)
        self.encoder = ConvEncoder(observation_space.shape, channels, hidden, same_padding)
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    def forward(self, observations: Tensor) -> Tensor:
        """Return the (batch, hidden) features of preprocessed `observations`."""
        with autocast_to(self._dtype, observations.device):
            return self.encoder.compute_representations(observations).float()
