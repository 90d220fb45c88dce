"""DrQ's networks and their optimizers, as an SB3 policy."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import chain
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from pse_agents.drq.networks import (
    Actor,
    Convolutions,
    Critic,
    DeterministicActor,
    KeypointConvolutions,
    initialize_orthogonal,
    make_projection,
    make_scalar_head,
)
from pse_agents.drq.preprocessing import FramePreprocessor
from pse_agents.sb3.observation_filter import ImageFilter

ENCODERS = ("flatten", "keypoints")


class DrQPolicy(BasePolicy):
    """The policy of `DrQ`, with the paper's sizes by default. Saved models store this module path and these names.

    Args:
        observation_space: The space of channel-first uint8 images.
        action_space: The space of continuous actions.
        lr_schedule: The learning rate, as a function of the remaining fraction of training.
        filters: The number of filters of each 3x3 convolution.
        strides: The stride of each convolution.
        features: The size of the actor's and the critic's bottleneck.
        hidden: The size of their two hidden layers.
        embedding: The size of the projection that the PSE loss reads.
        initial_temperature: The initial entropy coefficient.
        bfloat16: Run the convolutions in bfloat16.
        encoder: "flatten" passes on the last feature maps. "keypoints" convolves each frame alone, and passes on the
            position and the motion of one keypoint for each filter.
        target_encoder: The target critic has its own convolutions. If False, it reads the features of the online ones.
        shared_bottleneck: The two Q functions share their first layer.
        repeat_first_frame: Replace the zeros that pad a stack at the start of an episode by the first frame.
        frame_channels: The number of channels of one frame, for "keypoints" and `repeat_first_frame`.
        image_filter: Filters every frame. `DrQ` sets it from its parameter of this name.
        predicts_rewards: Add the head of the reward loss. `DrQ` sets it from `reward_coef`.

    Raises:
        ValueError: If a value is out of range, or does not fit the images.
        TypeError: If `image_filter` is not a result of `learn_image_filter`.
    """

    actor_class: ClassVar[type[Actor | DeterministicActor]] = Actor

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        filters: int = 32,
        strides: Sequence[int] = (2, 1, 1, 1),
        features: int = 50,
        hidden: int = 1024,
        embedding: int = 256,
        initial_temperature: float = 0.1,
        bfloat16: bool = False,
        encoder: str = "flatten",
        target_encoder: bool = True,
        shared_bottleneck: bool = True,
        repeat_first_frame: bool = False,
        frame_channels: int = 3,
        image_filter: ImageFilter | None = None,
        predicts_rewards: bool = False,
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=True)
        if not initial_temperature > 0:
            raise ValueError(f"initial_temperature must be positive, not {initial_temperature!r}")
        if encoder not in ENCODERS:
            raise ValueError(f"unknown encoder {encoder!r}: choose from {', '.join(ENCODERS)}")
        shape = observation_space.shape
        self.frame_channels = frame_channels if encoder == "keypoints" or repeat_first_frame else None
        if self.frame_channels is not None and (frame_channels < 1 or shape[0] % frame_channels):
            raise ValueError(f"{shape[0]} channels cannot hold frames with frame_channels={frame_channels!r}")
        self.target_encoder = target_encoder
        self._network_kwargs = {
            "filters": filters,
            "strides": strides,
            "features": features,
            "hidden": hidden,
            "embedding": embedding,
            "bfloat16": bfloat16,
            "encoder": encoder,
            "target_encoder": target_encoder,
            "shared_bottleneck": shared_bottleneck,
            "repeat_first_frame": repeat_first_frame,
            "frame_channels": frame_channels,
            "image_filter": image_filter,
            "predicts_rewards": predicts_rewards,
        }
        action_dim = get_action_dim(action_space)
        self.preprocessor = FramePreprocessor(image_filter, repeat_first_frame, frame_channels)
        if encoder == "keypoints":
            convolutions: Convolutions = KeypointConvolutions(shape, filters, strides, bfloat16, frame_channels)
        else:
            convolutions = Convolutions(shape, filters, strides, bfloat16)
        self.actor = self.actor_class(convolutions.output_dim, features, hidden, action_dim)
        self.critic = Critic(convolutions, features, hidden, action_dim, shared_bottleneck)
        self.critic_target = deepcopy(self.critic).requires_grad_(False)
        if not target_encoder:
            del self.critic_target.convolutions
        self.projection = make_projection(hidden, embedding)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(initial_temperature)))
        self.reward_head = None
        if predicts_rewards:
            self.reward_head = make_scalar_head(features + action_dim, hidden).apply(initialize_orthogonal)

        def make_optimizer(*parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
            return torch.optim.Adam(chain(*parameters), lr_schedule(1), fused=True)

        self.critic_optimizer = make_optimizer(
            self.critic.parameters(), self.reward_head.parameters() if self.reward_head is not None else []
        )
        self.actor_optimizer = make_optimizer(self.actor.parameters(), [self.log_temperature])
        self.pse_optimizer = make_optimizer(
            convolutions.parameters(), self.actor.represent.parameters(), self.projection.parameters()
        )

    def compute_embeddings(self, pixels: Tensor) -> Tensor:
        """Return the projection of the actor's last hidden layer for (batch, channels, height, width) `pixels`."""
        return self.projection(self.actor.represent(self.critic.convolutions(pixels)))

    def update_target(self, tau: float) -> None:
        """Move each weight of the target critic the fraction `tau` of the way to that of the critic."""
        online = dict(self.critic.named_parameters())
        targets = dict(self.critic_target.named_parameters())
        polyak_update([online[name] for name in targets], targets.values(), tau)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "lr_schedule": self._dummy_schedule,
            **self._network_kwargs,
        }

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        features = self.critic.convolutions(self.preprocessor(observation.byte()))
        return self.actor.compute_mode(features) if deterministic else self._sample_actions(features)

    def _sample_actions(self, features: Tensor) -> Tensor:
        return self.actor(features)[0]


class DrQV2Policy(DrQPolicy):
    """The policy of `DrQV2`: a `DrQPolicy` with a deterministic actor."""

    actor_class = DeterministicActor
    actor: DeterministicActor

    def _sample_actions(self, features: Tensor) -> Tensor:
        return self.actor(features)
