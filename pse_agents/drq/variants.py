"""RAD, DrQ-v2, SVEA and SADA: each is `DrQ` with other defaults, and with at most a few of its losses replaced."""

import os
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from torch import Tensor

from pse_agents.augmentations import random_convolution, random_overlay, random_rotation, random_shift
from pse_agents.data.overlays import load_overlays
from pse_agents.drq.algorithm import DrQ
from pse_agents.drq.policy import DrQPolicy, DrQV2Policy

AUGMENTATIONS = ("overlay", "convolution", "mixed")
LARGE_SHIFT_FRACTION = 16 / 84


class RAD(DrQ):
    """RAD (Laskin et al. 2020): DrQ with one shift of each image.

    Args:
        policy: As in `DrQ`.
        env: As in `DrQ`.
        view_count: As in `DrQ`.
        **kwargs: The other parameters of `DrQ`, with its defaults.
    """

    def __init__(self, policy: str | type[DrQPolicy], env: GymEnv | str, *, view_count: int = 1, **kwargs: Any) -> None:
        super().__init__(policy, env, view_count=view_count, **kwargs)


class DrQV2(DrQ):
    """DrQ-v2 (Yarats et al. 2022): DDPG with twin critics and n-step returns, on DrQ's networks.

    It has no target encoder, and its actor is trained on the features of the critic's update.

    Args:
        policy: "CnnPolicy", or a subclass of `DrQV2Policy`.
        env: As in `DrQ`.
        learning_rate: As in `DrQ`.
        learning_starts: As in `DrQ`.
        batch_size: As in `DrQ`.
        view_count: As in `DrQ`.
        policy_delay: As in `DrQ`.
        train_freq: As in `DrQ`.
        gradient_steps: As in `DrQ`.
        n_steps: As in `DrQ`.
        initial_noise: The standard deviation of the action noise at the start.
        final_noise: That after `noise_steps` steps. It falls linearly.
        noise_steps: The number of environment steps over which the noise falls.
        noise_clip: The largest noise in the critic's target and in the actor's loss.
        policy_kwargs: As in `DrQ`, but `target_encoder` is False by default.
        **kwargs: The other parameters of `DrQ`, with its defaults.

    Raises:
        ValueError: As in `DrQ`, or if a parameter of the noise is negative.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"CnnPolicy": DrQV2Policy}
    policy: DrQV2Policy

    def __init__(
        self,
        policy: str | type[DrQV2Policy],
        env: GymEnv | str,
        *,
        learning_rate: float | Schedule = 1e-4,
        learning_starts: int = 2000,
        batch_size: int = 256,
        view_count: int = 1,
        policy_delay: int = 1,
        train_freq: int | tuple[int, str] = 2,
        gradient_steps: int = 1,
        n_steps: int = 3,
        initial_noise: float = 1.0,
        final_noise: float = 0.1,
        noise_steps: int = 100_000,
        noise_clip: float = 0.3,
        policy_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.initial_noise = initial_noise
        self.final_noise = final_noise
        self.noise_steps = noise_steps
        self.noise_clip = noise_clip
        self._last_encoding: tuple[Tensor, Tensor] | None = None
        super().__init__(
            policy,
            env,
            learning_rate=learning_rate,
            learning_starts=learning_starts,
            batch_size=batch_size,
            view_count=view_count,
            policy_delay=policy_delay,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            n_steps=n_steps,
            policy_kwargs={"target_encoder": False} | (policy_kwargs or {}),
            **kwargs,
        )

    def compute_values(self, features: Tensor, target_features: Tensor) -> Tensor:
        """Return V = min Q_target(`target_features`, pi(`features`) + clipped noise)."""
        actions = self.policy.actor(features, self.noise_clip)
        return self.policy.critic_target(target_features, actions).amin(1, keepdim=True)

    def compute_actor_loss(self, features: Tensor) -> Tensor:
        """Return the mean of -min Q(`features`, pi(`features`) + clipped noise)."""
        return -self.policy.critic(features, self.policy.actor(features, self.noise_clip)).amin(1).mean()

    def encode_critic_views(self, observations: Tensor) -> Tensor:
        """Return DrQ's features of `observations`, and keep those of the first view for the actor."""
        features = super().encode_critic_views(observations)
        self._last_encoding = (observations, features[: len(observations)].detach())
        return features

    def encode_actor_views(self, observations: Tensor) -> Tensor:
        """Return the features from the critic's last update if that was on `observations`, and otherwise new ones."""
        if self._last_encoding is not None and self._last_encoding[0] is observations:
            return self._last_encoding[1]
        return super().encode_actor_views(observations)

    def _setup_model(self) -> None:
        super()._setup_model()
        self._update_noise()

    def _on_step(self) -> None:
        self._update_noise()

    def _update_noise(self) -> None:
        fraction = min(1, self.num_timesteps / self.noise_steps) if self.noise_steps else 1
        self.policy.actor.noise_std.fill_(self.initial_noise + fraction * (self.final_noise - self.initial_noise))

    def _record_exploration(self) -> None:
        self.logger.record("train/noise_std", self.policy.actor.noise_std.item())

    def _check_hyperparameters(self) -> None:
        super()._check_hyperparameters()
        if not issubclass(self.policy_class, DrQV2Policy):
            raise ValueError(
                f"policy must be 'CnnPolicy' or a subclass of DrQV2Policy, not {self.policy_class.__name__}"
            )
        self._check_not_negative("initial_noise", "final_noise", "noise_steps", "noise_clip")

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_last_encoding"]


