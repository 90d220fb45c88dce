"""Redirection to an environment's copy of the references that copying cannot replace.

Classes and module-level functions are not copied. If one of them reads the environment through a global or nonlocal
variable, it would read the original. While such a copy steps, the original's layers therefore take the copy's
attributes.
"""

import gc
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import getattr_static
from types import CodeType, FunctionType, ModuleType
from typing import Any

_MAX_VISITED_OBJECTS = 20_000
_LIBRARIES = {"cloudpickle", "gymnasium", "numpy", "pse_envs", "stable_baselines3", "torch"}


def has_reference(roots: Sequence[Any], targets: Sequence[Any]) -> bool:
    """Return whether a breadth-first search from the classes, functions and weak references `roots` finds `targets`."""
    if any(issubclass(type(root), weakref.ProxyTypes) for root in roots):  # A proxy does not expose its referent.
        return True
    target_ids = set(map(id, targets))
    pending = deque(roots)
    visited: dict[int, Any] = {}
    while pending and len(visited) < _MAX_VISITED_OBJECTS:
        value = pending.popleft()
        if id(value) in target_ids:
            return True
        if id(value) not in visited:
            visited[id(value)] = value
            pending.extend(filter(gc.is_tracked, _list_referents(value)))
    return False


def redirect_references(originals: Sequence[Any], copies: Sequence[Any]) -> None:
    """Make each layer in `originals` an alias of its counterpart in `copies` while a method of a copy runs."""

    def call_redirected(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        saved_attributes = list(map(vars, originals))
        try:
            for original, copy in zip(originals, copies, strict=True):
                original.__dict__ = vars(copy)
            return method(*args, **kwargs)
        finally:
            for original, attributes in zip(originals, saved_attributes, strict=True):
                original.__dict__ = attributes

    for layer in copies:
        for name in ("reset", "step", "expert_action"):
            if getattr_static(layer, name, None) is not None:
                setattr(layer, name, partial(call_redirected, getattr(layer, name)))


def _list_referents(value: Any) -> list[Any]:
    if issubclass(type(value), weakref.ref):
        return [value()]
    if not issubclass(type(value), type | FunctionType):
        return [] if issubclass(type(value), ModuleType) else gc.get_referents(value)
    package = str(value.__module__).partition(".")[0]
    if package in _LIBRARIES or package in sys.stdlib_module_names:
        return []
    if isinstance(value, type):
        return [*value.__bases__, *vars(value).values()]
    global_values = [value.__globals__.get(name) for name in _iterate_names(value.__code__)]
    return [*global_values, value.__closure__, value.__defaults__, value.__kwdefaults__]


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
