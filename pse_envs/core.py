"""The split names, and the choice of a task at reset, which all environment families share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SPLITS = ("train", "validation", "test", "all")


@dataclass(frozen=True)
class TaskSampler[TaskT]:
    """Chooses the task of each episode.

    Args:
        tasks: The tasks to sample from.
        parse: Validates a requested task, and returns it in canonical form.
    """

    tasks: Sequence[TaskT]
    parse: Callable[[Any], TaskT]

    def __call__(self, rng: np.random.Generator, options: Mapping[str, Any] | None = None) -> TaskT:
        """Return the task in the reset `options`, or else a uniform sample from `tasks`, drawn with `rng`.

        Raises:
            ValueError: If `options` has a key other than "task", or an invalid task.
        """
        if options:
            if unknown_keys := options.keys() - {"task"}:
                raise ValueError(f"unknown reset option {unknown_keys.pop()!r}: the only one is 'task'")
            if options["task"] is not None:
                return self.parse(options["task"])
        return self.tasks[int(rng.integers(len(self.tasks)))]
