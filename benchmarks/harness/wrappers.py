"""Wrappers that benchmarks put around a training environment."""

from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from benchmarks.harness.context import RunContext


class TrainingTasksOnly(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Raises ValueError when `reset` starts a task that is not in the training split."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if info["task"] not in self.get_wrapper_attr("splits")["train"]:
            self.env.reset()
            raise ValueError(f"{info['task']!r} is not a training task, and a method must not see any other")
        return observation, info


class EpisodeReturnLogger(gym.Wrapper[Any, Any, Any, Any]):
    """Logs `episode_return` through `run_context` at the end of each episode, against the number of agent steps."""

    def __init__(self, env: gym.Env[Any, Any], run_context: RunContext) -> None:
        super().__init__(env)
        self._run_context = run_context
        self._step_count = 0
        self._episode_return = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._episode_return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._step_count += 1
        self._episode_return += float(reward)
        if terminated or truncated:
            self._run_context.log_scalars(self._step_count, {"episode_return": self._episode_return})
        return observation, reward, terminated, truncated, info
