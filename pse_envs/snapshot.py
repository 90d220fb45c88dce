"""Independent copies of a wrapped environment, which evaluation can step without any effect on the original."""

import csv
import inspect
import io
import pickle
import queue
import random
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper

from pse_envs.redirection import has_reference, redirect_references
from pse_envs.task_split import TaskSplit
from pse_envs.wrapper_chain import list_layers

_LONG_LIST_LENGTH = 100
_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_CSV_WRITER_TYPE = type(csv.writer(io.StringIO()))
_VIDEO_TYPES = (gym.wrappers.RecordVideo, gym.wrappers.vector.RecordVideo)
_WINDOW_TYPES = (gym.wrappers.HumanRendering, gym.wrappers.vector.HumanRendering)
_DISABLED_TYPES = (*_VIDEO_TYPES, *_WINDOW_TYPES, gym.wrappers.PassiveEnvChecker)


class EnvSnapshot:
    """The state of a single or vector environment with all its wrappers, from which any number of copies are made.

    Unlike `deepcopy`, it also copies closures and the globals that a lambda uses, so that their references to an inner
    environment refer to the copy. Writable files become in-memory files, and locks become new locks. The copies share
    one copy of each PyTorch parameter, and share any object whose `__deepcopy__` returns `self`.

    Args:
        env: The environment.
        substitutes: Maps the `id` of an object in `env` to the object that the copies have in its place.

    Attributes:
        byte_count: The serialized size of one copy.

    Raises:
        TypeError: If a layer of `env` holds an object that cannot be copied.
    """

    def __init__(self, env: Any, substitutes: dict[int, Any] | None = None) -> None:
        try:
            pickler = _EnvPickler(substitutes or {})
            self._data = pickler.serialize_env(env)
        except Exception as error:
            raise TypeError(
                f"cannot copy {_find_uncopyable_layer(env, substitutes or {})} for evaluation: {error}. Keep that "
                "object in a class whose __deepcopy__ returns self, so that the copies share it"
            ) from error
        self.byte_count = len(self._data)
        self._shared_objects = pickler.shared_objects
        self._factories = pickler.factories
        self._redirected_envs = pickler.envs if has_reference(pickler.shared_code, pickler.envs) else []

    def restore_env(self) -> Any:
        """Return a copy whose wrappers have the types and settings of the original's."""
        return self._load_envs()[0]

    def make_frozen_copy(self) -> Any:
        """Return a copy that updates no running statistics, records no video and opens no window."""
        env, layers = self._load_envs()
        for layer in layers:
            _freeze_layer(layer)
        if self._redirected_envs:
            redirect_references(self._redirected_envs, layers)
        return env

    def _load_envs(self) -> tuple[Any, list[Any]]:
        objects = self._shared_objects.copy()
        for index, factory in self._factories.items():
            objects[index] = factory()
        unpickler = pickle.Unpickler(io.BytesIO(self._data))
        unpickler.persistent_load = objects.__getitem__  # type: ignore[method-assign]
        return unpickler.load(), unpickler.load()

    def __getstate__(self) -> dict[str, Any]:
        if self._redirected_envs:
            raise TypeError(
                f"cannot copy {self._redirected_envs[0]} from a worker process, because a wrapper's code refers to the "
                "environment through a global or nonlocal variable: use self.env or self.unwrapped"
            )
        return self.__dict__


def list_wrapper_generators(env: Any) -> list[Any]:
    """Return the random number generators that the wrappers of `env` own. A reset seed may not determine them."""
    base_env = list_layers(env)[-1]
    finder = _GeneratorFinder({id(base_env): None})
    with suppress(Exception):  # `EnvSnapshot` reports what cannot be copied.
        finder.serialize_env(env)
    return list(finder.generators.values())


