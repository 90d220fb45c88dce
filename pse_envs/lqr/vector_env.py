"""The LQR task as a native vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from pse_envs.lqr.problem import Problem
from pse_envs.lqr.settings import STATES
from pse_envs.lqr.simulator import LQRSimulator
from pse_envs.vector import Array, TaskVectorEnv


class LQRVectorEnv(TaskVectorEnv[LQRSimulator]):
    """Many LQR episodes, stepped as arrays. `TaskVectorEnv` documents the arguments."""

    def __init__(
        self,
        simulator: LQRSimulator,
        num_envs: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        super().__init__(simulator, num_envs, max_episode_steps, render_mode, autoreset_mode)
        self.problem = simulator.problem
        self._states = np.zeros((num_envs, STATES))
        self._current_tasks = np.zeros(num_envs, np.intp)

    def _start_task(self, env_index: int, task: int) -> None:
        self._current_tasks[env_index] = task
        self._states[env_index] = self._simulator.sample_initial_state(self._rngs[env_index])

    def _apply_actions(self, actions: Array) -> Array:
        self._states, rewards = self._simulator.compute_transition(self._states, actions)
        return rewards

    def _observe_states(self) -> tuple[Array, Array, dict[str, Array]]:
        observations = np.empty((self.num_envs, self.problem.observation_size), np.float32)
        for task in set(self._current_tasks.tolist()):
            mask = self._current_tasks == task
            observations[mask] = self._simulator.compute_observation(self._states[mask], task)
        return observations, np.zeros(self.num_envs, bool), {"task": self._current_tasks.copy()}

    def expert_action(self) -> Array:
        """Return the optimal action in every sub-environment."""
        return self._simulator.compute_expert_action(self._states)

    def vectorize(self, num_envs: int, max_episode_steps: int | None) -> LQRVectorEnv:
        """Return a vector environment of this configuration, with `num_envs` and the limit `max_episode_steps`."""
        return LQRVectorEnv(self._simulator, num_envs, max_episode_steps)

    def render(self) -> Any:
        """Return an RGB frame of each sub-environment, or None if there is no `render_mode`."""
        if self.render_mode is None:
            return None
        return tuple(map(self._simulator.render_state, self._states))


def make_vector_env(
    num_envs: int = 1,
    *,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    split: str = "train",
    distractors: int = 500,
    problem_seed: int = 0,
    sampler: str = "uniform",
    rotated: bool = False,
) -> LQRVectorEnv:
    """Return the environment of `gym.make_vec`. `TaskVectorEnv` and `LQREnv` document the arguments.

    Raises:
        ValueError: If an argument is invalid.
    """
    simulator = LQRSimulator(Problem(distractors, problem_seed, sampler, rotated), split)
    return LQRVectorEnv(simulator, num_envs, max_episode_steps, render_mode, autoreset_mode)
