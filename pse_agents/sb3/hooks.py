"""Observing the calls of one object's method, where its library has no callback for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


class MethodHook:
    """Replaces the method `name` of `owner`, and of no other instance, until `remove` is called.

    Subclasses define `__call__`, which runs `call_original`. A hook is not a closure, so a deep copy of `owner` calls
    its own method.
    """

    def __init__(self, owner: object, name: str) -> None:
        self.owner = owner
        self.name = name
        self._instance_method = vars(owner).get(name)
        self.call_original = self._instance_method or partial(getattr(type(owner), name), owner)
        setattr(owner, name, self)

    def remove(self) -> None:
        """Restore the replaced method."""
        if self._instance_method is None:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self._instance_method)


class _ResultHook(MethodHook):
    def __init__(self, owner: object, name: str, on_result: Callable[[Any], None]) -> None:
        super().__init__(owner, name)
        self._on_result = on_result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.call_original(*args, **kwargs)
        self._on_result(result)
        return result


@contextmanager
def observe_results(owner: object, name: str, on_result: Callable[[Any], None]) -> Iterator[None]:
    """Within the block, call `on_result` with each result of the method `name` of `owner`."""
    hook = _ResultHook(owner, name, on_result)
    try:
        yield
    finally:
        hook.remove()