class _EnvPickler(cloudpickle.Pickler):
    """Pickles an environment, and keeps aside the objects that copies share or create anew."""

    def __init__(self, substitutes: dict[int, Any]) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer)
        self.envs: list[Any] = []
        self.shared_objects: list[Any] = []
        self.shared_code: list[Any] = []
        self.factories: dict[int, Callable[[], Any]] = {}
        self._substitutes = substitutes
        self._indices: dict[int, tuple[int, Any]] = {}  # Holding each object keeps its id unique.

    def serialize_env(self, env: Any) -> bytes:
        """Return two pickles: `env`, and the list of all environments and wrappers in it."""
        self.dump(env)
        self.dump(self.envs.copy())
        return self._buffer.getvalue()

    def persistent_id(self, obj: Any) -> int | None:
        if type(obj) in (str, int, float, bool, tuple, dict):
            return None
        if id(obj) in self._indices:
            return self._indices[id(obj)][0]
        index = len(self.shared_objects)
        shared_object = obj
        if id(obj) in self._substitutes:
            shared_object = self._substitutes[id(obj)]
        elif _is_shared_code(obj):
            self.shared_code.append(obj)
        elif _is_torch_instance(obj, "nn.Parameter") or _is_torch_instance(obj, "jit.ScriptModule"):
            shared_object = deepcopy(obj)
        elif not _is_shared_data(obj):
            if (factory := _find_factory(obj)) is None:
                return None
            self.factories[index] = factory
            shared_object = None
        self.shared_objects.append(shared_object)
        self._indices[id(obj)] = (index, obj)
        return index

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, queue.Queue):
            raise TypeError("a copy of its queue would have no consumer")
        if not isinstance(obj, gym.Env | VectorEnv):
            return super().reducer_override(obj)
        self.envs.append(obj)
        if isinstance(obj, _VIDEO_TYPES):
            state = vars(obj) | {"recording": False, "recorded_frames": [], "render_history": []}
        elif isinstance(obj, _WINDOW_TYPES):
            state = vars(obj) | {"window": None, "clock": None}
        elif isinstance(obj, TaskSplit):
            state = obj.get_idle_state()
        elif isinstance(obj, SyncVectorEnv):
            state = vars(obj) | {"env_fns": []}
        elif getattr(type(obj).__getstate__, "__module__", "").startswith("gymnasium.wrappers"):
            state = vars(obj)  # The __getstate__ of the array conversion wrappers omits attributes that they need.
        elif _has_default_pickling(obj):
            state = vars(obj)  # Pickle's lookup of __setstate__ would recurse in a __getattr__ that forwards to `env`.
        else:
            return NotImplemented
        return object.__new__, (type(obj),), state, None, None, _set_attributes


class _GeneratorFinder(_EnvPickler):
    def __init__(self, substitutes: dict[int, Any]) -> None:
        super().__init__(substitutes)
        self.generators: dict[int, Any] = {}

    def persistent_id(self, obj: Any) -> int | None:
        if isinstance(obj, _GENERATOR_TYPES):
            self.generators[id(obj)] = obj
        return 0 if isinstance(obj, (gym.Space, *_GENERATOR_TYPES)) else super().persistent_id(obj)


def _has_default_pickling(obj: Any) -> bool:
    hooks = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
    has_hooks = any(getattr(type(obj), name, None) is not getattr(object, name, None) for name in hooks)
    return not has_hooks and isinstance(object.__getstate__(obj), dict)  # The state is a tuple if there are slots.


def _set_attributes(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)


def _is_shared_code(obj: Any) -> bool:
    """Return whether `obj` is code that is not copied, or a weak reference. Either may refer to the original."""
    if type(obj) is FunctionType:
        return "<" not in obj.__qualname__ and obj.__module__ != "__main__"
    return issubclass(type(obj), (type, weakref.ref, *weakref.ProxyTypes)) or hasattr(type(obj), "cache_info")


def _is_shared_data(obj: Any) -> bool:
    if isinstance(obj, ModuleType) or obj is sys.stdout or obj is sys.stderr:
        return True
    method = getattr(type(obj), "__deepcopy__", None)
    if not isinstance(method, FunctionType) or isinstance(obj, gym.Env | VectorEnv):
        return False
    # PyTorch's methods never return `self`, and some of them warn or raise.
    return not method.__module__.startswith("torch.") and deepcopy(obj) is obj


