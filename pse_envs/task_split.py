"""Train, validation and test splits for any Gymnasium environment."""

import pickle
from collections.abc import Callable, Hashable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any, SupportsFloat

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import gymnasium as gym

from pse_envs.core import SPLITS, TaskSampler
from pse_envs.task_table import TaskTable, make_task_key
from pse_envs.validation import check_count, check_integer, parse_choice
from pse_envs.wrapper_chain import find_owners, format_wrappers, forwards_actions, list_active_wrappers


class TaskSplit(gym.Env[Any, Any]):
    """An environment that runs one task in each episode, and reports it in `info["task"]`.

    `reset` samples a task of `split`, or starts the one in `options={"task": ...}`. An attribute that this class lacks
    is read from the current task's environment, so wrappers that use `env.unwrapped` can go outside it.

    Args:
        make_env: A function that returns a new environment for a task, with the same spaces for every task. Or a
            Gymnasium id, whose tasks are reset seeds.
        train: The training tasks: numbers, strings, tuples, dicts or any hashable values.
        validation: The tasks for tuning.
        test: The tasks for the final evaluation.
        split: "train", "validation", "test" or "all": the tasks that `reset` samples from.
        cache_size: The number of task environments that stay open. The least recently used one is closed first.
        **env_kwargs: The arguments of `gym.make`, if `make_env` is an id.

    Attributes:
        task: The task of the current episode.
        has_seed_tasks: Whether the tasks are reset seeds.

    Raises:
        TypeError: If `make_env` is neither an id nor a function that returns an environment, or a split is not a
            collection.
        ValueError: If the splits overlap, `train` or `split` has no tasks, or an environment is unsuitable. Only the
            first two tasks of `split` are made here: `reset` checks each other task when it first starts it.
    """

    def __init__(
        self,
        make_env: Callable[[Any], gym.Env[Any, Any]] | str,
        train: Iterable[Any],
        validation: Iterable[Any] = (),
        test: Iterable[Any] = (),
        *,
        split: str = "train",
        cache_size: int = 8,
        **env_kwargs: Any,
    ) -> None:
        check_count(cache_size, "cache_size")
        self._cache_size = cache_size
        self._table = TaskTable({"train": train, "validation": validation, "test": test})
        self.split = parse_choice(SPLITS, split, "split")
        for name in ("train", self.split):
            if not self.splits[name]:
                raise ValueError(f"the {name} split must have at least one task")
        self.task = self.tasks[0]
        self.has_seed_tasks = isinstance(make_env, str)
        if isinstance(make_env, str):
            for task in self.splits["all"]:
                check_integer(task, 0, 2**64 - 1, f"a task of {make_env} is a reset seed, and")
            env = gym.make(make_env, **env_kwargs)
            # Unlike an id, a spec also works in a process that has not imported the module that registers it.
            self.make_env: Callable[[Any], gym.Env[Any, Any]] = partial(_make_from_spec, env.spec)
        elif not callable(make_env):
            raise TypeError(f"make_env must be a function from a task to an environment, or an id, not {make_env!r}")
        elif env_kwargs:
            raise TypeError(f"{', '.join(env_kwargs)}: environment arguments go with an id, not with a function")
        else:
            self.make_env = make_env
            env = make_env(self.task)
        _check_env(env, self.task)
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self._expected_spaces = deepcopy(_get_spaces(env))  # A wrapper may modify the public ones in place.
        self.metadata = dict(env.metadata)
        self.render_mode = env.render_mode
        self._envs = {self._get_cache_key(self.task): env}
        self._episode_env: gym.Env[Any, Any] | None = None
        self._assigned_attributes: dict[str, Any] = {}
        for task in self.tasks[1:2]:
            self._load_env(task)

    @property
    def splits(self) -> dict[str, tuple[Any, ...]]:
        """The tasks of "train", "validation", "test" and "all"."""
        return dict(self._table.splits)

    @property
    def tasks(self) -> tuple[Any, ...]:
        """The tasks that `reset` samples from."""
        return self._table.splits[self.split]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the sampling of tasks and, unless the tasks are reset seeds, the task's environment.
            options: `{"task": ...}` requests a task of any split instead, for this episode.

        Returns:
            The observation and the info.

        Raises:
            ValueError: If `options` is invalid, or the task's spaces differ from those of the first task.
        """
        super().reset(seed=seed)
        task = TaskSampler(self.tasks, self._table.parse_task)(self.np_random, options)
        self._episode_env = self._load_env(task)
        self.task = task
        if self.has_seed_tasks:
            seed = int(task)
        elif seed is None:
            seed = int(self.np_random.integers(2**31))  # Episodes must not depend on what the cache holds.
        observation, info = self._episode_env.reset(seed=seed)
        return observation, self._convert_info(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Apply `action` in the task's environment, and return its results with `info["task"]`.

        Raises:
            ResetNeeded: If no episode has started.
        """
        if self._episode_env is None:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() before step()")
        observation, reward, terminated, truncated, info = self._episode_env.step(action)
        return observation, reward, terminated, truncated, self._convert_info(info)

    def render(self) -> Any:
        """Render the current task's environment."""
        return self._load_env(self.task).render()

    def close(self) -> None:
        """Close every open task environment."""
        self._episode_env = None
        while self._envs:
            self._envs.popitem()[1].close()

    def expert_action(self) -> Any:
        """Return the action of the `expert_action` method of the current task's environment.

        Raises:
            ValueError: If it has no such method, or has it under a wrapper that may change actions.
        """
        env = self._load_env(self.task)
        if not (owners := find_owners(env, "expert_action")):
            raise ValueError("this environment has no expert: give a policy to record")
        inner_wrappers = list_active_wrappers(owners[0])
        outer_wrappers = [wrapper for wrapper in list_active_wrappers(env) if wrapper not in inner_wrappers]
        if wrappers := [wrapper for wrapper in outer_wrappers if not forwards_actions(wrapper)]:
            raise ValueError(
                f"{format_wrappers(wrappers)} inside make_env may change the expert's actions. Put it outside the "
                "TaskSplit, define expert_action() on it, or give a policy to record"
            )
        return owners[0].expert_action()

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set an attribute. One that belongs to the task's environment is set for every task, later ones included."""
        if name in dir(self) or not hasattr(self, name):
            return super().set_wrapper_attr(name, value, force=force)
        self._assigned_attributes[name] = value
        for env in self._envs.values():
            env.set_wrapper_attr(name, value)
        return True

    def get_idle_state(self) -> dict[str, Any]:
        """Return the attributes of a copy that has no episode in progress, and makes its own task environments."""
        return vars(self) | {"_envs": {}, "_episode_env": None}

    def _get_cache_key(self, task: Any) -> Hashable:
        return None if self.has_seed_tasks else make_task_key(task)

    def _convert_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Return `info` with the task, and without an `effective_action` from inside a wrapper that changes actions."""
        assert self._episode_env is not None
        if "effective_action" in info and not all(map(forwards_actions, list_active_wrappers(self._episode_env))):
            info = {key: value for key, value in info.items() if key != "effective_action"}
        return info | {"task": self.task}

    def _load_env(self, task: Any) -> gym.Env[Any, Any]:
        key = self._get_cache_key(task)
        env = self._envs.pop(key) if key in self._envs else self._make_task_env(task)
        self._envs[key] = env
        if len(self._envs) > self._cache_size:
            self._envs.pop(next(iter(self._envs))).close()
        return env

    def _make_task_env(self, task: Any) -> gym.Env[Any, Any]:
        env = self.make_env(task)
        _check_env(env, task)
        if any(env.unwrapped is other.unwrapped for other in self._envs.values()):
            raise ValueError(f"make_env({task!r}) reused another task's environment: it must return a new one")
        for name, space in _get_spaces(env).items():
            if space != self._expected_spaces[name]:
                env.close()
                raise ValueError(
                    f"all tasks must have the same spaces, but the {name} of the task {task!r} is "
                    f"{space}, which differs from {self._expected_spaces[name]} of the task {self.tasks[0]!r}"
                )
        for name, value in self._assigned_attributes.items():
            env.set_wrapper_attr(name, value)
        return env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "_envs" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._load_env(self.task).get_wrapper_attr(name)

    def __getstate__(self) -> bytes:
        state = self.get_idle_state()
        if self._episode_env is not None:
            state |= {"_envs": {self._get_cache_key(self.task): self._episode_env}, "_episode_env": self._episode_env}
        return bytes(cloudpickle.dumps(state))  # Unlike pickle, it serializes lambdas and local classes.

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


def _make_from_spec(spec: Any, _task: Any) -> gym.Env[Any, Any]:
    return gym.make(spec)


def _get_spaces(env: gym.Env[Any, Any]) -> dict[str, gym.Space[Any]]:
    return {"observation_space": env.observation_space, "action_space": env.action_space}


def _check_env(env: Any, task: Any) -> None:
    if not isinstance(env, gym.Env):
        raise TypeError(f"make_env({task!r}) must return a Gymnasium environment, not {env!r}")
    if wrappers := find_owners(env, "results_writer"):
        raise ValueError(
            f"{format_wrappers(wrappers)} inside make_env would overwrite its log each time that a task's environment "
            "is made again: put it outside the TaskSplit"
        )
    if wrappers := [layer for layer in find_owners(env, "update_running_mean") if layer.update_running_mean]:
        raise ValueError(
            f"{format_wrappers(wrappers)} inside make_env would keep separate statistics for each task, and have none "
            "for a held-out task: put it outside the TaskSplit"
        )
