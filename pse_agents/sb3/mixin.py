"""Adding the PSE loss and the uses of pairs to an SB3 algorithm, without a copy of its training loop."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor, nn

from pse_agents.data.episode_buffer import MAX_EPISODE_STEPS
from pse_agents.data.files import UnsupportedFormatError, decode_episodes
from pse_agents.data.trajectories import (
    Demonstrations,
    Episode,
    Indices,
    Pairs,
    Trajectories,
    index_arrays,
    map_observations,
)
from pse_agents.distractors import Matrix
from pse_agents.sb3.actors import Actor, find_actor
from pse_agents.sb3.auxiliary import PSELoss
from pse_agents.sb3.diagnostics import DiagnosticsCallback
from pse_agents.sb3.distractor_masks import VectorLayout, make_pair_shrinkage, make_search_shrinkage
from pse_agents.sb3.distractor_search import DistractorSearch, is_searchable
from pse_agents.sb3.filtered_extractor import PolicyFilter, is_filterable, make_filtered_policy_kwargs
from pse_agents.sb3.hooks import observe_results
from pse_agents.sb3.images import ImageAugmentation, ImageFormat, find_image_formats
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.observation_filter import fit_image_filter, warn_not_filtered
from pse_agents.sb3.options import PSEOptions
from pse_agents.sb3.pairs import PairBuffer, group_into_pairs
from pse_agents.sb3.recording import EpisodeRecorder, FinishedEpisode, RecordingCallback
from pse_agents.sb3.saving import AtomicSaveMixin, read_saved_attribute
from pse_agents.sb3.shrinkage import InputShrinkage
from pse_agents.sb3.stages import FrameStackStage, Stage, list_wrappers, make_base_class_stage
from pse_agents.sb3.trajectory_buffer import TrajectoryBuffer

STATE_FORMAT = 1
PROJECTION_KEY = "pse_projection"
OPTION_NAMES = {f"pse_{option.name}": option.name for option in fields(PSEOptions)}


class PSEMixin(AtomicSaveMixin):
    """Adds the PSE loss, shrinkage and the image filter to the SB3 algorithm that follows it in a class's bases.

    The loss reads the input of the action head through a projection. The projection and its optimizer are not part of
    the policy, and the image filter is part of its features extractor, so the stock class can load a saved model.
    """

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str | None,
        *args: Any,
        demonstrations: Demonstrations | str | Path | None = None,
        pairs: Pairs | str | Path | None = None,
        pse_shrinkage: float | None = None,
        pse_filter: bool = PSEOptions.filter,
        pse_coef: float | None = None,
        pse_metric: str = PSEOptions.metric,
        pse_loss: str | None = None,
        pse_augment: str | Callable[[Tensor], Tensor] = PSEOptions.augment,
        pse_pad: int | None = PSEOptions.pad,
        pse_batch_size: int = PSEOptions.batch_size,
        pse_every: int = PSEOptions.every,
        pse_rare_share: float = PSEOptions.rare_share,
        pse_gamma: float = PSEOptions.gamma,
        pse_beta: float | None = PSEOptions.beta,
        pse_temperature: float = PSEOptions.temperature,
        pse_embedding: int = PSEOptions.embedding,
        **kwargs: Any,
    ) -> None:
        """Create the agent. `demonstrations`, `pairs` and the `pse_` parameters are attributes that `load` can set.

        Args:
            policy: The policy class or its alias, as in SB3.
            env: The training environment or its id, as in SB3.
            *args: The further positional parameters of the SB3 algorithm.
            demonstrations: Episodes of a good policy: a list, a Minari dataset, or the path of a file from
                `save_demonstrations`. With None, the loss is on `pairs`, or else on the agent's best recent episodes.
            pairs: Pairs of episodes that replay the same actions from the same start in two training tasks, or the
                path of their file.
            pse_shrinkage: The fraction of the input weights of distractor coordinates that each gradient step removes.
                At 1 they stay zero, and 0 turns shrinkage off. None is 1, or 0 with `pse_coef=0` and no `pairs`.
            pse_filter: With `pairs`, whether to learn an image filter and make it part of the policy.
            pse_coef: The weight of the auxiliary loss. None is 1, but 0 if the loss would be on `pairs`, and while the
                agent shrinks distractors that it found itself. At 0 and with no `pairs`, training equals SB3's bit
                for bit.
            pse_metric: "psm", or "identity", a control in which a state is similar only to another view of itself.
            pse_loss: "multi-positive" on a batch from all trajectories, or the paper's "cme" on a pair of them.
                None is "cme" if the loss is on `pairs`, and "multi-positive" otherwise.
            pse_augment: The augmentation of the images in an auxiliary batch: "shift", "randconv", "none", or a
                function of (batch, channels, height, width) floats. "auto" is "shift" if there are images.
            pse_pad: The largest shift, in pixels. With None, a fifteenth of the image's shorter side.
            pse_batch_size: The number of states in an auxiliary batch.
            pse_every: Add the loss to one gradient step in this many, with that many times the weight, to save time.
            pse_rare_share: The minimum fraction of a batch that has the rarest discrete action.
            pse_gamma: The discount of the metric.
            pse_beta: The scale of the similarity exp(-distance / beta). With None, it adapts to each batch.
            pse_temperature: The softmax temperature of the loss.
            pse_embedding: The output dimension of the projection that the loss reads.
            **kwargs: The keyword parameters of the SB3 algorithm.

        Raises:
            TypeError: If a keyword is unknown, or the policy is recurrent.
            ValueError: If a value is outside its range, the demonstrations or pairs do not fit the environment, or
                the features extractor mixes distractors with other coordinates before its first linear layer.
        """
        _check_option_names(kwargs)
        self.demonstrations: Any = demonstrations
        self.pairs: Any = pairs
        self.pse_shrinkage = pse_shrinkage
        self.pse_filter = pse_filter
        self.pse_coef = pse_coef
        self.pse_metric = pse_metric
        self.pse_loss = pse_loss
        self.pse_augment = pse_augment
        self.pse_pad = pse_pad
        self.pse_batch_size = pse_batch_size
        self.pse_every = pse_every
        self.pse_rare_share = pse_rare_share
        self.pse_gamma = pse_gamma
        self.pse_beta = pse_beta
        self.pse_temperature = pse_temperature
        self.pse_embedding = pse_embedding
        self._pse_state: dict[str, Any] | None = None
        self._pse_steps = 0
        self._has_default_coef = pse_coef is None
        self._has_fitted_filter = False
        self._recorder: EpisodeRecorder | None = None
        self._diagnostics = DiagnosticsCallback()
        super().__init__(policy, env, *args, **kwargs)
        if pairs is not None and pse_filter and kwargs.get("_init_setup_model", True):
            self._add_image_filter()

    def get_actor(self) -> Actor:
        """Return the part of the policy that the loss trains. Override this for a policy of another structure."""
        return find_actor(self.policy)

    @property
    def optimizer_name(self) -> str:
        """The key of the actor's optimizer in `get_parameters()`."""
        return "actor.optimizer" if hasattr(self.policy, "actor") else "policy.optimizer"

    @property
    def pse_options(self) -> PSEOptions:
        """The current values of the `pse_` attributes, validated."""
        _check_option_names(vars(self))
        values = {field_name: getattr(self, name) for name, field_name in OPTION_NAMES.items()}
        if self.pse_shrinkage is None:
            values["shrinkage"] = 0.0 if self.pairs is None and self.pse_coef == 0 else PSEOptions.shrinkage
        return PSEOptions(**values)

    def train(self, *args: Any, **kwargs: Any) -> None:
        """Run the algorithm's own update, with the auxiliary loss and shrinkage added to its gradient steps."""
        options = self.pse_options
        self._update_search(options)
        shrinkage = self._get_shrinkage(options)
        # As with pairs, the loss would only align what shrinkage removes.
        has_found_distractors = self._is_self_collecting and shrinkage and shrinkage.distractor_count
        if has_found_distractors and self._has_default_coef and options.coef == PSEOptions.coef:
            options = replace(options, coef=0)
            self._diagnostics.is_enabled = False
        trajectories = self._loss_buffer.get_trajectories(options.gamma)
        optimizer = self.get_actor().optimizer
        metrics: dict[str, list[Any]] = defaultdict(list)

        # SB3 calls zero_grad, backward, clips, and steps. A gradient added after zero_grad is that of a summed loss.
        def add_gradient(_: None) -> None:
            self._pse_steps += 1
            if not options.coef or (self._pse_steps - 1) % options.every:
                return
            if trajectories is None:
                self._diagnostics.skipped_count += 1
                return
            loss, batch_metrics = self.auxiliary_loss(trajectories, options)
            self._projection_optimizer.zero_grad()
            (options.every * options.coef * loss).backward()
            self._projection_optimizer.param_groups[0]["lr"] = optimizer.param_groups[0]["lr"]
            self._projection_optimizer.step()
            self._pse_updates += 1
            self._diagnostics.update_count += 1
            for name, value in {"loss": loss.detach(), **batch_metrics}.items():
                metrics[name].append(value)

        buffer = getattr(self, "rollout_buffer", None) or getattr(self, "replay_buffer", None)
        with ExitStack() as hooks:
            hooks.enter_context(observe_results(optimizer, "zero_grad", add_gradient))
            hooks.enter_context(self._policy_filter.bypass(self._policy_filter.prepare_buffer(buffer)))
            if shrinkage:
                hooks.enter_context(shrinkage.shrink_after_steps(options.shrinkage))
            super().train(*args, **kwargs)  # type: ignore[misc]

        for name, values in metrics.items():
            self.logger.record(f"pse/{name}", sum(map(float, values)) / len(values))
        self.logger.record("pse/distractors", shrinkage.distractor_count if shrinkage else 0)
        self.logger.record("pse/updates", self._pse_updates)
        self.logger.record("pse/episodes", len(trajectories.states) if trajectories else 0)
        self.logger.record("pse/states", len(trajectories.actions) if trajectories else 0)
        if entries := self._buffer.self_collected.get_good_entries():
            self.logger.record("pse/episode_return", fmean([entry.rank[0] for entry in entries]))

    def auxiliary_loss(self, trajectories: Trajectories, options: PSEOptions) -> tuple[Tensor, dict[str, float]]:
        """Compute the loss on a new batch of stored states. Override this to try another loss.

        Args:
            trajectories: The stored episodes.
            options: The current `pse_` values.

        Returns:
            The loss before `pse_coef`, and values to log under `pse/`.
        """
        pse_loss = PSELoss(trajectories, options, self._pse_rng, is_paired=self._loss_buffer is self._pair_buffer)
        batch = pse_loss.sample_batch()
        loss = pse_loss.compute_loss(batch, self.projection(self.encode_states(trajectories, batch.states)))
        self._diagnostics.record_loss(batch, loss)
        return loss, {"beta": batch.embedding_loss.beta, "nearest_similarity": batch.nearest_similarity}

    def encode_states(self, trajectories: Trajectories, states: Indices) -> Tensor:
        """Run the actor on stored states, which are preprocessed as rollouts are and then augmented.

        Args:
            trajectories: The stored episodes.
            states: The indices of the states.

        Returns:
            The input of the action head, of shape (len(states), features).
        """
        self._seed_generator()
        observations = self._pipeline(trajectories.observations, trajectories.elapsed, states)
        tensors = obs_as_tensor(self._policy_filter.filter_arrays(observations), self.device)
        with self._policy_filter.bypass():
            return self._compute_head_input(self._augment(tensors))

    def get_parameters(self) -> dict[str, dict]:
        """Return SB3's state dictionaries, with the projection and its optimizer.

        They are an extra entry in the state of the actor's optimizer, where stock SB3's `set_parameters` ignores them.
        """
        parameters = super().get_parameters()
        parameters[self.optimizer_name][PROJECTION_KEY] = self._get_projection_state()
        return parameters

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        """Load parameters as SB3 does, and the projection if they come from a PSE agent.

        Args:
            load_path_or_dict: A saved model, or a result of `get_parameters`.
            exact_match: Whether every module and parameter of the policy must be present.
            device: The device to load the file to.
        """
        super().set_parameters(load_path_or_dict, exact_match, device)
        if isinstance(load_path_or_dict, dict):
            if state := load_path_or_dict.get(self.optimizer_name, {}).get(PROJECTION_KEY):
                self._set_projection_state(deepcopy(state))  # An optimizer keeps the tensors that it is given.
        elif saved_state := read_saved_attribute(load_path_or_dict, "_pse_state"):
            self._load_projection(saved_state)

    def save(
        self,
        path: str | Path | io.BufferedIOBase,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Save the model in SB3's format, with the episodes and the projection as plain data.

        Args:
            path: A path or a binary file object. An existing file is replaced only by a complete one.
            exclude: The names of attributes to omit, in addition to the default ones.
            include: The names of attributes to save although they are omitted by default.

        Raises:
            OSError: If the file cannot be written.
        """
        self._update_buffers()
        tensors = io.BytesIO()
        torch.save(self._get_projection_state(), tensors)
        self._pse_state = {
            "format": STATE_FORMAT,
            "source": self._buffer.get_state(),
            "pairs": self._pair_buffer and self._pair_buffer.get_state()["episodes"],
            "search": self._search.get_state(),
            "tensors": np.frombuffer(tensors.getvalue(), np.uint8),
            "rng": self._pse_rng.bit_generator.state,
            "updates": self._pse_updates,
        }
        self.demonstrations = self._pse_state["source"]["demonstrations"]
        pairs = self.pairs
        self.pairs = None if pairs is None else True
        try:
            super().save(path, exclude, include)
        finally:
            self._pse_state = None
            self.demonstrations = self._buffer.demonstrations
            self.pairs = pairs

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "projection",
            "_augment",
            "_buffer",
            "_diagnostics",
            "_pair_buffer",
            "_pipeline",
            "_policy_filter",
            "_projection_optimizer",
            "_pse_generator",
            "_pse_rng",
            "_recorder",
            "_search",
            "_shrinkage",
            "_vector_layout",
        ]

    @property
    def _is_self_collecting(self) -> bool:
        return self.demonstrations is None and self.pairs is None

    @property
    def _loss_buffer(self) -> TrajectoryBuffer:
        """The episodes of the auxiliary loss."""
        return self._pair_buffer if self._pair_buffer and self._buffer.demonstrations is None else self._buffer

    def _setup_model(self) -> None:
        has_loss_on_pairs = self.pairs is not None and self.demonstrations is None
        if self.pse_coef is None:
            self.pse_coef = 0.0 if has_loss_on_pairs else PSEOptions.coef
        if self.pse_loss is None:
            self.pse_loss = "cme" if has_loss_on_pairs else PSEOptions.loss
        options = self.pse_options
        saved_state = self._pse_state
        self._pse_state = None
        if saved_state and saved_state["format"] > STATE_FORMAT:
            raise UnsupportedFormatError(f"this model has PSE format {saved_state['format']}: upgrade pse to open it")
        # Saved episodes are restored unless `load` was given other demonstrations.
        if saved_state and self.demonstrations is saved_state["source"]["demonstrations"]:
            self._buffer = TrajectoryBuffer.from_state(saved_state["source"], self.action_space)
        else:
            self._buffer = TrajectoryBuffer(self.demonstrations, self.action_space)
        self.demonstrations = self._buffer.demonstrations
        if saved_state and self.pairs is True:
            self.pairs = group_into_pairs(decode_episodes(saved_state["pairs"].tobytes()))
        self._search = DistractorSearch(**(saved_state or {}).get("search", {}))
        self._setup_pairs()
        super()._setup_model()  # type: ignore[safe-super]
        self._policy_filter = PolicyFilter(self.policy)
        if self._policy_filter.image_filter and not options.filter:
            raise ValueError("pse_filter=False cannot remove the image filter that this policy was trained with")

        # The auxiliary loss has its own generators, so the stock algorithm's random numbers are unchanged.
        self._pse_rng = np.random.default_rng(self.seed)
        self._pse_generator = torch.Generator()
        self.projection = self._make_projection(options)
        optimizer_class: Any = self.policy.optimizer_class
        self._projection_optimizer = optimizer_class(
            self.projection.parameters(), lr=1.0, **self.policy.optimizer_kwargs
        )
        self._pse_updates = 0
        if saved_state:
            self._load_projection(saved_state)
            self._pse_rng.bit_generator.state = saved_state["rng"]
            self._pse_updates = saved_state["updates"]
        if self.env is not None:
            self._setup_preprocessing(self.env)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise ValueError("the model has no environment: pass one to load(), or call set_env()")
        self._update_buffers()
        self._setup_preprocessing(self.env)
        if shrinkage := self._get_shrinkage(self.pse_options):
            shrinkage.shrink_all(self.pse_options.shrinkage)
        if self.pairs and self.pse_filter and not self._has_fitted_filter:
            for key in self._find_differing_images(self.env):
                warn_not_filtered(key, "only the constructor adds one: give it the pairs, or set pse_filter=False")
        reset_results: list[Any] = []
        with observe_results(self.env, "reset", reset_results.append):
            total_timesteps, user_callback = super()._setup_learn(*args, **kwargs)

        is_first_call = self.num_timesteps == 0 and self._pse_updates == 0
        self._diagnostics = DiagnosticsCallback(expects_updates=is_first_call and bool(self.pse_options.coef))
        callbacks: list[BaseCallback] = []
        if self._recorder is None or self._recorder.env is not self.env:
            self._search.clear_window()
        if self._is_self_collecting:
            if reset_results or self._recorder is None or self._recorder.env is not self.env:
                self._recorder = EpisodeRecorder(self.env, self._add_episode, MAX_EPISODE_STEPS)
            if reset_results:
                self._recorder.record_observations(reset_results[0])
            callbacks.append(RecordingCallback(self._recorder))
        for callback in (*callbacks, self._diagnostics):
            callback.init_callback(self)
        callback_list = CallbackList([*callbacks, user_callback, self._diagnostics])
        callback_list.model = self  # init_callback would initialize user_callback a second time.
        return total_timesteps, callback_list

    def _store_transition(self, replay_buffer: ReplayBuffer, *args: Any, **kwargs: Any) -> None:
        with self._policy_filter.filter_transitions(replay_buffer):
            super()._store_transition(replay_buffer, *args, **kwargs)  # type: ignore[misc]

    def _update_buffers(self) -> None:
        """Replace the buffers if the user has assigned `demonstrations` or `pairs`."""
        if self.demonstrations is not self._buffer.demonstrations:
            self._buffer = TrajectoryBuffer(self.demonstrations, self.action_space)
            self._recorder = None
            self.demonstrations = self._buffer.demonstrations
        if self.pairs is not (self._pair_buffer and self._pair_buffer.pairs):
            self._setup_pairs()
            self._recorder = None

    def _setup_pairs(self) -> None:
        self._pair_buffer = None if self.pairs is None else PairBuffer(self.pairs, self.action_space)
        self.pairs = self._pair_buffer and self._pair_buffer.pairs
        self._shrinkage: InputShrinkage | None = None

    def _setup_preprocessing(self, env: VecEnv) -> None:
        self._pipeline = self._loss_buffer.make_pipeline(env)
        self._augment = ImageAugmentation(
            self.pse_options,
            self.observation_space,
            _list_base_stages(env),
            self.policy.normalize_images,
            self._pse_generator,
        )
        stack_stages = [stage for stage in _list_base_stages(env) if isinstance(stage, FrameStackStage)]
        self._padded_step_count = sum(stage.frame_stack - 1 for stage in stack_stages)
        self._vector_layout = VectorLayout(self.observation_space, self._find_image_formats(env))
        self._get_shrinkage(self.pse_options)  # An unsupported features extractor raises here, and not in an update.

    def _add_episode(self, finished: FinishedEpisode) -> None:
        self._buffer.add_episode(finished)
        is_supported = not self._vector_layout.has_images and is_searchable(self.observation_space, self.action_space)
        if is_supported and self.pse_options.shrinkage:
            self._search.add_episode(finished)

    def _update_search(self, options: PSEOptions) -> None:
        """Start or stop shrinking as the search decides. At the start, every task gets the policy of the best one."""
        if episodes := self._search.examine_window(self._convert_to_vectors, self.action_space):
            self._shrinkage = None
            if shrinkage := self._get_shrinkage(options):
                trajectories = Trajectories(episodes, options.gamma)
                states = np.flatnonzero(trajectories.elapsed >= self._padded_step_count)
                observations = self._pipeline(trajectories.observations, trajectories.elapsed, states)
                shrinkage.fold_columns(observations, options.shrinkage)

    def _convert_to_vectors(self, episode: Episode) -> Matrix:
        """Return the observations of a self-collected `episode` as vectors, without the stacks that have padding."""
        vectors = self._vector_layout.join_vectors(self._pipeline.convert_episode(episode))
        return vectors[-max(1, len(episode["actions"]) - self._padded_step_count) :]

    def _get_shrinkage(self, options: PSEOptions) -> InputShrinkage | None:
        """Return the shrinkage, which is set up on first use, or None if it is off."""
        if self.env is None or not options.shrinkage:
            return None
        if self._shrinkage is None and self._pair_buffer:
            observations = self._pair_buffer.iterate_observations(self.env)
            self._shrinkage = make_pair_shrinkage(self.policy, self._vector_layout, observations)
        elif self._shrinkage is None and self._search.mask is not None:
            self._shrinkage = make_search_shrinkage(self.policy, self._vector_layout, self._search.mask)
        return self._shrinkage

    def _add_image_filter(self) -> None:
        """Learn the image filter from the pairs. If there is one, build the policy again with it."""
        if self.env is None:
            raise ValueError("pairs need an environment: env must not be None")
        self._has_fitted_filter = True
        formats = self._find_differing_images(self.env)
        for key in [key for key in formats if not is_filterable(self.observation_space, key)]:
            del formats[key]
            warn_not_filtered(key, "they are not uint8: leave images unscaled, and out of VecNormalize's norm_obs_keys")
        if not (formats and self._pair_buffer):
            return
        image_filter = fit_image_filter(self._pair_buffer.iterate_observations(self.env), formats, self.seed or 0)
        if image_filter.shapes:
            self.policy_kwargs = self.policy_kwargs | make_filtered_policy_kwargs(self.policy, image_filter)
            self._setup_model()
            if self._policy_filter.image_filter is None:
                raise ValueError(
                    f"{type(self.policy).__name__} ignores features_extractor_class, which holds the image filter: "
                    "pass pse_filter=False, and wrap the environment in ImageFilterWrapper"
                )

    def _find_differing_images(self, env: VecEnv) -> dict[str | None, ImageFormat]:
        formats = self._find_image_formats(env)
        keys = self._pair_buffer.find_differing_keys(env) if formats and self._pair_buffer else ()
        return {key: image_format for key, image_format in formats.items() if key in keys}

    def _find_image_formats(self, env: VecEnv) -> dict[str | None, ImageFormat]:
        subspaces = index_arrays(get_subspaces(self.observation_space))
        return find_image_formats(subspaces, _list_base_stages(env), self.policy.normalize_images)

    def _make_projection(self, options: PSEOptions) -> nn.Linear:
        subspaces = get_subspaces(self.observation_space)
        zeros = map_observations(lambda space: np.zeros((2, *space.shape), space.dtype), subspaces)
        was_training = self.policy.training
        self.policy.set_training_mode(False)
        with torch.enable_grad():
            head_input = self._compute_head_input(obs_as_tensor(zeros, self.device))
        self.policy.set_training_mode(was_training)
        if options.coef and not head_input.requires_grad:
            raise ValueError("the policy has no hidden layer for the PSE loss to train: give its net_arch one")
        projection = nn.utils.skip_init(nn.Linear, head_input.shape[1], options.embedding)
        self._seed_generator()
        nn.init.xavier_uniform_(projection.weight, generator=self._pse_generator)
        nn.init.zeros_(projection.bias)
        return projection.to(self.device)

    def _seed_generator(self) -> None:
        """Seed the PyTorch generator from the NumPy one, so that only the latter has to be saved."""
        self._pse_generator.manual_seed(int(self._pse_rng.integers(2**63)))

    def _compute_head_input(self, observations: Any) -> Tensor:
        actor = self.get_actor()
        inputs: list[Tensor] = []
        with actor.head.register_forward_pre_hook(lambda _, args: inputs.append(args[0])):
            actor.forward(observations)
        return inputs[0].flatten(1)

    def _get_projection_state(self) -> dict[str, Any]:
        return {"projection": self.projection.state_dict(), "optimizer": self._projection_optimizer.state_dict()}

    def _set_projection_state(self, state: Mapping[str, Any]) -> None:
        self.projection.load_state_dict(state["projection"])
        self._projection_optimizer.load_state_dict(state["optimizer"])

    def _load_projection(self, saved_state: Mapping[str, Any]) -> None:
        content = io.BytesIO(saved_state["tensors"].tobytes())
        self._set_projection_state(torch.load(content, map_location=self.device, weights_only=True))


def _list_base_stages(env: VecEnv) -> list[Stage]:
    return [make_base_class_stage(wrapper) for wrapper in list_wrappers(env)]


def _check_option_names(names: Iterable[str]) -> None:
    for name in names:
        if name.startswith("pse_") and name not in OPTION_NAMES:
            raise TypeError(f"unknown argument {name}: choose from {', '.join(OPTION_NAMES)}")
