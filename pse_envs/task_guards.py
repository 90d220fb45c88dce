"""Outermost wrappers that make an environment's copy run the requested tasks, or raise an error.

A guard intercepts the calls that reach the environment that defines the tasks, below the user's wrappers. There it
restores a seed and a task that a wrapper dropped, checks the task that started, and reads `info["is_success"]`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from pse_envs.wrapper_chain import find_owners, format_wrappers, list_active_wrappers

_NO_TASK = object()


class TaskGuard(gym.Wrapper[Any, Any, Any, Any]):
    """Guards the episodes of `env` that start with `options={"task": ...}`. It modifies `env`.

    Args:
        env: A copy of the user's environment.
        env_index: If given, `env` is this sub-environment of a `SyncVectorEnv`, and the option is a list of tasks.

    Attributes:
        started_task: The task of the latest reset below the wrappers.
    """

    def __init__(self, env: gym.Env[Any, Any], env_index: int | None = None) -> None:
        super().__init__(env)
        self._env_index = env_index
        self._task: Any = None
        self._seed: int | None = None
        self.started_task: Any = _NO_TASK
        self._has_restarted = False
        self._is_stepping = False
        self._success: Any = None
        base_env = find_owners(env, "splits")[-1]
        self._base_reset = base_env.reset
        self._base_step = base_env.step
        base_env.reset = self._intercept_reset
        base_env.step = self._intercept_step

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._task = None
        if options:
            self._task = options["task"] if self._env_index is None else options["task"][self._env_index]
            options = options | {"task": self._task}
        self._seed = seed
        self.started_task = _NO_TASK
        self._is_stepping = False
        self._success = None
        observation, info = self.env.reset(seed=seed, options=options)
        self._check_task()
        return observation, (info or {}) | {"task": self.started_task}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._has_restarted = False
        self._is_stepping = True
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._has_restarted and not (terminated or truncated):
            self._check_task()
        info = info or {}
        if self._success is not None and (self._has_restarted or "is_success" not in info):
            info = info | {"is_success": self._success}
        return observation, reward, terminated, truncated, info

    def _intercept_reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self.started_task is _NO_TASK and self._task is not None:
            seed, options = _restore_request(seed, options, self._seed, self._task)
        observation, info = self._base_reset(seed=seed, options=options)
        if "task" not in info:
            raise ValueError('reset() of an environment with splits must report the task in info["task"]')
        self.started_task = info["task"]
        self._has_restarted = True
        return observation, info

    def _intercept_step(self, action: Any) -> Any:
        result = self._base_step(action)
        if self._has_restarted and self._is_stepping:
            self._check_task()  # A wrapper that resets and continues within one step must stay on the task.
        self._success = result[4].get("is_success", self._success)
        return result

    def _check_task(self) -> None:
        if self._task is not None:
            _check_started_task(self.env, self.started_task, self._task)


class VectorTaskGuard(VectorWrapper[Any, Any, Any, Any, Any]):
    """Guards the first episode of each sub-environment of `env`, and adapts `env` to `VectorBatch`. It modifies `env`.

    Args:
        env: A copy of the user's vector wrappers, over a native vector environment or a `SyncVectorEnv`.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._tasks: Sequence[Any] = []
        self._seed: Any = None
        self._started_tasks: list[Any] = []
        self._done = np.zeros(env.num_envs, bool)
        self._base_done = np.zeros(env.num_envs, bool)
        self._has_restarted = np.zeros(env.num_envs, bool)
        self._successes: Any = None
        base_env: Any = env.unwrapped
        if base_env.autoreset_mode is AutoresetMode.DISABLED:
            base_env.autoreset_mode = AutoresetMode.NEXT_STEP
        self._guards: list[TaskGuard] = []
        if isinstance(base_env, SyncVectorEnv):
            self._guards = [TaskGuard(sub_env, index) for index, sub_env in enumerate(base_env.envs)]
            base_env.envs = list(self._guards)
        self._base_reset = base_env.reset
        self._base_step = base_env.step
        vars(base_env).update(reset=self._intercept_reset, step=self._intercept_step)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._tasks = options["task"]
        self._seed = seed
        self._started_tasks = [_NO_TASK] * self.num_envs
        self._done[:] = False
        self._base_done[:] = False
        self._successes = None
        observations, _ = self.env.reset(seed=seed, options={"task": list(self._tasks)})
        for started_task, task in zip(self._started_tasks, self._tasks, strict=True):
            _check_started_task(self.env, started_task, task)
        return deepcopy(observations), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        rewards = np.asarray(rewards).astype(np.float64)
        terminated = np.asarray(terminated).astype(bool)
        truncated = np.asarray(truncated).astype(bool)
        self._done |= terminated | truncated
        for index in np.flatnonzero(~self._done).tolist():
            if self._base_done[index]:
                raise ValueError(
                    f"{format_wrappers(list_active_wrappers(self.env))} did not report the end of an episode, so the "
                    "autoreset would continue it on another task"
                )
            _check_started_task(self.env, self._started_tasks[index], self._tasks[index])
        successes = self._successes
        if isinstance(infos, dict) and "is_success" in infos:
            reported = np.asarray(infos["is_success"], bool)
            successes = reported if successes is None else np.where(self._has_restarted, successes, reported)
        infos = {} if successes is None else {"is_success": successes}
        return deepcopy(observations), rewards, terminated, truncated, infos

    def _intercept_reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if self._started_tasks[0] is _NO_TASK:
            seed, options = _restore_request(seed, options, self._seed, list(self._tasks))
        observations, infos = self._base_reset(seed=seed, options=options)
        # SyncVectorEnv splits a dict task by key, and casts all numbers to the type of the first.
        tasks = [guard.started_task for guard in self._guards] or infos["task"]
        for index in np.flatnonzero(infos["_task"]).tolist():
            self._started_tasks[index] = tasks[index]
        self._has_restarted |= infos["_task"]
        return observations, infos

    def _intercept_step(self, actions: Any) -> Any:
        result = self._base_step(actions)
        _, _, terminated, truncated, infos = result
        for fields in (infos, infos.get("final_info", {})):
            if "is_success" in fields:
                previous = False if self._successes is None else self._successes
                mask = fields["_is_success"] & ~self._base_done
                self._successes = np.where(mask, fields["is_success"].astype(bool), previous)
        self._has_restarted = self._base_done | infos.get("_final_info", False)
        self._base_done |= terminated | truncated
        return result


def _restore_request(seed: Any, options: dict[str, Any] | None, requested_seed: Any, requested_task: Any) -> Any:
    """Return the `seed` and `options` of a reset, with the requested values in place of missing ones."""
    options = dict(options or {})
    if options.get("task") is None:
        options["task"] = requested_task
    return (requested_seed if seed is None else seed), options


def _check_started_task(env: Any, started_task: Any, requested_task: Any) -> None:
    if np.array_equal(np.array(started_task, object), np.array(requested_task, object)):  # Tasks may be arrays.
        return
    wrappers = [wrapper for wrapper in list_active_wrappers(env) if not isinstance(wrapper, TaskGuard)]
    # Gymnasium's wrappers never choose a task.
    custom_wrappers = [wrapper for wrapper in wrappers if not type(wrapper).__module__.startswith("gymnasium.")]
    outcome = "did not reset the environment" if started_task is _NO_TASK else f"started the task {started_task!r}"
    raise ValueError(
        f"{format_wrappers(custom_wrappers or wrappers)} {outcome} where the task {requested_task!r} was requested. "
        "Pass the options of reset() to every inner reset, or evaluate without that wrapper"
    )
