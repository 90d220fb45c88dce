"""The jumping task as a Gymnasium environment."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pse_envs.jumping.grids import Task
from pse_envs.jumping.rules import Rules
from pse_envs.jumping.simulator import JumpingSimulator
from pse_envs.jumping.vector_env import JumpingVectorEnv
from pse_envs.rendering import RenderableEnv


class JumpingEnv(RenderableEnv):
    """Run right and jump over an obstacle, whose position depends on the task.

    ## Actions
    0 moves right, 1 jumps and, with `left_action`, 2 moves left. A jump lasts 32 steps and ignores actions.

    ## Observations
    uint8 frames, (60, 60, 1) or in color (60, 60, 3). `info` has `task`, `is_success` and `effective_action`:
    the action, or 0 if it was ignored or the episode has just been reset.

    ## Rewards
    The change in x, plus 100 at the right edge. A collision gives -1 instead, or 99 for walking into a green obstacle.

    ## Episode end
    At the right edge, or on collision with an obstacle that is not green. `gym.make` truncates at 600 steps.

    Args:
        render_mode: None, "rgb_array" or "human".
        grid: "wide", "narrow" or "random". The id sets it.
        colored: Whether obstacles are red and green. The id sets it.
        split: "train", "validation", "test" or "all": the tasks that `reset` samples from.
        split_seed: Selects the training tasks of the random grid.
        train_tasks: Custom training cells, as (position, height), which replace the grid's.
        train_only: Whether "train" is the only split, so that `reset` raises `ValueError` for any other task.
        obs_type: "pixels"; "state" for (x - obstacle position, y - floor height); or "index" for the state's index in
            the tables of `automaton`.
        left_action: Whether action 2 exists.
        finish_jump: Whether one step runs a complete jump. Gray only.
        two_obstacles: Whether there are obstacles at 20 and 55, regardless of the task's position. Gray only.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        *,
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
    ) -> None:
        super().__init__(render_mode)
        simulator = JumpingSimulator(
            Rules(colored, left_action, finish_jump, two_obstacles),
            grid=grid,
            split=split,
            split_seed=split_seed,
            train_tasks=train_tasks,
            train_only=train_only,
            obs_type=obs_type,
        )
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self.splits = simulator.splits
        self.split = simulator.split
        self.tasks = simulator.task_sampler.tasks
        self.task: Task = self.tasks[0]
        self.automaton = simulator.automaton
        self._simulator = simulator
        self._state_index, self._task_index = simulator.get_initial_indices(self.task)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the sampling of tasks from the split.
            options: `{"task": ...}` requests any valid task instead, for this episode.

        Returns:
            The observation and the info.

        Raises:
            ValueError: If `options` is invalid.
        """
        super().reset(seed=seed)
        self.task = self._simulator.task_sampler(self.np_random, options)
        self._state_index, self._task_index = self._simulator.get_initial_indices(self.task)
        return self._observe_state(effective_action=0)

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        """Apply `action`, and return the observation, reward, termination flag, truncation flag and info.

        Raises:
            ValueError: If `action` is not in the action space.
        """
        automaton = self.automaton
        try:
            action = automaton.actions.index(operator.index(action))
        except TypeError, ValueError:
            raise self._simulator.make_action_error(action) from None
        transition = (self._state_index, action)
        self._state_index = automaton.next_state.item(transition)
        observation, info = self._observe_state(automaton.effective_action.item(transition))
        return observation, automaton.reward.item(transition), automaton.terminated.item(self._state_index), False, info

    def expert_action(self) -> int:
        """Return the action that solves the task in the fewest steps, or 0 if the action has no effect on that."""
        return self.automaton.expert.item(self._state_index)

    def vectorize(self, num_envs: int, max_episode_steps: int | None) -> JumpingVectorEnv:
        """Return a vector environment of this configuration, with `num_envs` and the limit `max_episode_steps`."""
        return JumpingVectorEnv(self._simulator, num_envs, max_episode_steps)

    def _observe_state(self, effective_action: int) -> tuple[NDArray[Any], dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        # A reset has the same keys as a step, which Minari's DataCollector requires.
        is_success = self.automaton.success.item(self._state_index)
        info = {"task": self.task, "is_success": is_success, "effective_action": effective_action}
        return self._simulator.compute_observation(self._state_index, self._task_index), info

    def _render_frame(self) -> NDArray[np.uint8]:
        return self._simulator.render_state(self._state_index, self._task_index)
