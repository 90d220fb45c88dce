"""A batch of jumping tasks as a numeric array, which DLPack can export."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np

from pse_envs.jumping.grids import ALL_COLORS, Task


class TaskArray(np.ndarray[Any, Any]):
    """Integer rows of (position, height, index in `ALL_COLORS`).

    An integer index, iteration and `tolist` give `Task`s, as the object array of a `SyncVectorEnv` does. A row of
    zeros, for a sub-environment that reports no task, gives None.
    """

    @classmethod
    def from_tasks(cls, tasks: Iterable[Task]) -> TaskArray:
        """Return the array that has one row for each of `tasks`."""
        return np.array([(task.position, task.height, ALL_COLORS.index(task.color)) for task in tasks]).view(cls)

    def __getitem__(self, key: Any) -> Any:
        selection = np.asarray(self)[key]
        if isinstance(key, tuple) or self.shape[1:] != (len(Task._fields),):
            return selection
        if selection.ndim > 1:
            return selection.view(TaskArray)
        return _make_task(*selection.tolist())

    def __iter__(self) -> Iterator[Any]:
        if self.shape[1:] != (len(Task._fields),):
            return iter(np.asarray(self))
        return starmap(_make_task, np.asarray(self).tolist())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return the results of ufuncs, which are not tasks, as plain arrays."""
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return f"TaskArray({self.tolist()})"

    def tolist(self) -> Any:
        """Return the tasks as a list."""
        return list(self)


@cache
def _make_task(position: int, height: int, color_index: int) -> Task | None:
    return Task(position, height, ALL_COLORS[color_index]) if position else None
