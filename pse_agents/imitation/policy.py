"""The policy of a trained network, as a function of observation arrays."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pse_agents.augmentations import Augmentation
from pse_agents.networks import ConvPolicy
from pse_agents.precision import autocast_to


@dataclass(frozen=True)
class GreedyPolicy:
    """Maps (batch, height, width, channels) uint8 observations to the most probable actions.

    Args:
        network: Gives the action logits. It is evaluated without dropout.
        dtype: The precision of its arithmetic.
        augment: If given, the softmax is averaged over augmented views of the images.
        view_count: The number of those views.
    """

    network: ConvPolicy
    dtype: torch.dtype = torch.float32
    augment: Augmentation | None = None
    view_count: int = 1

    @torch.inference_mode()
    def __call__(self, observations: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Return an action for each of `observations`."""
        images = convert_to_images(observations, self.network, self.dtype)
        was_training = self.network.training
        self.network.eval()
        views = (self.augment(images) if self.augment else images for _ in range(self.view_count))
        with autocast_to(self.dtype, images.device):
            probabilities = torch.stack([self.network(view).float().softmax(1) for view in views]).mean(0)
        self.network.train(was_training)
        return probabilities.argmax(1).cpu().numpy()

    @torch.inference_mode()
    def compute_representations(self, observations: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the (batch, hidden_dim) representations of `observations`, in float32 and without augmentation."""
        return (
            self.network.compute_representations(convert_to_images(observations, self.network, torch.float32))
            .cpu()
            .numpy()
        )


def convert_to_images(observations: NDArray[np.uint8], network: ConvPolicy, dtype: torch.dtype) -> Tensor:
    """Convert (..., height, width, channels) `observations` to the input of `network`.

    Returns:
        (..., channels, height, width) values from 0 to 1, of `dtype` and on the device of `network`.
    """
    pixels = torch.as_tensor(observations, device=next(network.parameters()).device)
    return pixels.to(dtype, copy=True).div_(255).movedim(-1, -3)
