"""The state of the play window, and the effect of each command on it. This module renders nothing."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from typing import Any, cast

import gymnasium as gym

from pse_envs.frame_stacking import FrameStacker
from pse_envs.jumping.env import JumpingEnv
from pse_envs.jumping.grids import COLORS
from pse_envs.jumping.rules import RIGHT
from pse_envs.nested import copy_arrays, get_row, stack_rows
from pse_envs.rollout import Policy, reset_policy, validate_actions
from pse_envs.validation import parse_choice

SPEEDS = (1, 2, 3, 5, 8, 12, 20, 30, 60)


class Session:
    """A sequence of episodes, controlled by the user, a policy or the expert. `play` documents the arguments.

    In step mode, time passes only when the user acts. In real time, the first key starts the clock, and from then on
    the agent moves right, `speed` steps a second, unless a key selects another action.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        env: gym.Env,
        policy: Policy | None,
        *,
        split: str | None,
        task: Any,
        speed: float,
        real_time: bool,
        watch: bool,
        frame_stack: int,
    ) -> None:
        if not SPEEDS[0] <= speed <= SPEEDS[-1]:
            raise ValueError(f"speed must be from {SPEEDS[0]} to {SPEEDS[-1]} steps a second, not {speed!r}")
        self.env = env
        self.base_env = cast(JumpingEnv, env.unwrapped)
        self.policy = policy
        self.frame_stack = frame_stack
        self.speed = speed
        self.real_time = real_time
        self.is_watching = watch
        self.split = parse_choice(self.base_env.splits, split or self.base_env.split, "split")
        self.solved_count = 0
        self.episode_count = 0
        self.start_task(self.tasks[0] if task is None else task)

    @property
    def tasks(self) -> Any:
        """The tasks of the current split."""
        return self.base_env.splits[self.split]

    def start_task(self, task: Any) -> None:
        """Start an episode of `task`, or raise `ValueError` if it is invalid."""
        observation, _ = self.env.reset(options={"task": task})
        reset_policy(self.policy)
        self.task = self.base_env.task
        self.episode_return = 0.0
        self.step_count = 0
        self.outcome = ""
        self.is_clock_running = False
        self._queued_action = RIGHT
        self._steps_due = 0.0
        self._is_assisted = False
        self._stacker = FrameStacker(self.env.observation_space, self.frame_stack)
        self._push_observation(observation)

    def restart_task(self) -> None:
        """Start the current task again."""
        self.start_task(self.task)

    def start_next_task(self) -> None:
        """Start the next task of the split."""
        self.start_task(self.tasks[bisect_right(self.tasks, self.task) % len(self.tasks)])

    def start_previous_task(self) -> None:
        """Start the previous task of the split."""
        self.start_task(self.tasks[bisect_left(self.tasks, self.task) - 1])

    def start_next_split(self) -> None:
        """Start the first task of the environment's next split."""
        names = list(self.base_env.splits)
        self.split = names[(names.index(self.split) + 1) % len(names)]
        self.start_task(self.tasks[0])

    def shift_task(self, position: int, height: int) -> None:
        """Add the offsets `position` and `height` to the task, unless the result is invalid."""
        with suppress(ValueError):
            self.start_task((self.task.position + position, self.task.height + height, self.task.color))

    def swap_color(self) -> None:
        """Start the task in the other color, if it has one."""
        if self.task.color in COLORS:
            self.start_task(self.task._replace(color=COLORS[1 - COLORS.index(self.task.color)]))

    def toggle_mode(self) -> None:
        """Switch between step mode and real time."""
        self.real_time = not self.real_time
        self.is_clock_running = False
        self._queued_action = RIGHT

    def toggle_watching(self) -> None:
        """Switch control between the user and the policy or expert. After an episode's end, restart it and watch."""
        self.is_watching = bool(self.outcome) or not self.is_watching
        self.is_clock_running = False
        if self.outcome:
            self.restart_task()

    def increase_speed(self) -> None:
        """Select the next higher of `SPEEDS`."""
        self.speed = next((speed for speed in SPEEDS if speed > self.speed), SPEEDS[-1])

    def decrease_speed(self) -> None:
        """Select the next lower of `SPEEDS`."""
        self.speed = next((speed for speed in reversed(SPEEDS) if speed < self.speed), SPEEDS[0])

    def submit_action(self, action: int) -> None:
        """Take the user's `action`: at once in step mode, and at the next step in real time."""
        if self.outcome or action not in self.env.action_space:
            return
        self.is_watching = False
        if not self.real_time:
            self._step_env(action)
        elif action != RIGHT or not self.is_clock_running:
            self.is_clock_running = True
            self._queued_action = action

    def advance_clock(self, seconds: float) -> None:
        """Take the steps that are due after `seconds` more."""
        if not (self.is_watching or self.is_clock_running):
            return
        self._steps_due += seconds * self.speed
        while self._steps_due >= 1 and not self.outcome:
            self._steps_due -= 1
            action = self._select_action() if self.is_watching else self._queued_action
            self._queued_action = RIGHT
            self._step_env(action)

    def _select_action(self) -> Any:
        self._is_assisted = True
        if self.policy is None:
            return self.base_env.expert_action()
        return get_row(validate_actions(self.policy(self._observations), self.env.action_space, 1), 0)

    def _push_observation(self, observation: Any) -> None:
        frames = stack_rows([copy_arrays(observation, self.env.observation_space)])
        self._observations = self._stacker.push_frames(frames)

    def _step_env(self, action: Any) -> None:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._push_observation(observation)
        self.episode_return += float(reward)
        self.step_count += 1
        if not (terminated or truncated):
            return
        if info["is_success"]:
            self.outcome = "Solved"
        elif not terminated:
            self.outcome = "Out of time"
        else:
            self.outcome = "Missed: walk into green" if self.task.color == "green" else "Crashed"
        if not self._is_assisted:
            self.episode_count += 1
            self.solved_count += info["is_success"]
