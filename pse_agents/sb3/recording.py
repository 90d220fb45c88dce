"""Splitting the steps of a VecEnv into episodes."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from pse_agents.data.trajectories import map_observations
from pse_agents.sb3.effective_actions import EFFECTIVE_ACTION, EffectiveActionValidator
from pse_agents.sb3.stages import find_normalizer, list_wrappers

INITIAL_CAPACITY = 16


class FinishedEpisode(NamedTuple):
    """An episode, with its return over all steps and the `info` of its last step."""

    env_index: int
    episode: dict[str, Any]
    episode_return: float
    info: dict[str, Any]


class EpisodeRecorder:
    """Records every environment of `env`. Observations and rewards are kept as they enter VecNormalize.

    Args:
        env: The environment. The caller steps it, and passes each result to `record_step`.
        on_episode: Called with each finished episode.
        max_steps: Keep only this many of an episode's last steps.
    """

    def __init__(
        self, env: VecEnv, on_episode: Callable[[FinishedEpisode], None], max_steps: int | None = None
    ) -> None:
        self.env = env
        self._on_episode = on_episode
        self._max_steps = max_steps
        self._observation_normalizer = find_normalizer(env)
        self._reward_normalizer = next((each for each in list_wrappers(env) if isinstance(each, VecNormalize)), None)
        self._validator = EffectiveActionValidator(env)
        self._env_indices = np.arange(env.num_envs)
        self._step_counts = np.zeros(env.num_envs, np.intp)
        self._returns = np.zeros(env.num_envs)
        self._steps: list[deque[tuple[Any, Any, float]]] = [deque(maxlen=max_steps) for _ in range(env.num_envs)]
        # A reused (env, step, ...) ring buffer. An allocation for each frame would fragment the heap many times over.
        self._frames: Any = None
        self._capacity = 0

    def record_observations(self, observations: Any) -> None:
        """Record the `observations` that the next actions respond to. Call this with the result of `env.reset`."""
        if self._observation_normalizer:
            observations = self._observation_normalizer.get_original_obs()
        if self._capacity != self._max_steps and self._step_counts.max() >= self._capacity:
            self._grow_buffer(observations)
        slots = (self._env_indices, self._step_counts % self._capacity)

        def write_batch(frames: NDArray[Any], batch: NDArray[Any]) -> NDArray[Any]:
            # An environment's reset() can return a narrower dtype than its step().
            frames = frames.astype(np.promote_types(frames.dtype, batch.dtype), copy=False)
            frames[slots] = batch
            return frames

        self._frames = map_observations(write_batch, self._frames, observations)

    def record_step(
        self, actions: Any, observations: Any, rewards: Any, dones: Any, infos: Sequence[dict[str, Any]]
    ) -> None:
        """Record the `actions` given to `env.step` and its results. With no earlier observations, record only these."""
        if self._frames is not None:
            if self._reward_normalizer:
                rewards = self._reward_normalizer.get_original_reward()
            self._validator.check_step(actions, infos)
            self._returns += rewards
            self._step_counts += 1
            for steps, action, reward, info in zip(self._steps, np.array(actions), rewards, infos, strict=True):
                steps.append((action, info.get(EFFECTIVE_ACTION, action), reward))
            for env_index in np.flatnonzero(dones).tolist():
                self._finish_episode(env_index, infos[env_index])
        self.record_observations(observations)

    def remove_hooks(self) -> None:
        """Restore the environment. Recording can continue afterward."""
        self._validator.stop_tracing()

    def _finish_episode(self, env_index: int, info: dict[str, Any]) -> None:
        actions, effective_actions, rewards = zip(*self._steps[env_index], strict=True)
        if self._validator.is_valid:
            actions = effective_actions
        step_count = self._step_counts[env_index]
        slots = np.arange(step_count - len(actions), step_count) % self._capacity
        episode = {
            "observations": map_observations(lambda frames: frames[env_index, slots], self._frames),
            "actions": np.array(actions, self.env.action_space.dtype),
            "rewards": np.array(rewards, np.float64),
            "task": info.get("task"),
        }
        self._on_episode(FinishedEpisode(env_index, episode, float(self._returns[env_index]), info))
        self._steps[env_index].clear()
        self._step_counts[env_index] = 0
        self._returns[env_index] = 0

    def _grow_buffer(self, observations: Any) -> None:
        capacity = max(INITIAL_CAPACITY, 2 * self._capacity)
        if self._max_steps is not None:
            capacity = min(capacity, self._max_steps)

        def reallocate(frames: NDArray[Any]) -> NDArray[Any]:
            new_frames = np.empty((len(frames), capacity, *frames.shape[2:]), frames.dtype)
            for env_index, step_count in enumerate(self._step_counts):  # Slots that are never written use no memory.
                new_frames[env_index, :step_count] = frames[env_index, :step_count]
            return new_frames

        if self._frames is None:
            self._frames = map_observations(lambda batch: batch[:, None], observations)
        self._frames = map_observations(reallocate, self._frames)
        self._capacity = capacity


class RecordingCallback(BaseCallback):
    """Passes each step of `learn` to `recorder`."""

    def __init__(self, recorder: EpisodeRecorder) -> None:
        super().__init__()
        self._recorder = recorder

    def _on_step(self) -> bool:
        # On-policy algorithms clip their actions before the environment gets them.
        actions = self.locals.get("clipped_actions", self.locals["actions"])
        self._recorder.record_step(actions, *(self.locals[name] for name in ("new_obs", "rewards", "dones", "infos")))
        return True

    def _on_training_end(self) -> None:
        self._recorder.remove_hooks()
