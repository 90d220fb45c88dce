"""One interface for stepping a batch of episodes, in a list of environments or in a vector environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from pse_envs.nested import copy_arrays, get_row, stack_rows

Mask = NDArray[np.bool_]


class Batch(ABC):
    """A fixed number of concurrent episodes. It uses the environments that it is given, and does not copy them.

    Attributes:
        envs: The single environments, or the one vector environment.
        size: The number of episodes.
        observation_space: The space of one observation.
        action_space: The space of one action.
        successes: The latest `info["is_success"]` of each episode, or None if no step has reported it.
        has_final_observations: Whether an episode's last step returns its own observation, not the next episode's.
    """

    envs: Sequence[Any]
    size: int
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    successes: Mask | None = None
    has_final_observations = True

    @abstractmethod
    def reset(self, tasks: Sequence[Any], seed: int) -> Any:
        """Start `tasks[i]` in row i with the seed `seed + i`, and return new observations."""

    @abstractmethod
    def step(self, actions: Any, running: Mask) -> tuple[Any, NDArray[np.float64], Mask, Mask]:
        """Apply `actions`. Return new observations, rewards, terminations and truncations, valid in `running` rows."""


class ListBatch(Batch):
    """One episode in each of `envs`. After an episode's end, its row repeats the last observation."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        self.envs = envs
        self.size = len(envs)
        self.observation_space = envs[0].observation_space
        self.action_space = envs[0].action_space
        self._observations: list[Any] = []

    def reset(self, tasks: Sequence[Any], seed: int) -> Any:
        self.successes = None
        self._observations = [
            copy_arrays(env.reset(seed=seed + index, options={"task": task})[0], self.observation_space)
            for index, (env, task) in enumerate(zip(self.envs, tasks, strict=True))
        ]
        return stack_rows(self._observations)

    def step(self, actions: Any, running: Mask) -> tuple[Any, NDArray[np.float64], Mask, Mask]:
        rewards = np.zeros(self.size)
        terminations = np.zeros(self.size, bool)
        truncations = np.zeros(self.size, bool)
        for index in running.nonzero()[0].tolist():
            observation, reward, terminated, truncated, info = self.envs[index].step(get_row(actions, index))
            # Environments may share an observation buffer, so it is copied before the next one steps.
            self._observations[index] = copy_arrays(observation, self.observation_space)
            rewards[index] = reward.item() if isinstance(reward, np.ndarray) else reward
            terminations[index] = bool(terminated)
            truncations[index] = bool(truncated)
            if (success := info.get("is_success")) is not None:
                if self.successes is None:
                    self.successes = np.zeros(self.size, bool)
                self.successes[index] = success
        return stack_rows(self._observations), rewards, terminations, truncations


class VectorBatch(Batch):
    """One episode in each sub-environment of `env`.

    `env` must take a list of tasks in `reset`, return new arrays, and use next-step autoreset, as the native vector
    environments do by default. After an episode's end, its row shows the next episode.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self.envs = [env]
        self.size = env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.has_final_observations = env.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP

    def reset(self, tasks: Sequence[Any], seed: int) -> Any:
        self.successes = None
        return self.envs[0].reset(seed=seed, options={"task": list(tasks)})[0]

    def step(self, actions: Any, running: Mask) -> tuple[Any, NDArray[np.float64], Mask, Mask]:
        observations, rewards, terminated, truncated, infos = self.envs[0].step(actions)
        if "is_success" in infos:
            if self.successes is None:
                self.successes = np.zeros(self.size, bool)
            np.copyto(self.successes, infos["is_success"], where=running)
        return observations, rewards, terminated, truncated
