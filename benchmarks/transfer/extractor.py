"""The network of all agents on the pixel tasks. Saved models store this module path and this class name."""

from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor


class CenteredCNN(NatureCNN):
    """SB3's CNN on inputs from -2 to 2.

    A tint halves an image's contrast. On inputs from 0 to 1, PPO then often learns a policy that ignores the image.
    """

    def forward(self, observations: Tensor) -> Tensor:
        """Return the features of `observations`, which are from 0 to 1."""
        return super().forward(4 * observations - 2)
