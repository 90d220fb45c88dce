"""Copies of the sub-environments that an `AsyncVectorEnv` runs in worker processes."""

import inspect
import io
import pickle
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv

from pse_envs.snapshot import EnvSnapshot


def fetch_sub_envs(env: AsyncVectorEnv[Any, Any]) -> list[gym.Env[Any, Any]]:
    """Return a copy of each sub-environment of `env`, in the state that it has in its worker process.

    Calling `env.env_fns` again would lose that state, and would overwrite files such as a `Monitor`'s log.

    Raises:
        TypeError: If a sub-environment cannot be copied.
    """
    attribute_name = _serialize_worker_env.__name__
    env.set_attr(attribute_name, _serialize_worker_env)
    results = env.call(attribute_name)
    env.call("__delattr__", attribute_name)
    for result in results:
        if isinstance(result, str):
            raise TypeError(result)
    return [pickle.loads(result).restore_env() for result in results]


def _serialize_worker_env() -> bytes | str:
    """Return a pickled snapshot of the calling worker's environment, or an error message: raising ends the worker."""
    try:
        # `AsyncVectorEnv.call` passes no `self` to an instance attribute, so the environment is read from its frame.
        frame: Any = inspect.currentframe()
        env = next(value for value in frame.f_back.f_locals.values() if isinstance(value, gym.Env))
        buffer = io.BytesIO()
        _WorkerPickler(buffer).dump(EnvSnapshot(env))
        return buffer.getvalue()
    except Exception as error:
        return str(error)


class _WorkerPickler(cloudpickle.Pickler):
    """Does not overwrite the methods of a class that the main process defined and sent to the worker by value."""

    def reducer_override(self, obj: Any) -> Any:
        reduction = super().reducer_override(obj)
        if isinstance(obj, type) and reduction is not NotImplemented and len(reduction) == 6:
            return *reduction[:5], partial(_initialize_new_class, reduction[5])
        return reduction


def _initialize_new_class(set_state: Callable[[type, Any], Any], cls: type, state: Any) -> None:
    if not any(isinstance(value, FunctionType) for value in vars(cls).values()):
        set_state(cls, state)
