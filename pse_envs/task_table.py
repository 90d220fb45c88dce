"""A user's tasks, validated and divided into disjoint splits."""

from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import astuple, is_dataclass
from itertools import chain, islice
from typing import Any, Self

import numpy as np

MAX_TASK_COUNT = 10**6


class TaskTable:
    """The splits of a `TaskSplit`. It is immutable, so the copies of an environment share it.

    Args:
        splits: The tasks of each split other than "all".

    Attributes:
        splits: A tuple of tasks for each split, and for "all".

    Raises:
        TypeError: If a split is not a collection of tasks.
        ValueError: If a task is None or appears twice, or a split has more than `MAX_TASK_COUNT` tasks.
    """

    def __init__(self, splits: Mapping[str, Iterable[Any]]) -> None:
        self.splits = {name: _list_tasks(tasks, name) for name, tasks in splits.items()}
        self._tasks_by_key: dict[Hashable, Any] = {}
        for name, tasks in self.splits.items():
            for task in tasks:
                key = make_task_key(task)
                if key in self._tasks_by_key:
                    raise self._make_overlap_error(task, name)
                self._tasks_by_key[key] = task
        self.splits["all"] = tuple(chain(*self.splits.values()))

    def parse_task(self, task: Any) -> Any:
        """Return the stored task that equals `task`.

        Raises:
            ValueError: If no split has it.
        """
        try:
            return self._tasks_by_key[make_task_key(task)]
        except KeyError, TypeError:
            examples = ", ".join(map(repr, self.splits["all"][:3]))
            raise ValueError(f"unknown task {task!r}: choose a task of one of the splits, such as {examples}") from None

    def _make_overlap_error(self, task: Any, name: str) -> ValueError:
        key = make_task_key(task)
        first_name = next(other for other, tasks in self.splits.items() if key in map(make_task_key, tasks))
        if first_name == name:
            return ValueError(f"the {name} split has the task {task!r} twice")
        return ValueError(f"the {first_name} and {name} splits overlap: both have the task {task!r}")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def make_task_key(task: Any) -> Hashable:
    """Return a hashable value that is equal for equal tasks, whether they are tuples, lists, arrays or dicts."""
    if isinstance(task, np.ndarray | np.generic):
        task = task.tolist()
    if isinstance(task, Mapping):
        return frozenset((name, make_task_key(value)) for name, value in task.items())
    if isinstance(task, list | tuple):
        return tuple(map(make_task_key, task))
    if is_dataclass(task) and not isinstance(task, Hashable):
        return type(task), make_task_key(astuple(task))
    return frozenset(task) if isinstance(task, Set) else task


def _list_tasks(tasks: Iterable[Any], name: str) -> tuple[Any, ...]:
    if isinstance(tasks, str | bytes) or not isinstance(tasks, Iterable):
        raise TypeError(f"{name} must be a collection of tasks, such as range(10) or ['a', 'b'], not {tasks!r}")
    if isinstance(tasks, set | frozenset):
        tasks = sorted(tasks)  # The order of a set of strings differs between processes.
    listed_tasks = tuple(islice(tasks, MAX_TASK_COUNT + 1))
    if len(listed_tasks) > MAX_TASK_COUNT:
        raise ValueError(f"{name} must have at most {MAX_TASK_COUNT:,} tasks")
    if any(task is None for task in listed_tasks):
        raise ValueError(f"{name} must not have the task None, which asks reset() for a random task")
    return listed_tasks
