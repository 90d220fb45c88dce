"""Distracting DM Control as a native vector environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from pse_envs.dmc.env import DistractingEnv
from pse_envs.dmc.physics import load_skyless_control_env
from pse_envs.dmc.renderer import Renderer
from pse_envs.dmc.simulation import EpisodeStart, Simulation, sample_episode_start
from pse_envs.validation import check_integer, validate_action
from pse_envs.vector import Array, TaskVectorEnv

MAX_NUM_ENVS = 4096


class DistractingVectorEnv(TaskVectorEnv[DistractingEnv]):
    """Many episodes in one OpenGL context. The driver rasterizes each frame while the next simulations run.

    Args:
        simulator: An environment whose configuration every sub-environment has. It is never stepped.
        num_envs: The number of sub-environments, up to `MAX_NUM_ENVS`.
        max_episode_steps: A time limit in addition to dm_control's.
        render_mode: None or "rgb_array".
        autoreset_mode: An `AutoresetMode`, or its name or value.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        simulator: DistractingEnv,
        num_envs: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        check_integer(num_envs, 1, MAX_NUM_ENVS, "num_envs")
        super().__init__(simulator, num_envs, max_episode_steps, render_mode, autoreset_mode)
        self.metadata = self.metadata | {"render_fps": simulator.metadata["render_fps"]}
        self.backgrounds = simulator.backgrounds
        self.distraction_seed = simulator.distraction_seed
        config = simulator.config
        self._renderer = Renderer(simulator.physics, config.domain_name, config.camera_id, config.quality)
        self._simulations = [
            Simulation(
                config, load_skyless_control_env(config.domain_name, config.task_name), self._renderer, self.tasks[0]
            )
            for _ in range(num_envs)
        ]

    @property
    def state(self) -> Array:
        """dm_control's observations as one row for each sub-environment, for either `obs_type`."""
        return np.array([simulation.compute_state() for simulation in self._simulations])

    def vectorize(self, num_envs: int, max_episode_steps: int | None) -> DistractingVectorEnv:
        """Return a vector environment of this configuration, with `num_envs` and the limit `max_episode_steps`."""
        envs = DistractingVectorEnv(self._simulator, num_envs, max_episode_steps)
        envs.distraction_seed = self.distraction_seed
        return envs

    def render(self) -> Any:
        """Return an RGB frame of each sub-environment, or None if there is no `render_mode`."""
        if self.render_mode is None:
            return None
        return tuple(simulation.render_frame() for simulation in self._simulations)

    def close_extras(self, **kwargs: Any) -> None:
        """Free the OpenGL context."""
        self._renderer.close()

    def _seed_env(self, env_index: int, seed: int) -> None:
        self._simulations[env_index].seed_physics(seed)

    def _sample_task(self, rng: np.random.Generator, options: Mapping[str, Any] | None = None) -> EpisodeStart:
        return sample_episode_start(self._simulator.task_sampler, rng, self.distraction_seed, options)

    def _start_task(self, env_index: int, task: EpisodeStart) -> None:
        self._simulations[env_index].reset(task)

    def _apply_actions(self, actions: Array) -> Array:
        validate_action(actions, self.action_space.shape)
        rewards = np.zeros(self.num_envs)
        for index in np.flatnonzero(~self._needs_reset).tolist():
            rewards[index] = self._simulations[index].step(actions[index])
        return rewards

    def _observe_states(self) -> tuple[Array, Array, dict[str, Array]]:
        observations = np.array([simulation.read_observation() for simulation in self._simulations])
        tasks = np.array([simulation.task for simulation in self._simulations], object)
        return observations, np.zeros(self.num_envs, bool), {"task": tasks}

    def _find_truncations(self) -> Array:
        return super()._find_truncations() | np.array([simulation.truncated for simulation in self._simulations])
