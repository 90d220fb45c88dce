"""Jumping tasks, and the grids that split them into training and test tasks."""

from collections.abc import Collection
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pse_envs.validation import check_seed, parse_choice, parse_integer

VALID_POSITIONS = range(14, 48)
VALID_HEIGHTS = range(41)
GRAY = ("white",)
COLORS = ("green", "red")
ALL_COLORS = GRAY + COLORS

GRIDS = ("wide", "narrow", "random")
GRID_POSITIONS = range(20, 46)
GRID_HEIGHTS = range(10, 21)
TRAINING_CELL_COUNT = 18


class Task(NamedTuple):
    """The obstacle's position, the floor's height and the obstacle's color."""

    position: int
    height: int
    color: str = "white"

    def __deepcopy__(self, memo: Any) -> Task:
        """Return `self`: a task is immutable, and SB3 deep-copies `info` at every step."""
        return self


def parse_task(
    task: Any, colors: tuple[str, ...], positions: range = VALID_POSITIONS, heights: range = VALID_HEIGHTS
) -> Task:
    """Validate a task.

    Args:
        task: (position, height, color). The color is a name or an index in `ALL_COLORS`, and optional if it is white.
        colors: The valid colors.
        positions: The valid obstacle positions.
        heights: The valid floor heights.

    Returns:
        The task in canonical form.

    Raises:
        ValueError: If `task` is malformed or out of range.
    """
    lengths = (2, 3) if colors == GRAY else (3,)
    if not isinstance(task, tuple | list | np.ndarray) or len(task) not in lengths:
        form = "(position, height)" if colors == GRAY else f"(position, height, {' or '.join(map(repr, colors))})"
        raise ValueError(f"a task is {form}, not {task!r}")
    color = task[2] if len(task) == 3 else colors[0]
    if isinstance(color, int | np.integer) and color in range(len(ALL_COLORS)):
        color = ALL_COLORS[color]
    return Task(
        parse_integer(task[0], positions, "the obstacle position"),
        parse_integer(task[1], heights, "the floor height"),
        parse_choice(colors, color, "color"),
    )


def parse_cells(tasks: Any) -> tuple[tuple[int, int], ...]:
    """Return the unique (position, height) cells of the custom training `tasks`, sorted.

    Raises:
        ValueError: If `tasks` is empty, fills the grid, or has an item outside the grid.
    """
    if isinstance(tasks, str) or not isinstance(tasks, Collection) or not len(tasks):
        raise ValueError(f"train_tasks must be a list of (position, height), not {tasks!r}")
    cells = {parse_task(task, GRAY, GRID_POSITIONS, GRID_HEIGHTS)[:2] for task in tasks}
    if len(cells) == len(GRID_POSITIONS) * len(GRID_HEIGHTS):
        raise ValueError("the training tasks fill the grid, and leave none to test on")
    return tuple(sorted(cells))


def make_splits(
    grid: str, colors: tuple[str, ...], split_seed: int, train_tasks: Any = None
) -> dict[str, tuple[Task, ...]]:
    """Split the grid's cells into training and held-out tasks.

    Args:
        grid: One of `GRIDS`.
        colors: Each cell is a task in each of these colors.
        split_seed: Selects the training cells of the random grid.
        train_tasks: Custom training cells, which replace those of `grid`.

    Returns:
        The sorted tasks of each split.

    Raises:
        ValueError: If an argument is invalid.
    """
    check_seed(split_seed, "split_seed")
    cells = list(product(GRID_POSITIONS, GRID_HEIGHTS))
    match parse_choice(GRIDS, grid, "grid"):
        case _ if train_tasks is not None:
            train = set(parse_cells(train_tasks))
        case "wide":
            train = set(product(range(20, 46, 5), (10, 15, 20)))
        case "narrow":
            train = set(product(range(28, 39, 2), (13, 15, 17)))
        case _:
            # NumPy freezes RandomState's stream, and not Generator's: a seed names the same grid in every release.
            indices = np.random.RandomState(split_seed).permutation(len(cells))
            train = {cells[index] for index in indices[:TRAINING_CELL_COUNT]}
    test = set(cells) - train
    neighbors = {(x + dx, y + dy) for x, y in train for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))}
    splits = {"train": train, "validation": test & neighbors, "test": test, "all": set(cells)}
    return {
        name: tuple(sorted(Task(*cell, color) for cell in split for color in colors)) for name, split in splits.items()
    }