class SVEA(RAD):
    """SVEA (Hansen et al. 2021): RAD whose critic also fits a strongly augmented view to the same target.

    Args:
        policy: As in `DrQ`.
        env: As in `DrQ`.
        augmentation: "overlay" for `random_overlay`, "convolution" for `random_convolution`, or "mixed". That gives a
            sixth of each batch to each of: convolution, overlay, both, rotation, a large shift, both.
        overlays: A directory of images for `random_overlay`, which must not show anything that is held out for
            evaluation. By default, overlays are generated noise. A saved model has the path, and not the images.
        **kwargs: The other parameters of `DrQ`, with the defaults of `RAD`.

    Raises:
        ValueError: As in `DrQ`, or if `augmentation` is unknown or does not use the `overlays` that are given.
    """

    def __init__(
        self,
        policy: str | type[DrQPolicy],
        env: GymEnv | str,
        *,
        augmentation: str = "overlay",
        overlays: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self.augmentation = augmentation
        self.overlays = None if overlays is None else os.fspath(overlays)
        self._overlay_images: dict[str | None, Tensor | None] = {None: None}
        super().__init__(policy, env, **kwargs)

    def encode_critic_views(self, observations: Tensor) -> Tensor:
        """Return the features of the shifted `observations`, followed by those of their strong augmentations."""
        return self._encode_with_augmentations(self._shift_images(observations, self.view_count))

    def compute_critic_loss(self, features: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Return TD(s) / 2 + TD(strong(s)) / 2, where the `features` of both have the same `targets`."""
        return super().compute_critic_loss(features, actions, targets) / 2

    def augment_images(self, images: Tensor) -> Tensor:
        """Return the strong augmentations of `images`, which are stacks of frames as floats from 0 to 1."""
        if self.augmentation == "overlay":
            return self._add_overlays(images)
        if self.augmentation == "convolution":
            return self._convolve_colors(images)
        functions: list[Callable[[Tensor], Tensor]] = [
            self._convolve_colors,
            self._add_overlays,
            lambda part: self._add_overlays(self._convolve_colors(part)),
            random_rotation,
            _shift_far,
            lambda part: _shift_far(random_rotation(part)),
        ]
        # The rows of a batch are independent samples, so fixed parts are a random assignment with fixed shapes.
        parts = images.tensor_split(len(functions))
        return torch.cat([function(part) for function, part in zip(functions, parts, strict=True) if len(part)])

    def _encode_with_augmentations(self, pixels: Tensor) -> Tensor:
        images = pixels / 255
        augmented = self.augment_images(images).contiguous(memory_format=torch.channels_last)
        return self.policy.critic.convolutions(torch.cat([images, augmented]))

    def _add_overlays(self, images: Tensor) -> Tensor:
        assert self.frame_stack
        return random_overlay(images, self._load_overlay_images(), frames=self.frame_stack)

    def _convolve_colors(self, images: Tensor) -> Tensor:
        assert self.frame_stack
        return random_convolution(images, frames=self.frame_stack)

    def _load_overlay_images(self) -> Tensor | None:
        if self.overlays is not None and self.overlays not in self._overlay_images:
            self._overlay_images[self.overlays] = load_overlays(self.overlays, self._frame_shape).to(self.device)
        return self._overlay_images[self.overlays]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._load_overlay_images()  # An unreadable directory is an error before any step, but not in `load`.
        return super()._setup_learn(*args, **kwargs)

    def _check_hyperparameters(self) -> None:
        super()._check_hyperparameters()
        if self.augmentation not in AUGMENTATIONS:
            raise ValueError(f"unknown augmentation {self.augmentation!r}: choose from {', '.join(AUGMENTATIONS)}")
        if self.augmentation == "convolution" and self.overlays is not None:
            raise ValueError("overlays has no effect with augmentation='convolution': choose overlay or mixed")

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_overlay_images"]


class SADA(SVEA):
    """SADA (Almuzairee et al. 2024): SVEA whose actor also acts on the strongly augmented view.

    Args:
        policy: As in `DrQ`.
        env: As in `DrQ`.
        learning_rate: As in `DrQ`.
        batch_size: As in `DrQ`.
        augmentation: As in `SVEA`.
        **kwargs: The other parameters of `SVEA`, with its defaults.
    """

    def __init__(
        self,
        policy: str | type[DrQPolicy],
        env: GymEnv | str,
        *,
        learning_rate: float | Schedule = 5e-4,
        batch_size: int = 256,
        augmentation: str = "mixed",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            policy, env, learning_rate=learning_rate, batch_size=batch_size, augmentation=augmentation, **kwargs
        )

    def encode_actor_views(self, observations: Tensor) -> Tensor:
        """Return the features of one shift of `observations`, followed by those of its strong augmentation."""
        return self._encode_with_augmentations(self._shift_images(observations))

    def compute_actor_loss(self, features: Tensor) -> Tensor:
        """Return DrQ's loss for the actions on both halves of `features`, which Q values on the clean half."""
        actions, log_probabilities = self.policy.actor(features)
        clean_features = features.chunk(2)[0].repeat(2, 1)
        return self._compute_soft_actor_loss(self.policy.critic(clean_features, actions), log_probabilities)


def _shift_far(images: Tensor) -> Tensor:
    return random_shift(images, round(LARGE_SHIFT_FRACTION * min(images.shape[2:])))
