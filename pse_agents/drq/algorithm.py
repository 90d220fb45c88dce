"""DrQ's update: soft actor-critic on two random shifts of every image, and then a step of the PSE loss."""

import inspect
import io
import math
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, ReplayBufferSamples, Schedule
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage, is_vecenv_wrapped, unwrap_vec_wrapper
from torch import Tensor

from pse_agents.atomic_files import open_atomically
from pse_agents.augmentations import random_shift
from pse_agents.data.trajectories import Pairs
from pse_agents.drq.pairs import PairBatch, PairLoss, check_pairs, make_alignment_loss
from pse_agents.drq.policy import DrQPolicy
from pse_agents.drq.replay import FrameReplay
from pse_agents.sb3.diagnostics import ChanceMonitor, PSEWarning
from pse_agents.sb3.observation_filter import ImageFilter
from pse_agents.sb3.saving import AtomicSaveMixin

OPTIMIZER_NAMES = ("critic_optimizer", "actor_optimizer", "pse_optimizer")
INTEGER_MINIMUMS = {
    "frame_stack": 1,
    "pad": 0,
    "policy_delay": 1,
    "pse_anchors": 1,
    "pse_interval": 1,
    "n_steps": 1,
    "view_count": 1,
}
INITIAL_ACTIONS = ("random", "greedy")