def _is_torch_instance(obj: Any, type_path: str) -> bool:
    torch = sys.modules.get("torch")  # This package does not import PyTorch.
    return torch is not None and issubclass(type(obj), attrgetter(type_path)(torch))


def _find_factory(obj: Any) -> Callable[[], Any] | None:
    """Return a function that creates each copy's replacement for `obj`, or None if `obj` is to be pickled."""
    if type(obj) is list and len(obj) > _LONG_LIST_LENGTH and set(map(type, obj)) <= {int, float}:
        return obj.copy  # The copies of a long episode history share its numbers.
    if isinstance(obj, _LOCK_TYPES):
        return threading.Lock if isinstance(obj, _LOCK_TYPES[0]) else threading.RLock
    if isinstance(obj, _CSV_WRITER_TYPE):
        return lambda: csv.writer(io.StringIO())
    if type(obj).__module__ == "tempfile" and hasattr(obj, "file"):  # A copy would delete the file when collected.
        obj = obj.file
    if not isinstance(obj, io.IOBase) or isinstance(obj, io.StringIO | io.BytesIO):
        return None
    if obj.closed or obj.writable():
        return io.StringIO if isinstance(obj, io.TextIOBase) else io.BytesIO
    if isinstance(obj, io.BufferedReader | io.TextIOWrapper):
        return partial(_open_in_memory, Path(obj.name).read_bytes(), getattr(obj, "encoding", None), obj.tell())
    return None


def _open_in_memory(content: bytes, encoding: str | None, position: int) -> Any:
    file = io.TextIOWrapper(io.BytesIO(content), encoding) if encoding else io.BytesIO(content)
    file.seek(position)
    return file


def _find_uncopyable_layer(env: Any, substitutes: dict[int, Any]) -> str:
    """Return the type name of the innermost layer of `env` that cannot be serialized."""
    layers = list_layers(env)
    if isinstance(layers[-1], SyncVectorEnv):
        layers += list_layers(layers[-1].envs[0])
    for layer in reversed(layers):
        try:
            _EnvPickler(substitutes).serialize_env(layer)
        except Exception:
            return type(layer).__name__
    return type(env).__name__


def _freeze_layer(layer: Any) -> None:
    if inspect.getattr_static(layer, "update_running_mean", None) is not None:
        layer.update_running_mean = False
    if "allow_early_resets" in vars(layer):  # SB3's Monitor may have been copied in mid-episode.
        layer.allow_early_resets = True
    if vars(layer).get("render_mode") == "human":
        layer.render_mode = None
    if issubclass(type(layer), _DISABLED_TYPES):
        layer.__class__ = _make_disabled_type(layer.__class__)
    if isinstance(layer, TaskSplit):
        layer.make_env = partial(_make_frozen_env, layer.make_env)


def _make_frozen_env(make_env: Callable[[Any], Any], task: Any) -> Any:
    env = make_env(task)
    for layer in list_layers(env) if isinstance(env, gym.Env) else []:
        _freeze_layer(layer)
    return env


@cache
def _make_disabled_type(wrapper_type: Any) -> type:
    """Return a subclass of `wrapper_type` in which Gymnasium's methods only forward, and a user's overrides remain."""
    library_type = next(base for base in _DISABLED_TYPES if issubclass(wrapper_type, base))
    forwarding_type = gym.Wrapper if issubclass(library_type, gym.Wrapper) else VectorWrapper
    methods = {name: getattr(forwarding_type, name) for name in ("reset", "step", "render", "close")}
    disabled_type = type(library_type.__name__, (library_type,), methods | {"__module__": library_type.__module__})
    if wrapper_type is library_type:
        return disabled_type
    return type(wrapper_type.__name__, (wrapper_type, disabled_type), {"__module__": wrapper_type.__module__})
