"""The student network, which locates keypoints in each frame and acts on their motion.

A thin pole must be located to a fraction of a pixel. A spatial softmax (Levine et al. 2016) learns that in a small
fraction of the steps that DrQ's encoder needs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.dmc.config import FRAME_STACK
from benchmarks.dmc.hyperparameters import Student
from pse_agents.drq.networks import (
    compute_keypoint_features,
    initialize_orthogonal,
    make_keypoint_coordinates,
    make_projection,
)
from pse_agents.precision import autocast_to

INVERSE_TEMPERATURE = 2
EMBEDDING_DIM = 64
OVERLAY_SIZE_RANGE = (3, 17)


class KeypointStudent(nn.Module):
    """Spatial-softmax keypoints and two hidden layers, with heads for the action, the state and the embedding.

    Args:
        hyperparameters: The layer sizes.
        image_size: The height and width of a frame.
        action_dim: The size of an action.
        state_dim: The size of a state.
        dtype: The precision of the convolutions.
    """

    def __init__(
        self, hyperparameters: Student, image_size: int, action_dim: int, state_dim: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        filters = hyperparameters.student_filters
        hidden_dim = hyperparameters.student_hidden
        self.dtype = dtype
        self.convolutions = nn.Sequential(
            nn.Conv2d(3, filters, 4, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(filters, filters, 3),
            nn.ReLU(inplace=True),
            nn.Conv2d(filters, hyperparameters.keypoints, 3),
        )
        self.convolutions.apply(initialize_orthogonal).to(memory_format=torch.channels_last)
        self.coordinates = nn.Buffer(make_keypoint_coordinates([image_size // 2 - 5] * 2))
        self.hidden_layers = nn.Sequential(
            nn.Linear(2 * hyperparameters.keypoints * FRAME_STACK, hidden_dim),
            nn.ReLU(),
            nn.Linear(hidden_dim, hidden_dim),
            nn.ReLU(),
        )
        self.action_head = nn.Linear(hidden_dim, action_dim)
        self.state_head = nn.Linear(hidden_dim, state_dim)
        self.projection = make_projection(hidden_dim, EMBEDDING_DIM)

    def compute_representations(self, stacks: Tensor, overlay_strength: float = 0) -> Tensor:
        """Return the last hidden layer.

        Args:
            stacks: uint8 frames of shape (batch, frames, height, width, colors).
            overlay_strength: The largest standard deviation of the smooth color noise that is added to each frame.
        """
        images = stacks.flatten(0, 1).permute(0, 3, 1, 2).to(self.coordinates.device, self.dtype).mul_(1 / 64).sub_(2)
        with autocast_to(self.dtype, images.device):
            heatmaps = self.convolutions(_add_overlay(images, overlay_strength) if overlay_strength else images)
        features = compute_keypoint_features(heatmaps, self.coordinates, INVERSE_TEMPERATURE, FRAME_STACK)
        return self.hidden_layers(features)


def _add_overlay(images: Tensor, strength: float) -> Tensor:
    """Add upsampled Gaussian noise to each image, with a standard deviation from 0 to `strength`."""
    size = int(torch.randint(*OVERLAY_SIZE_RANGE, ()))
    noise = torch.randn(len(images), size, size, 3) * torch.rand(len(images), 1, 1, 1) * strength
    return images + F.interpolate(noise.to(images).permute(0, 3, 1, 2), images.shape[2:], mode="bilinear")
