"""The jumping task as a native vector environment."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from pse_envs.jumping.frames import FrameRenderer
from pse_envs.jumping.grids import Task
from pse_envs.jumping.rules import Rules
from pse_envs.jumping.simulator import JumpingSimulator
from pse_envs.jumping.task_array import TaskArray
from pse_envs.vector import Array, TaskVectorEnv


class JumpingVectorEnv(TaskVectorEnv[JumpingSimulator]):
    """Many jumping episodes, stepped as arrays. `TaskVectorEnv` documents the arguments."""

    def __init__(
        self,
        simulator: JumpingSimulator,
        num_envs: int,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        super().__init__(simulator, num_envs, max_episode_steps, render_mode, autoreset_mode)
        self._state_indices = np.zeros(num_envs, np.intp)
        self._task_indices = np.zeros(num_envs, np.intp)
        self._effective_actions = np.zeros(num_envs, simulator.automaton.effective_action.dtype)

    def _start_task(self, env_index: int, task: Task) -> None:
        self._state_indices[env_index], self._task_indices[env_index] = self._simulator.get_initial_indices(task)
        self._effective_actions[env_index] = 0

    def _apply_actions(self, actions: Array) -> Array:
        automaton = self._simulator.automaton
        try:
            transitions = np.ravel_multi_index((self._state_indices, actions), automaton.reward.shape)
        except TypeError, ValueError:
            invalid = (item for item in actions.tolist() if type(item) is not int or item not in automaton.actions)
            raise self._simulator.make_action_error(next(invalid, actions)) from None
        self._state_indices = automaton.next_state.take(transitions)
        self._effective_actions = automaton.effective_action.take(transitions)
        return automaton.reward.take(transitions)

    def _observe_states(self) -> tuple[Array, Array, dict[str, Array]]:
        simulator = self._simulator
        observations = simulator.compute_observation(self._state_indices, self._task_indices)
        fields = {
            "is_success": simulator.automaton.success[self._state_indices],
            "task": _get_task_table(simulator.renderer).take(self._task_indices, axis=0),
            "effective_action": self._effective_actions.copy(),
        }
        return observations, simulator.automaton.terminated[self._state_indices], fields

    def expert_action(self) -> Array:
        """Return the expert's action in every sub-environment."""
        return self._simulator.automaton.expert[self._state_indices]

    def vectorize(self, num_envs: int, max_episode_steps: int | None) -> JumpingVectorEnv:
        """Return a vector environment of this configuration, with `num_envs` and the limit `max_episode_steps`."""
        return JumpingVectorEnv(self._simulator, num_envs, max_episode_steps)

    def render(self) -> Any:
        """Return an RGB frame of each sub-environment, or None if there is no `render_mode`."""
        if self.render_mode is None:
            return None
        return tuple(self._simulator.render_state(self._state_indices, self._task_indices))


@cache
def _get_task_table(renderer: FrameRenderer) -> TaskArray:
    return TaskArray.from_tasks(renderer.task_indices)


def make_vector_env(
    num_envs: int = 1,
    *,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    grid: str = "wide",
    colored: bool = False,
    split: str = "train",
    split_seed: int = 0,
    train_tasks: Collection[Sequence[int]] | None = None,
    train_only: bool = False,
    obs_type: str = "pixels",
    left_action: bool = False,
    finish_jump: bool = False,
    two_obstacles: bool = False,
) -> JumpingVectorEnv:
    """Return the environment of `gym.make_vec`. `TaskVectorEnv` and `JumpingEnv` document the arguments.

    Raises:
        ValueError: If an argument is invalid.
    """
    simulator = JumpingSimulator(
        Rules(colored, left_action, finish_jump, two_obstacles),
        grid=grid,
        split=split,
        split_seed=split_seed,
        train_tasks=train_tasks,
        train_only=train_only,
        obs_type=obs_type,
    )
    return JumpingVectorEnv(simulator, num_envs, max_episode_steps, render_mode, autoreset_mode)
