"""The `dm_env` interface, for agents that were written against dm_control."""

from typing import Any

import dm_env  # type: ignore[import-untyped]
import gymnasium as gym
import numpy as np
from dm_env import specs
from gymnasium import spaces


class DMEnvAdapter(dm_env.Environment):
    """Presents a Gymnasium environment as a `dm_env.Environment`.

    As in dm_control, a step after the end of an episode, or before the first one, starts an episode. The last
    discount is 1 at a time limit, and 0 in a terminal state.

    Args:
        env: A single environment whose observation and action spaces are boxes.
        seed: The seed of the first episode, which determines the following ones.
        observation_key: If given, an observation is a dict with this one key, and otherwise an array.

    Attributes:
        info: The `info` of the latest reset or step.

    Raises:
        TypeError: If `env` is not a single Gymnasium environment, or one of its spaces is not a `Box`.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, observation_key: str | None = None) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(f"env must be a single environment from gym.make, not {env!r}")
        self.env = env
        self.info: dict[str, Any] = {}
        self._seed = seed
        self._observation_key = observation_key
        self._observation_spec = _convert_to_spec(env.observation_space, observation_key or "observation")
        self._action_spec = _convert_to_spec(env.action_space, "action")
        self._needs_reset = True

    def reset(self) -> dm_env.TimeStep:
        """Start an episode, and return its first time step."""
        observation, self.info = self.env.reset(seed=self._seed)
        self._seed = None
        self._needs_reset = False
        return dm_env.restart(self._add_key(observation))

    def step(self, action: Any) -> dm_env.TimeStep:
        """Apply `action`, and return the next time step."""
        if self._needs_reset:
            return self.reset()
        observation, reward, terminated, truncated, self.info = self.env.step(action)
        self._needs_reset = terminated or truncated
        step_type = dm_env.StepType.LAST if self._needs_reset else dm_env.StepType.MID
        return dm_env.TimeStep(step_type, float(reward), float(not terminated), self._add_key(observation))

    def observation_spec(self) -> Any:
        """Return a `BoundedArray` named "observation", or a dict of one under `observation_key`."""
        return self._add_key(self._observation_spec)

    def action_spec(self) -> specs.BoundedArray:
        """Return a `BoundedArray` named "action"."""
        return self._action_spec

    def render(self) -> Any:
        """Return the result of `env.render()`: a frame if its `render_mode` is "rgb_array"."""
        return self.env.render()

    def close(self) -> None:
        """Close `env`."""
        self.env.close()

    def _add_key(self, value: Any) -> Any:
        return value if self._observation_key is None else {self._observation_key: value}


def _convert_to_spec(space: spaces.Space[Any], name: str) -> specs.BoundedArray:
    if not isinstance(space, spaces.Box):
        raise TypeError(f"the {name} space must be a Box, not {space}")
    return specs.BoundedArray(space.shape, np.dtype(space.dtype), space.low, space.high, name)
