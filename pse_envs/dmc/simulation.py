"""The episodes of one environment: physics, distractions and observations, for the single and the vector env."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pse_envs.core import TaskSampler
from pse_envs.dmc.distractions import Distractions
from pse_envs.dmc.physics import EPISODE_STEP_COUNT, reset_control_env, step_control_env
from pse_envs.dmc.renderer import Renderer
from pse_envs.dmc.videos import Frame, Video


@dataclass(frozen=True)
class SimulationConfig:
    """The validated arguments of a `DistractingEnv`, which documents them.

    Attributes:
        videos: The background of each task that has one.
        floor_alpha: The opacity of the floor in front of a background.
    """

    domain_name: str
    task_name: str
    distractors: frozenset[str]
    scale: float
    dynamic: bool
    videos: Mapping[str, Video]
    floor_alpha: float
    obs_type: str
    quality: str
    size: int
    frame_stack: int
    channels_first: bool
    render_size: int
    camera_id: int
    action_repeat: int


class EpisodeStart(NamedTuple):
    """The task of an episode, and the seed of its distractions."""

    task: str
    seed: list[int]


def sample_episode_start(
    task_sampler: TaskSampler[str], rng: np.random.Generator, distraction_seed: int, options: Mapping[str, Any] | None
) -> EpisodeStart:
    """Sample the start of an episode. It takes one number from `rng`, whether or not `options` names the task.

    Args:
        task_sampler: The sampler of the environment's split.
        rng: The environment's generator.
        distraction_seed: The environment's `distraction_seed`.
        options: The options of `reset`.

    Returns:
        The argument of `Simulation.reset`.

    Raises:
        ValueError: If `options` has an unknown key or task.
    """
    seed = [int(rng.integers(2**63)), distraction_seed]
    return EpisodeStart(task_sampler(np.random.default_rng(seed), options), seed)


class Simulation:
    """One dm_control environment under distractions. `reset` and `step` queue a frame, and do not wait for it.

    Args:
        config: The configuration.
        control_env: The dm_control environment of `config`.
        renderer: A renderer of the same task, which other simulations may share.
        task: The value of `task` until the first reset.
    """

    def __init__(self, config: SimulationConfig, control_env: Any, renderer: Renderer, task: str) -> None:
        self.physics = control_env.physics
        self.distractions = Distractions(
            self.physics, config.camera_id, config.distractors, config.scale, config.floor_alpha
        )
        self.task = task
        self._remaining_step_count = EPISODE_STEP_COUNT
        self._config = config
        self._control_env = control_env
        self._renderer = renderer
        self._history: deque[NDArray[Any]] = deque(maxlen=config.frame_stack)

    @property
    def truncated(self) -> bool:
        """Whether the episode has reached dm_control's time limit. No task has a terminal state."""
        return self._remaining_step_count == 0

    def seed_physics(self, seed: int) -> None:
        """Seed the initial states of the following episodes, as `task_kwargs={"random": seed}` does."""
        self._control_env.task.random.seed(seed if seed < 2**32 else divmod(seed % 2**64, 2**32))

    def reset(self, start: EpisodeStart) -> None:
        """Start the episode `start`, and fill the frame stack with its first observation."""
        reset_control_env(self._control_env)
        self.distractions.reset(self._config.videos.get(start.task), start.seed)
        self.task = start.task
        self._remaining_step_count = EPISODE_STEP_COUNT
        self._history.extend([self._queue_observation()] * self._config.frame_stack)

    def step(self, action: NDArray[Any]) -> float:
        """Apply `action` for `action_repeat` control steps, or until the episode ends. Return the summed reward."""
        step_count = min(self._config.action_repeat, self._remaining_step_count)
        reward = 0.0
        for _ in range(step_count):
            reward += step_control_env(self._control_env, action)
            if self._config.dynamic:
                self.distractions.advance()
        self._remaining_step_count -= step_count
        self._history.append(self._queue_observation())
        return reward

    def read_observation(self) -> NDArray[Any]:
        """Wait for the latest frame, and return the stacked observation as a new array."""
        if self._config.obs_type == "state":
            return np.concatenate(self._history)
        self._renderer.finish_frames()
        if self._config.channels_first:
            return np.ascontiguousarray(np.concatenate([frame.transpose(2, 0, 1) for frame in self._history]))
        return np.concatenate(self._history, axis=-1)

    def compute_state(self) -> NDArray[np.float64]:
        """Return dm_control's observations as one vector."""
        components = self._control_env.task.get_observation(self.physics).values()
        return np.concatenate([np.ravel(component) for component in components], dtype=np.float64)

    def render_frame(self) -> Frame:
        """Return the current state as an RGB image of `render_size`."""
        frame = self.distractions.queue_frame(self._renderer, self._config.render_size)
        self._renderer.finish_frames()
        return frame

    def _queue_observation(self) -> NDArray[Any]:
        if self._config.obs_type == "state":
            return self.compute_state()
        return self.distractions.queue_frame(self._renderer, self._config.size)

    def __getstate__(self) -> dict[str, Any]:
        # A copy of `Physics` recomputes its sensors without actuation, which changes the force and touch values.
        return self.__dict__ | {"_sensor_values": self.physics.data.sensordata}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["physics"].data.sensordata[:] = state.pop("_sensor_values")
        self.__dict__.update(state)
