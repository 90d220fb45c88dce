"""One configuration of the jumping task, shared by the single and the vector environment."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pse_envs.core import TaskSampler
from pse_envs.jumping.frames import WHITE, get_renderer
from pse_envs.jumping.grids import COLORS, GRAY, VALID_POSITIONS, Task, make_splits, parse_task
from pse_envs.jumping.rules import ACTION_NAMES, EXIT, JUMP_STEPS, Rules, get_automaton
from pse_envs.validation import check_flag, parse_choice


class JumpingSimulator:
    """Holds no episode state: its methods take a state index and a task index, as integers or as arrays.

    `JumpingEnv` documents the arguments, and the fields of `rules`.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        grid: str,
        split: str,
        split_seed: int,
        train_tasks: Collection[Sequence[int]] | None,
        train_only: bool,
        obs_type: str,
    ) -> None:
        for name, value in (rules._asdict() | {"train_only": train_only}).items():
            check_flag(value, name)
        if rules.colored and (rules.finish_jump or rules.two_obstacles):
            raise ValueError("finish_jump and two_obstacles need one of the gray ids (PSE/Jumping-...)")
        self._colors = COLORS if rules.colored else GRAY
        self._train_only = train_only
        self.splits = make_splits(grid, self._colors, split_seed, train_tasks)
        if train_only:
            self.splits = {"train": self.splits["train"]}
        self.split = parse_choice(self.splits, split, "split")
        self.task_sampler = TaskSampler(self.splits[self.split], self._parse_task)
        self.automaton = get_automaton(rules)
        self.renderer = get_renderer(rules)
        self._obs_type = parse_choice(("pixels", "state", "index"), obs_type, "obs_type")

        self.action_space: spaces.Space[Any] = spaces.Discrete(len(self.automaton.actions))
        self.observation_space: spaces.Space[Any]
        if self._obs_type == "pixels":
            self.observation_space = spaces.Box(0, WHITE, self.renderer.shape, np.uint8)
        elif self._obs_type == "index":
            self.observation_space = spaces.Discrete(len(self.automaton.x))
        else:
            low = np.array([-VALID_POSITIONS[-1], 0], np.float32)
            high = np.array([EXIT - VALID_POSITIONS[0], JUMP_STEPS // 2], np.float32)
            self.observation_space = spaces.Box(low, high)

    def _parse_task(self, value: Any) -> Task:
        task = parse_task(value, self._colors)
        if self._train_only and task not in self.splits["train"]:
            raise ValueError(f"{value!r} is not a training task, and the environment has train_only=True")
        return task

    def get_initial_indices(self, task: Task) -> tuple[int, int]:
        """Return the initial state index and the task index of `task`."""
        return self.automaton.get_initial_state(task), self.renderer.task_indices[task]

    def compute_observation(self, state_index: Any, task_index: Any) -> NDArray[Any]:
        """Return a new observation of `state_index` in `task_index`, or a batch if they are arrays."""
        x = self.automaton.x[state_index]
        y = self.automaton.y[state_index]
        if self._obs_type == "pixels":
            return self.renderer.render_frames(task_index, x, y)
        if self._obs_type == "index":
            return np.array(state_index, np.int64)[()]
        return np.array([x - self.automaton.position[state_index], y], np.float32).T

    def render_state(self, state_index: Any, task_index: Any) -> NDArray[np.uint8]:
        """Return an RGB frame of `state_index` in `task_index`, or a batch if they are arrays."""
        frames = self.renderer.render_frames(task_index, self.automaton.x[state_index], self.automaton.y[state_index])
        return frames.repeat(3 // frames.shape[-1], axis=-1)

    def make_action_error(self, action: object) -> ValueError:
        """Return the exception to raise for the invalid `action`."""
        choices = ", ".join(f"{index} ({ACTION_NAMES[index]})" for index in self.automaton.actions)
        return ValueError(f"invalid action {action!r}: choose from the integers {choices}")
