"""Rendering of the jumping task.

The task has only a few thousand distinct rows of pixels. They are computed once, and a frame is then 60 lookups.
The same lookup renders one frame or a batch, and needs no special case for clipping or overlap.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pse_envs.jumping.grids import COLORS, GRAY, VALID_HEIGHTS, VALID_POSITIONS, Task
from pse_envs.jumping.rules import (
    AGENT_HEIGHT,
    AGENT_WIDTH,
    EXIT,
    JUMP_STEPS,
    OBSTACLE_HEIGHT,
    OBSTACLE_WIDTH,
    Rules,
    get_obstacle_positions,
)

SIZE = 60
WHITE = 255
OBSTACLE_PIXEL = {"white": (128,), "green": (0, 128, 0), "red": (128, 0, 0)}

# The content of a row apart from the agent: nothing, a white line, or one of the obstacles.
_EMPTY, _LINE, _FIRST_OBSTACLE = range(3)


class FrameRenderer:
    """Renders upright uint8 frames from a task index and the agent's coordinates.

    Args:
        rules: The rules, which determine the obstacles and the number of channels.

    Attributes:
        task_indices: The index of every valid task.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        colors = COLORS if rules.colored else GRAY
        obstacles = [(position, color) for position in VALID_POSITIONS for color in colors]
        self.shape = (SIZE, SIZE, len(OBSTACLE_PIXEL[colors[0]]))

        # rows[content, 0 without the agent or else 1 + its x], filled from back to front.
        rows = np.zeros((_FIRST_OBSTACLE + len(obstacles), EXIT + 2, *self.shape[1:]), np.uint8)
        for x in range(EXIT + 1):
            rows[:, 1 + x, x : x + AGENT_WIDTH] = WHITE
        for row, (position, color) in zip(rows[_FIRST_OBSTACLE:], obstacles, strict=True):
            for left in get_obstacle_positions(position, rules):
                row[:, left : left + OBSTACLE_WIDTH] = OBSTACLE_PIXEL[color]
        rows[:, :, [0, -1]] = rows[_LINE] = WHITE
        self._rows = rows.reshape(-1, *self.shape[1:])

        y = np.arange(SIZE)[::-1]
        floor = np.array(VALID_HEIGHTS)[:, None]
        obstacle = _FIRST_OBSTACLE + np.arange(len(obstacles))[:, None, None]
        content = np.where((floor <= y) & (y < floor + OBSTACLE_HEIGHT), obstacle, _EMPTY)
        content = np.where((y == floor) | (y == 0) | (y == SIZE - 1), _LINE, content)
        self._task_rows = (content * rows.shape[1]).reshape(-1, SIZE)

        tasks = [Task(position, height, color) for position, color in obstacles for height in VALID_HEIGHTS]
        self.task_indices = {task: index for index, task in enumerate(tasks)}
        self._floor_heights = np.array([task.height for task in tasks])

        bottom = np.arange(VALID_HEIGHTS.stop + JUMP_STEPS // 2)[:, None, None]
        self._agent_rows = ((bottom <= y) & (y < bottom + AGENT_HEIGHT)) * np.arange(1, EXIT + 2)[:, None]

    def render_frames(self, task_index: Any, x: Any, y: Any) -> NDArray[np.uint8]:
        """Return a new frame if `task_index`, `x` and `y` are integers, or a batch of frames if they are arrays."""
        agent_rows = self._agent_rows[self._floor_heights[task_index] + y, x]
        return self._rows.take(self._task_rows[task_index] + agent_rows, axis=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return get_renderer, (self._rules,)


@cache
def get_renderer(rules: Rules) -> FrameRenderer:
    """Return the renderer that all environments with these `rules` share, including copies and pickles."""
    return FrameRenderer(rules)
