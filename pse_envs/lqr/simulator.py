"""One configuration of the LQR task, shared by the single and the vector environment."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pse_envs.core import TaskSampler
from pse_envs.lqr.problem import Matrix, Problem, parse_task
from pse_envs.lqr.settings import SPLIT_TASKS, STATES
from pse_envs.validation import parse_choice, validate_action

ACTION_LIMIT = 5  # over 10 standard deviations of the expert's first action, which is its largest
OBSERVATION_LIMIT = 120  # clipped actions keep |s| below 5 sqrt(20) / (1 - 0.8)


class LQRSimulator:
    """Holds no episode state: its methods take one state, or a batch of states.

    Args:
        problem: The matrices.
        split: The tasks to sample from.

    Raises:
        ValueError: If `split` is unknown.
    """

    def __init__(self, problem: Problem, split: str) -> None:
        self.problem = problem
        self.splits = dict(SPLIT_TASKS)
        self.split = parse_choice(SPLIT_TASKS, split, "split")
        self.task_sampler = TaskSampler(self.splits[self.split], parse_task)
        self.observation_space: spaces.Space[Any] = spaces.Box(
            -OBSERVATION_LIMIT, OBSERVATION_LIMIT, (problem.observation_size,), np.float32
        )
        self.action_space: spaces.Space[Any] = spaces.Box(-ACTION_LIMIT, ACTION_LIMIT, (STATES,), np.float32)

    def sample_initial_state(self, rng: np.random.Generator) -> Matrix:
        """Return a standard normal state, sampled with `rng`."""
        return rng.standard_normal(STATES)

    def compute_transition(self, state: Matrix, action: Any) -> tuple[Matrix, Any]:
        """Return the next state and the reward after `action` in `state`.

        Raises:
            ValueError: If `action` is not finite, or not of the shape of `state`.
        """
        action = validate_action(action, state.shape)
        action = np.minimum(np.maximum(action, -ACTION_LIMIT, dtype=np.float64), ACTION_LIMIT)
        return state @ self.problem.dynamics.T + action, -np.vecdot(state, state) - np.vecdot(action, action)

    def compute_observation(self, state: Matrix, task: int) -> NDArray[np.float32]:
        """Return the observation of `state` in `task`."""
        return (state @ self.problem.observation_matrix(task).T).astype(np.float32)

    def compute_expert_action(self, state: Matrix) -> NDArray[np.float32]:
        """Return the optimal action in `state`, clipped to the action space."""
        return (state @ self.problem.optimal_gain.T).astype(np.float32).clip(-ACTION_LIMIT, ACTION_LIMIT)

    def render_state(self, state: Matrix) -> NDArray[np.uint8]:
        """Return an RGB frame with a bar, from -4 to 4, for each coordinate of one `state`."""
        heights = np.linspace(4, -4, 81)[:, None]
        bars = ((heights * (state - heights) >= 0)[..., None] & np.array([False, True, True, True])).reshape(81, -1)
        return np.where(bars[..., None], np.array([86, 180, 233], np.uint8), np.uint8(0))