class DrQ(AtomicSaveMixin, OffPolicyAlgorithm):
    """DrQ, with the PSE loss if it is given `pairs`. The default hyperparameters are those of the PSE paper.

    Each `compute_*` method returns one loss or target, and each `update_*` method takes one gradient step. The other
    pixel agents are subclasses that replace some of the former.

    Args:
        policy: "CnnPolicy", or a subclass of `DrQPolicy`.
        env: Gives uint8 frames that are stacked along the channels, as `VecFrameStack` does.
        learning_rate: Adam's rate, or a function of the remaining fraction of training.
        buffer_size: The capacity of the replay buffer, in frames.
        learning_starts: The number of steps with `initial_actions` before the first update.
        batch_size: The number of transitions in an update.
        tau: The coefficient of the target network's Polyak average.
        gamma: The discount of the return.
        pairs: Pairs of episodes that show the same behavior, each with single frames as `observations`, and
            `actions`. They are read on demand, so they can be memory-mapped. They are not saved: pass them to `load`.
        image_filter: A result of `learn_image_filter` on pairs of single frames. It is saved as part of the policy.
        frame_stack: The number of frames in an observation. By default, a third of its channels if that is an
            integer, and otherwise 1.
        pad: The largest random shift, in pixels.
        view_count: The number of shifts of each image over which the critic's target and loss are taken (K and M).
        reward_coef: The weight of an auxiliary loss, in which the critic's features predict the reward.
        initial_actions: "random", or "greedy" for the deterministic actions of a pretrained policy.
        policy_delay: The number of critic updates for each update of the actor and the target network.
        pse_coef: A factor on the learning rate of the PSE loss.
        pse_anchors: The number of states of one episode that are contrasted with all states of its partner.
        pse_metric: "psm", or "time" for a control that aligns equal time steps.
        pse_gamma: The discount of the PSM.
        pse_beta: The scale of the similarity exp(-PSM / pse_beta).
        pse_temperature: The softmax temperature of the PSE loss.
        pse_shared_shift: Shift all images of a PSE batch by one offset. If False, each image has its own.
        pse_interval: The number of critic updates for each step of the PSE loss.
        train_freq: The number of steps between calls of `train`, or a tuple such as (1, "episode").
        gradient_steps: The number of updates in each call. At -1, it is one for each collected transition.
        n_steps: The number of rewards in the critic's target.
        action_noise: Noise to add to the actions during training.
        replay_buffer_class: The class of the replay buffer. By default, `FrameReplay`.
        replay_buffer_kwargs: Further arguments of that class.
        optimize_memory_usage: Store each observation once, which `FrameReplay` always does.
        policy_kwargs: Further arguments of `DrQPolicy`.
        stats_window_size: The number of episodes over which the logged return is averaged.
        tensorboard_log: The directory for TensorBoard logs.
        monitor_wrapper: Wrap an environment that is not vectorized in `Monitor`.
        verbose: 0 for no output, 1 for progress tables, 2 for debug messages.
        seed: Seeds the random number generators and `env`.
        device: The PyTorch device, or "auto".

    Raises:
        ValueError: If a value is out of range, or `env` or `pairs` has an unsupported format.
        TypeError: If `policy_kwargs` or `replay_buffer_kwargs` has an unknown key.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"CnnPolicy": DrQPolicy}
    policy: DrQPolicy
    observation_space: spaces.Box
    action_space: spaces.Box

    def __init__(
        self,
        policy: str | type[DrQPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        batch_size: int = 512,
        tau: float = 0.01,
        gamma: float = 0.99,
        *,
        pairs: Pairs | None = None,
        image_filter: ImageFilter | None = None,
        frame_stack: int | None = None,
        pad: int = 4,
        view_count: int = 2,
        reward_coef: float = 0.0,
        initial_actions: str = "random",
        policy_delay: int = 2,
        pse_coef: float = 1.0,
        pse_anchors: int = 128,
        pse_metric: str = "psm",
        pse_gamma: float = 0.99,
        pse_beta: float = 0.1,
        pse_temperature: float = 0.1,
        pse_shared_shift: bool = False,
        pse_interval: int = 1,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = -1,
        n_steps: int = 1,
        action_noise: ActionNoise | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        monitor_wrapper: bool = True,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        policy_kwargs = dict(policy_kwargs or {})
        if image_filter is not None:
            policy_kwargs["image_filter"] = image_filter
        if reward_coef:
            policy_kwargs["predicts_rewards"] = True
        super().__init__(
            policy,
            env,
            learning_rate,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            batch_size=batch_size,
            tau=tau,
            gamma=gamma,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            n_steps=n_steps,
            action_noise=action_noise,
            replay_buffer_class=replay_buffer_class,
            replay_buffer_kwargs=replay_buffer_kwargs,
            optimize_memory_usage=optimize_memory_usage,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            monitor_wrapper=monitor_wrapper,
            verbose=verbose,
            seed=seed,
            device=device,
            support_multi_env=True,
            sde_support=False,
            supported_action_spaces=(spaces.Box,),
        )
        self.pairs = pairs
        self.frame_stack = frame_stack
        self.pad = pad
        self.view_count = view_count
        self.reward_coef = reward_coef
        self.initial_actions = initial_actions
        self.policy_delay = policy_delay
        self.pse_coef = pse_coef
        self.pse_anchors = pse_anchors
        self.pse_metric = pse_metric
        self.pse_gamma = pse_gamma
        self.pse_beta = pse_beta
        self.pse_temperature = pse_temperature
        self.pse_shared_shift = pse_shared_shift
        self.pse_interval = pse_interval
        self.trained_with_pairs = False
        self._pair_loss: PairLoss | None = None
        self._pair_loss_key: tuple[Any, ...] = ()
        self._loss_totals: dict[str, tuple[Tensor | float, int]] = {}
        self._chance_monitor = ChanceMonitor()
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def load(
        cls,
        path: str | Path | io.BufferedIOBase,
        env: GymEnv | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a saved model.

        Args:
            path: The file from `save`.
            env: The environment for further training.
            device: The PyTorch device, or "auto".
            custom_objects: Replacements for stored attributes that cannot be unpickled.
            print_system_info: Print the versions that saved the model, and the current ones.
            force_reset: Reset `env` before further training.
            **kwargs: Constructor parameters to replace, such as `pairs`. The file's `image_filter` cannot be replaced.

        Raises:
            TypeError: If a key of `kwargs` is not such a parameter.
        """
        names = {name for base in cls.__mro__ if issubclass(base, DrQ) for name in inspect.signature(base).parameters}
        valid_names = sorted(names - {"policy", "image_filter", "monitor_wrapper", "_init_setup_model", "kwargs"})
        for name in kwargs:
            if name not in valid_names:
                raise TypeError(f"load() cannot set {name!r}: choose from {', '.join(valid_names)}")
        return super().load(path, env, device, custom_objects, print_system_info, force_reset, **kwargs)

    def save_replay_buffer(self, path: str | Path | io.BufferedIOBase) -> None:
        """Pickle the replay buffer, as SB3 does. An existing file is replaced only by a complete one.

        Args:
            path: A binary file object, or a path. A path with no suffix gets ".pkl".

        Raises:
            OSError: If the file cannot be written.
        """
        if isinstance(path, io.IOBase):
            super().save_replay_buffer(path)
            return
        path = Path(path if Path(path).suffix else f"{path}.pkl").resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomically(path) as file:
            super().save_replay_buffer(cast(io.BufferedIOBase, file))

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str = "run",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Collect transitions and train on them.

        It warns if a `pse_` option is set without `pairs`, or if it resets the step count and the PSE loss never runs.

        Args:
            total_timesteps: The number of transitions to collect.
            callback: Is called at each step.
            log_interval: The number of episodes between logs, or None for no logs.
            tb_log_name: The name of the run in TensorBoard.
            reset_num_timesteps: Restart the step count, and with it the `learning_starts` random steps.
            progress_bar: Show a progress bar.

        Returns:
            This model.

        Raises:
            ValueError: If an attribute is invalid, the model was saved with `pairs` and loaded without them, or the
                replay buffer holds the frames of another filter.
        """
        self._check_environment()
        self._check_hyperparameters()
        self._check_policy()
        if self.policy.actor_class is not cast(DrQPolicy, self.policy_aliases["CnnPolicy"]).actor_class:
            raise ValueError(
                f"{type(self).__name__} cannot train a {type(self.policy).__name__}: use the class that saved the model"
            )
        if self.trained_with_pairs and self.pse_coef and self.pairs is None:
            raise ValueError("this model uses PSE: give load() its pairs=, or pse_coef=0 to continue without them")
        if isinstance(self.replay_buffer, FrameReplay):
            self.replay_buffer.n_steps = self.n_steps
            self.replay_buffer.gamma = self.gamma
            self.replay_buffer.set_preprocessor(self.policy.preprocessor)
            self.replay_buffer.move_storage()
        if self.pairs and self.pse_coef:
            self._prepare_pair_loss(self.pairs)
        final_timestep = total_timesteps if reset_num_timesteps else self.num_timesteps + total_timesteps
        if self.pairs is None and self.pse_coef and self.learning_starts < final_timestep:
            self._warn_about_unused_options()
        initial_update_count = self._n_updates
        self._chance_monitor = ChanceMonitor()
        super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)  # type: ignore[arg-type]
        self._record_losses()
        if self.pairs and self.pse_coef and reset_num_timesteps and self._n_updates == initial_update_count:
            warnings.warn(
                f"the PSE loss never ran: learn() made no update in {self.num_timesteps} steps, "
                f"with learning_starts={self.learning_starts} and gradient_steps={self.gradient_steps}",
                PSEWarning,
                stacklevel=2,
            )
        self._chance_monitor.warn_if_at_chance()
        return self

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        """Run `gradient_steps` updates, each on `batch_size` transitions: by default, the model's `batch_size`."""
        assert self.replay_buffer is not None
        self._update_learning_rate([getattr(self.policy, name) for name in OPTIMIZER_NAMES])
        self.policy.pse_optimizer.param_groups[0]["lr"] *= self.pse_coef  # Adam would cancel a factor on the loss.
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size or self.batch_size, self._vec_normalize_env)
            self._accumulate_loss("critic", self.update_critic(batch))
            if self._n_updates % self.policy_delay == 0:
                self._accumulate_loss("actor", self.update_actor(batch.observations))
                self.policy.update_target(self.tau)
            if self.pairs and self.pse_coef and self._n_updates % self.pse_interval == 0:
                self._accumulate_loss("pse", self.update_pse(self.pairs))
            self._n_updates += 1

    def dump_logs(self) -> None:
        """Write the logs, with the mean losses since the previous ones. Only logging reads a loss from the device."""
        self._record_losses()
        super().dump_logs()

    def update_critic(self, batch: ReplayBufferSamples) -> Tensor:
        """Take a gradient step for the critic and the convolutions on `batch`. Return the detached loss."""
        targets = self.compute_targets(batch)
        features = self.encode_critic_views(batch.observations)
        loss = self.compute_critic_loss(features, batch.actions, targets)
        if self.reward_coef:
            loss = loss + self.reward_coef * self.compute_reward_loss(features, batch.actions, batch.rewards)
        return _step_optimizer(self.policy.critic_optimizer, loss)

    def update_actor(self, observations: Tensor) -> Tensor:
        """Take a gradient step for the actor and the temperature on `observations`. Return the detached loss."""
        with torch.no_grad():
            features = self.encode_actor_views(observations)
        return _step_optimizer(self.policy.actor_optimizer, self.compute_actor_loss(features))

    def update_pse(self, pairs: Pairs) -> Tensor:
        """Take a gradient step on the PSE loss of a random one of `pairs`. Return the detached loss."""
        pair_loss = self._pair_loss
        if pair_loss is None or pair_loss.pairs is not pairs:
            pair_loss = self._prepare_pair_loss(pairs)
        batch = pair_loss.sample_batch()
        loss = self.compute_pse_loss(pair_loss, batch)
        self._chance_monitor.record_loss(loss, pair_loss.embedding_loss, len(batch.observations), batch.distances)
        return _step_optimizer(self.policy.pse_optimizer, loss)

    def encode_critic_views(self, observations: Tensor) -> Tensor:
        """Return the features that the critic is trained on: those of all `observations` for one view after another."""
        return self.policy.critic.convolutions(self._shift_images(observations, self.view_count))

    def encode_actor_views(self, observations: Tensor) -> Tensor:
        """Return the features that the actor is trained on: those of one shift of `observations`."""
        return self.policy.critic.convolutions(self._shift_images(observations))

    @torch.no_grad()
    def compute_targets(self, batch: ReplayBufferSamples) -> Tensor:
        """Return y = r + gamma (1 - done) V(s'), with V averaged over `view_count` shifts of s'."""
        policy = self.policy
        next_images = self._shift_images(batch.next_observations, self.view_count)
        features = policy.critic.convolutions(next_images)
        target_features = policy.critic_target.convolutions(next_images) if policy.target_encoder else features
        next_values = self.compute_values(features, target_features).view(self.view_count, -1, 1).mean(0)
        discounts = self.gamma if batch.discounts is None else batch.discounts
        return batch.rewards + discounts * (1 - batch.dones) * next_values

    def compute_values(self, features: Tensor, target_features: Tensor) -> Tensor:
        """Return V = min Q_target(`target_features`, a) - temperature log pi(a | `features`), for a sampled a."""
        actions, log_probabilities = self.policy.actor(features)
        q_values = self.policy.critic_target(target_features, actions)
        return q_values.amin(1, keepdim=True) - self.policy.log_temperature.exp() * log_probabilities

    def compute_critic_loss(self, features: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Return the mean of (Q(`features`, `actions`) - `targets`)^2, summed over the views and both Q functions."""
        view_count = len(features) // len(actions)
        q_values = self.policy.critic(features, actions.repeat(view_count, 1)).view(view_count, len(actions), -1)
        return (q_values - targets).square().mean(1).sum()

    def compute_reward_loss(self, features: Tensor, actions: Tensor, rewards: Tensor) -> Tensor:
        """Return the mean of (R(`features`, `actions`) - `rewards`)^2, where R reads the critic's bottleneck."""
        assert self.policy.reward_head is not None
        view_count = len(features) // len(actions)
        inputs = torch.cat([self.policy.critic.bottleneck(features), actions.repeat(view_count, 1)], 1)
        return (self.policy.reward_head(inputs) - rewards.repeat(view_count, 1)).square().mean()

    def compute_actor_loss(self, features: Tensor) -> Tensor:
        """Return the mean of temperature log pi(a | `features`) - min Q(`features`, a), plus the temperature's loss."""
        actions, log_probabilities = self.policy.actor(features)
        return self._compute_soft_actor_loss(self.policy.critic(features, actions), log_probabilities)

    def compute_pse_loss(self, pair_loss: PairLoss, batch: PairBatch) -> Tensor:
        """Return `pair_loss` on the embeddings of the shifted observations of `batch`."""
        images = random_shift(batch.observations, self.pad, edge=True, per_sample=not self.pse_shared_shift)
        return pair_loss.compute_loss(batch, self.policy.compute_embeddings(images))

    @property
    def _frame_shape(self) -> tuple[int, int, int]:
        assert self.frame_stack
        channels, height, width = self.observation_space.shape
        return channels // self.frame_stack, height, width

    def _compute_soft_actor_loss(self, q_values: Tensor, log_probabilities: Tensor) -> Tensor:
        temperature = self.policy.log_temperature.exp()
        target_entropy = -math.prod(self.action_space.shape)
        actor_loss = temperature.detach() * log_probabilities - q_values.amin(1, keepdim=True)
        temperature_loss = -temperature * (log_probabilities.detach() + target_entropy)
        return (actor_loss + temperature_loss).mean()

    def _shift_images(self, pixels: Tensor, view_count: int = 1) -> Tensor:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return random_shift(torch.cat([pixels] * view_count) if view_count > 1 else pixels, self.pad, edge=True)

    def _prepare_pair_loss(self, pairs: Pairs) -> PairLoss:
        """Return the loss on `pairs`. Its tables are built again only if something that they depend on has changed."""
        assert self.frame_stack
        options = (self.pse_anchors, self.pse_metric, self.pse_gamma, self.pse_temperature, self.pse_beta)
        preprocessor = self.policy.preprocessor
        episode_ids = [id(episode) for pair in pairs for episode in pair]
        key = (id(pairs), episode_ids, options, preprocessor.compute_digest())
        if self._pair_loss is None or key != self._pair_loss_key:
            self._pair_loss = None  # The previous tables are freed first.
            shape = self.observation_space.shape
            self._pair_loss = PairLoss(pairs, *options, shape, self.frame_stack, preprocessor, self.device)
            self._pair_loss_key = key
        return self._pair_loss

    def _accumulate_loss(self, name: str, loss: Tensor) -> None:
        total, count = self._loss_totals.get(name, (0, 0))
        self._loss_totals[name] = (total + loss, count + 1)

    def _record_losses(self) -> None:
        if not self._loss_totals:
            return
        for name, (total, count) in self._loss_totals.items():
            self.logger.record(f"train/{name}_loss", float(total) / count)
        self._loss_totals.clear()
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._record_exploration()

    def _record_exploration(self) -> None:
        self.logger.record("train/temperature", self.policy.log_temperature.exp().item())

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        if self.initial_actions == "random" or self.num_timesteps >= learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        actions, _ = self.predict(np.asarray(self._last_obs), deterministic=True)
        return actions, self.policy.scale_action(actions)

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, DrQPolicy):
            raise ValueError(f"policy must be 'CnnPolicy' or a subclass of DrQPolicy, not {self.policy_class.__name__}")
        self._check_environment()
        if self.frame_stack is None:
            channels = self.observation_space.shape[0]
            self.frame_stack = self.replay_buffer_kwargs.get("frame_stack", 1 if channels % 3 else channels // 3)
        self.replay_buffer_class = self.replay_buffer_class or FrameReplay
        self._check_hyperparameters()
        if issubclass(self.replay_buffer_class, FrameReplay):
            buffer_kwargs: dict[str, Any] = self.replay_buffer_kwargs | {"frame_stack": self.frame_stack}
            self.replay_buffer = self.replay_buffer_class(
                self.buffer_size,
                self.observation_space,
                self.action_space,
                device=self.device,
                n_envs=self.n_envs,
                optimize_memory_usage=self.optimize_memory_usage,
                **buffer_kwargs,
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`n_steps=")  # SB3 assumes that only its own buffer implements n_steps.
            super()._setup_model()
        self._check_policy()

    def _check_environment(self) -> None:
        if not is_image_space(self.observation_space):
            raise ValueError(f"DrQ needs uint8 images, stacked by VecFrameStack, not {self.observation_space}")
        if self._vec_normalize_env and self._vec_normalize_env.norm_obs:
            raise ValueError("DrQ scales its own images: give VecNormalize norm_obs=False")
        is_channels_first = is_image_space_channels_first(self.observation_space)
        if self.env is not None and not is_vecenv_wrapped(self.env, VecTransposeImage):
            stack_wrapper: Any = unwrap_vec_wrapper(self.env, VecFrameStack)
            is_channels_first &= stack_wrapper is None or stack_wrapper.stacked_obs.channels_first
        if not is_channels_first:
            raise ValueError(
                f"SB3 did not transpose the channel-last observations of shape {self.observation_space.shape}: "
                "DrQ needs fewer stacked channels than rows and columns, and VecTransposeImage without skip=True"
            )

    def _check_hyperparameters(self) -> None:
        for name, minimum in INTEGER_MINIMUMS.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < minimum:
                raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
        self._check_not_negative("pse_coef", "reward_coef")
        if self.initial_actions not in INITIAL_ACTIONS:
            raise ValueError(
                f"unknown initial_actions {self.initial_actions!r}: choose from {', '.join(INITIAL_ACTIONS)}"
            )
        if not 0 <= self.pse_gamma <= 1:
            raise ValueError(f"pse_gamma must be from 0 to 1, not {self.pse_gamma!r}")
        make_alignment_loss(self.pse_metric, self.pse_temperature, self.pse_beta)
        assert self.frame_stack
        assert self.replay_buffer_class
        channels = self.observation_space.shape[0]
        if channels % self.frame_stack:
            raise ValueError(f"{channels} channels cannot hold frame_stack={self.frame_stack!r}")
        if self.replay_buffer_kwargs.get("frame_stack", self.frame_stack) != self.frame_stack:
            raise ValueError(
                f"replay_buffer_kwargs={self.replay_buffer_kwargs} contradicts frame_stack={self.frame_stack}"
            )
        buffer_class = self.replay_buffer_class if self.replay_buffer is None else type(self.replay_buffer)
        if self.n_steps > 1 and not issubclass(buffer_class, FrameReplay):
            raise ValueError(
                f"n_steps={self.n_steps} needs the default replay_buffer_class: "
                f"configure {buffer_class.__name__} through replay_buffer_kwargs"
            )
        if self.pairs is not None:
            check_pairs(self.pairs, self._frame_shape, self.action_space.shape)
            self.trained_with_pairs = True

    def _check_not_negative(self, *names: str) -> None:
        for name in names:
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must not be negative, not {getattr(self, name)!r}")

    def _check_policy(self) -> None:
        frame_channels = self._frame_shape[0]
        preprocessor = self.policy.preprocessor
        if self.policy.frame_channels not in (None, frame_channels):
            raise ValueError(f"frame_stack={self.frame_stack} needs policy_kwargs with frame_channels={frame_channels}")
        if preprocessor.frame_filter is not None and preprocessor.frame_filter.channel_count != frame_channels:
            raise ValueError(
                f"image_filter is one of frames with {preprocessor.frame_filter.channel_count} channels, not "
                f"{frame_channels}: learn it from pairs of single frames, and check frame_stack={self.frame_stack}"
            )
        if preprocessor.compute_digest() and not isinstance(self.replay_buffer, FrameReplay):
            raise ValueError("image_filter and repeat_first_frame need the default replay_buffer_class")
        if self.reward_coef and self.policy.reward_head is None:
            raise ValueError(f"reward_coef={self.reward_coef!r} needs a model that was constructed with a reward_coef")

    def _warn_about_unused_options(self) -> None:
        for name, parameter in inspect.signature(DrQ).parameters.items():
            if name.startswith("pse_") and getattr(self, name) != parameter.default:
                warnings.warn(f"{name}={getattr(self, name)!r} has no effect without pairs", stacklevel=3)

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "pairs",
            "_pair_loss",
            "_pair_loss_key",
            "_loss_totals",
            "_chance_monitor",
        ]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", *(f"policy.{name}" for name in OPTIMIZER_NAMES)], []


def _step_optimizer(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """Update only the parameters of `optimizer` with the gradient of `loss`, and return `loss` detached."""
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
    return loss.detach()
