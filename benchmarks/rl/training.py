"""The training environments and the step budget of the RL benchmark, for built-in and custom methods.

An agent that has learned the jump of a near obstacle also makes it before a far one. It then never stands where the
right jump starts, and the task pays more for that early jump than for running into the obstacle. The wrappers here
counter that without using the expert. Evaluation uses none of them.
"""

from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.rl.hyperparameters import Curriculum, Training
from pse_envs.jumping.rules import EXIT_REWARD, RIGHT

STEP_BUDGET = Training.steps
"""The environment steps of the built-in PPO methods, over all parallel environments."""


def wrap_training_env(env: gym.Env, curriculum: Curriculum = Curriculum()) -> gym.Env:  # noqa: B008
    """Add no-op starts, retries of failed tasks, and shaped rewards.

    Args:
        env: A jumping environment.
        curriculum: The settings of the wrappers. The default is that of the built-in methods.

    Returns:
        The wrapped environment.
    """
    env = NoopResetWrapper(env, curriculum.noop_share, curriculum.noop_steps)
    env = RetryFailedTaskWrapper(env, curriculum.retry)
    return SuccessRewardWrapper(env, curriculum.shaping, curriculum.reward_scale)


def make_training_envs(env: gym.Env, env_count: int = Training.envs, curriculum: Curriculum = Curriculum()) -> VecEnv:  # noqa: B008
    """Make the environments in which the built-in methods train.

    Args:
        env: The environment that a method is given. New instances are made from its spec.
        env_count: The number of parallel environments.
        curriculum: The settings of `wrap_training_env`.

    Returns:
        An SB3 vector environment.
    """
    assert env.spec
    make_env = partial(gym.make, env.spec, disable_env_checker=True)
    return make_vec_env(make_env, env_count, wrapper_class=partial(wrap_training_env, curriculum=curriculum))


class NoopResetWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """With `probability`, starts an episode after up to `max_steps` steps to the right."""

    def __init__(self, env: gym.Env[Any, Any], probability: float, max_steps: int) -> None:
        RecordConstructorArgs.__init__(self, probability=probability, max_steps=max_steps)
        super().__init__(env)
        self._probability = probability
        self._max_steps = max_steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self.np_random.random() < self._probability:
            for _ in range(self.np_random.integers(self._max_steps + 1)):
                observation, _, terminated, _, info = self.env.step(RIGHT)
                if terminated:
                    return self.reset(options={"task": info["task"]})
        return observation, info


class RetryFailedTaskWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """With `probability`, repeats a task that was not solved, unless `reset` is given a seed or options."""

    def __init__(self, env: gym.Env[Any, Any], probability: float) -> None:
        RecordConstructorArgs.__init__(self, probability=probability)
        super().__init__(env)
        self._probability = probability
        self._failed_task = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self._failed_task and seed is None and not options and self.np_random.random() < self._probability:
            options = {"task": self._failed_task}
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._failed_task = None if info["is_success"] else info["task"]
        return observation, reward, terminated, truncated, info


class SuccessRewardWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Multiplies all rewards except that of a success by `shaping`, and then every reward by `scale`."""

    def __init__(self, env: gym.Env[Any, Any], shaping: float, scale: float) -> None:
        RecordConstructorArgs.__init__(self, shaping=shaping, scale=scale)
        super().__init__(env)
        self._shaping = shaping
        self._scale = scale

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        bonus = EXIT_REWARD if info["is_success"] else 0
        shaped_reward = bonus + self._shaping * (float(reward) - bonus)
        return observation, self._scale * shaped_reward, terminated, truncated, info
