"""The base class of the native vector environments: seeding, task sampling, time limits and autoreset."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from pse_envs.core import TaskSampler
from pse_envs.rendering import RENDER_FPS
from pse_envs.validation import check_count, parse_choice

Array = NDArray[Any]


class Simulator(Protocol):
    """One configuration of an environment family. It holds no episode state, so environments can share it."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    splits: dict[str, Any]
    split: str
    task_sampler: TaskSampler[Any]


class TaskVectorEnv[SimulatorT: Simulator](VectorEnv[Array, Array, Array], ABC):
    """Steps all sub-environments together, with the results of a `SyncVectorEnv`.

    Args:
        simulator: The configuration of every sub-environment.
        num_envs: The number of sub-environments.
        max_episode_steps: The time limit. None and, as in `gym.make`, -1 disable it.
        render_mode: None or "rgb_array".
        autoreset_mode: An `AutoresetMode`, or its name or value.

    Raises:
        ValueError: If an argument is invalid.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        simulator: SimulatorT,
        num_envs: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        check_count(num_envs, "num_envs")
        if max_episode_steps not in (None, -1):
            check_count(max_episode_steps, "max_episode_steps")
        if render_mode is not None:
            self.render_mode = parse_choice(self.metadata["render_modes"], render_mode, "vector render_mode")
        self.autoreset_mode = _parse_autoreset_mode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = num_envs
        self.max_episode_steps = None if max_episode_steps == -1 else max_episode_steps
        self.splits = simulator.splits
        self.split = simulator.split
        self.tasks = simulator.task_sampler.tasks
        self.single_observation_space = simulator.observation_space
        self.single_action_space = simulator.action_space
        # batch_space initializes the generator of its argument, which other environments of the simulator share.
        self.observation_space = batch_space(copy(simulator.observation_space), num_envs)
        self.action_space = batch_space(copy(simulator.action_space), num_envs)

        self._simulator = simulator
        self._rngs: dict[int, np.random.Generator] = {}
        self._step_counts = np.zeros(num_envs, np.intp)
        self._needs_reset = np.zeros(num_envs, bool)

    @abstractmethod
    def _start_task(self, env_index: int, task: Any) -> None:
        """Put one sub-environment in an initial state of `task`."""

    @abstractmethod
    def _apply_actions(self, actions: Array) -> Array:
        """Step the sub-environments, and return the rewards.

        Those in `_needs_reset` are reset afterwards, so they may be left out.
        """

    @abstractmethod
    def _observe_states(self) -> tuple[Array, Array, dict[str, Array]]:
        """Return new arrays: the observations, the termination flags, and the `info` fields of the current states."""

    def _seed_env(self, env_index: int, seed: int) -> None:
        """Seed any generator of one sub-environment other than its item of `_rngs`."""

    def _sample_task(self, rng: np.random.Generator, options: Mapping[str, Any] | None = None) -> Any:
        """Return the argument of `_start_task` for a reset with `options`."""
        return self._simulator.task_sampler(rng, options)

    def _find_truncations(self) -> Array:
        """Return whether each episode has reached a time limit."""
        return self._step_counts >= (self.max_episode_steps or np.inf)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: One seed for each sub-environment, or an integer that gives sub-environment i `seed + i`.
            options: "task" is one task for all sub-environments, or a list with one for each. "reset_mask" selects the
                sub-environments to reset.

        Returns:
            The observations and the infos.

        Raises:
            ValueError: If `seed` or `options` is invalid.
            gymnasium.error.ResetNeeded: If the first reset leaves out a sub-environment.
        """
        options = dict(options or {})
        mask = np.array(options.pop("reset_mask", [True] * self.num_envs), bool)
        self._check_length(mask, "reset_mask")
        if not (self._rngs or mask.all()):
            raise gym.error.ResetNeeded("the first reset() must reset every sub-environment: omit reset_mask")
        requested_tasks: Any = options.get("task")
        if not self._is_task_list(requested_tasks):
            requested_tasks = [requested_tasks] * self.num_envs
        self._check_length(requested_tasks, "task")
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        self._check_length(seed, "seed")

        # No state changes until the options of every sub-environment are validated.
        indices = np.flatnonzero(mask).tolist()
        reseeded_indices = [index for index in indices if seed[index] is not None or not self._rngs]
        rngs = self._rngs | {index: seeding.np_random(seed[index])[0] for index in reseeded_indices}
        tasks = [self._sample_task(rngs[index], options | {"task": requested_tasks[index]}) for index in indices]
        self._rngs = rngs
        for index, task in zip(indices, tasks, strict=True):
            if (env_seed := seed[index]) is not None:
                self._seed_env(index, env_seed)
            self._start_task(index, task)
        self._step_counts[mask] = 0
        self._needs_reset[mask] = False

        observations, _, fields = self._observe_states()
        return observations, _make_masked_infos(fields, mask)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Apply `actions`, one for each sub-environment.

        Returns:
            The observations, rewards, termination flags, truncation flags and infos.

        Raises:
            ValueError: If an action is invalid.
            gymnasium.error.ResetNeeded: Before the first reset, or after an episode's end if autoreset is disabled.
        """
        if not self._rngs:
            raise gym.error.ResetNeeded("call reset() before step()")
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise ValueError(
                f"expected one action for each sub-environment, shape {self.action_space.shape}, "
                f"not shape {actions.shape}"
            )
        reset_indices = self._needs_reset.nonzero()[0].tolist()
        if reset_indices and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(
                f"autoreset is disabled and the episodes of sub-environments {reset_indices} have ended: "
                "call reset(options={'reset_mask': ...})"
            )
        rewards = self._apply_actions(actions)
        self._step_counts += 1
        for index in reset_indices:
            self._autoreset(index)
            rewards[index] = 0
        observations, terminated, fields = self._observe_states()
        truncated = self._find_truncations()
        done = terminated | truncated

        infos: dict[str, Any] = {}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            self._needs_reset = done
        elif done.any():
            final_observations = np.full(self.num_envs, None, object)
            for index in done.nonzero()[0].tolist():
                final_observations[index] = observations[index].copy()
                self._autoreset(index)
            final_infos = _make_masked_infos(fields, done)
            infos = _make_infos({"final_obs": final_observations, "final_info": final_infos}, done)
            observations, _, fields = self._observe_states()
        infos |= _make_infos(fields, np.ones(self.num_envs, bool))
        return observations, rewards, terminated, truncated, infos

    def _autoreset(self, env_index: int) -> None:
        self._step_counts[env_index] = 0
        self._start_task(env_index, self._sample_task(self._rngs[env_index]))

    def _is_task_list(self, value: Any) -> bool:
        if not isinstance(value, tuple | list | range | np.ndarray) or _is_scalar(value):
            return False
        return _is_scalar(self.tasks[0]) or not any(map(_is_scalar, value))

    def _check_length(self, values: Any, name: str) -> None:
        if len(values) != self.num_envs:
            raise ValueError(f"{name} has {len(values)} items for {self.num_envs} sub-environments: give one for each")


def _parse_autoreset_mode(value: AutoresetMode | str) -> AutoresetMode:
    if isinstance(value, AutoresetMode):
        return value
    valid_values = [mode.value for mode in AutoresetMode]
    return AutoresetMode(parse_choice(valid_values, str(value).replace("_", ""), "autoreset_mode"))


def _is_scalar(value: Any) -> bool:
    return value.ndim == 0 if isinstance(value, np.ndarray) else np.isscalar(value)


def _make_infos(fields: dict[str, Any], mask: Array) -> dict[str, Any]:
    return fields | {f"_{key}": mask.copy() for key in fields}


def _make_masked_infos(fields: dict[str, Array], mask: Array) -> dict[str, Array]:
    masked_fields = {key: values.copy() for key, values in fields.items()}
    for values in masked_fields.values():
        values[~mask] = None if values.dtype == object else 0
    return _make_infos(masked_fields, mask)
