"""LQR with distractors as a Gymnasium environment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pse_envs.lqr.problem import Problem
from pse_envs.lqr.settings import STATES
from pse_envs.lqr.simulator import LQRSimulator
from pse_envs.lqr.vector_env import LQRVectorEnv
from pse_envs.rendering import RenderableEnv


class LQREnv(RenderableEnv):
    """Drive a linear system to zero from observations whose largest coordinates depend on the task.

    ## Actions
    20 numbers, clipped to -5..5. The state follows s' = A s + a, from a standard normal initial state.

    ## Observations
    `float32` [0.1 W_c ; W_d] s: 20 coordinates that all tasks share, and then `distractors` that depend on the task.
    `info` has `task`, an integer from 0 to 21.

    ## Rewards
    -(|s|^2 + |a|^2), with the state before the step.

    ## Episode end
    `gym.make` truncates at 100 steps.

    Args:
        render_mode: None, "rgb_array" or "human". A frame shows the state as 20 bars.
        split: "train", "validation", "test" or "all": the tasks that `reset` samples from.
        distractors: The number of rows of W_d.
        problem_seed: Selects the matrices.
        sampler: The distribution of the entries that are made orthonormal: "uniform" on [0, 1) as in the paper, or
            "gaussian".
        rotated: Whether one orthogonal map, the same in every task, mixes all coordinates of the observation.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        *,
        split: str = "train",
        distractors: int = 500,
        problem_seed: int = 0,
        sampler: str = "uniform",
        rotated: bool = False,
    ) -> None:
        super().__init__(render_mode)
        self.problem = Problem(distractors, problem_seed, sampler, rotated)
        self._simulator = LQRSimulator(self.problem, split)
        self.observation_space = self._simulator.observation_space
        self.action_space = self._simulator.action_space
        self.splits = self._simulator.splits
        self.split = self._simulator.split
        self.tasks = self._simulator.task_sampler.tasks
        self.task = self.tasks[0]
        self._state = np.zeros(STATES)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the initial states, and the sampling of tasks from the split.
            options: `{"task": ...}` requests any task instead, for this episode.

        Returns:
            The observation and the info.

        Raises:
            ValueError: If `options` is invalid.
        """
        super().reset(seed=seed)
        self.task = self._simulator.task_sampler(self.np_random, options)
        self._state = self._simulator.sample_initial_state(self.np_random)
        return self._observe_state(), {"task": self.task}

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Apply `action`, and return the observation, reward, termination flag, truncation flag and info.

        Raises:
            ValueError: If `action` is not 20 finite numbers.
        """
        self._state, reward = self._simulator.compute_transition(self._state, action)
        return self._observe_state(), float(reward), False, False, {"task": self.task}

    def expert_action(self) -> NDArray[np.float32]:
        """Return the optimal action in the current state."""
        return self._simulator.compute_expert_action(self._state)

    def vectorize(self, num_envs: int, max_episode_steps: int | None) -> LQRVectorEnv:
        """Return a vector environment of this configuration, with `num_envs` and the limit `max_episode_steps`."""
        return LQRVectorEnv(self._simulator, num_envs, max_episode_steps)

    def _observe_state(self) -> NDArray[np.float32]:
        if self.render_mode == "human":
            self.render()
        return self._simulator.compute_observation(self._state, self.task)

    def _render_frame(self) -> NDArray[np.uint8]:
        return self._simulator.render_state(self._state)
