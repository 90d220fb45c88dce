"""The play window: its key bindings, its text panel and its event loop."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym

from pse_envs.jumping.rules import JUMP, LEFT, RIGHT
from pse_envs.play.session import Session
from pse_envs.rollout import Policy
from pse_envs.window import (
    DIM_COLOR,
    FAILURE_COLOR,
    NO_DISPLAY_MESSAGE,
    SUCCESS_COLOR,
    TEXT_COLOR,
    Line,
    Window,
    has_display,
    is_close_event,
    pygame,
)

FPS = 60
MAX_TICK_SECONDS = 0.1  # A stall, such as dragging the window, must not run the agent into the obstacle.
REPEAT_DELAY_MS = 300
REPEAT_INTERVAL_MS = 60

# The keys are pygame's key names or typed characters, so that symbols work on any keyboard layout.
COMMANDS: dict[str, Callable[[Session], None]] = {
    "right": partial(Session.submit_action, action=RIGHT),
    "left": partial(Session.submit_action, action=LEFT),
    **dict.fromkeys(("up", "space"), partial(Session.submit_action, action=JUMP)),
    "m": Session.toggle_mode,
    **dict.fromkeys(("+", "="), Session.increase_speed),
    "-": Session.decrease_speed,
    "r": Session.restart_task,
    "n": Session.start_next_task,
    "p": Session.start_previous_task,
    "tab": Session.start_next_split,
    "a": partial(Session.shift_task, position=-1, height=0),
    "d": partial(Session.shift_task, position=1, height=0),
    "w": partial(Session.shift_task, position=0, height=1),
    "s": partial(Session.shift_task, position=0, height=-1),
    "c": Session.swap_color,
    "e": Session.toggle_watching,
}


def play(
    env: gym.Env,
    policy: Policy | None = None,
    *,
    split: str | None = None,
    task: Any = None,
    speed: float = 8,
    real_time: bool = False,
    watch: bool = False,
    frame_stack: int = 1,
) -> None:
    """Open the play window, and return when the user closes it.

    Args:
        env: A jumping environment, made with `render_mode="rgb_array"`.
        policy: Controls the agent from the start, instead of the expert. It is as in `evaluate`, with batches of one.
        split: The tasks to iterate over. By default, the environment's.
        task: The first task. By default, the first of the split.
        speed: Steps a second, in real time and while watching.
        real_time: Whether to step by the clock instead of once for each key press.
        watch: Whether the expert controls the agent from the start.
        frame_stack: As in `evaluate`.

    Raises:
        ValueError: If an argument is invalid.
        OSError: If there is no display.
    """
    if env.render_mode != "rgb_array":
        raise ValueError("play() needs an environment made with render_mode='rgb_array'")
    session = Session(
        env,
        policy,
        split=split,
        task=task,
        speed=speed,
        real_time=real_time,
        watch=watch or policy is not None,
        frame_stack=frame_stack,
    )
    if not has_display():
        raise OSError(NO_DISPLAY_MESSAGE)
    with closing(Window(env.spec.id if env.spec else "pse")) as window:
        pygame.key.set_repeat(REPEAT_DELAY_MS, REPEAT_INTERVAL_MS)
        while True:
            frame: Any = env.render()
            window.render_frame(frame, _format_status(session) + _format_key_bindings(session))
            session.advance_clock(min(window.limit_frame_rate(FPS), MAX_TICK_SECONDS))
            for event in pygame.event.get():
                if is_close_event(event):
                    return
                if event.type == pygame.KEYDOWN:
                    character = getattr(event, "unicode", "")
                    if command := COMMANDS.get(character) or COMMANDS.get(pygame.key.name(event.key)):
                        command(session)


def _get_controller_name(session: Session) -> str:
    return "expert" if session.policy is None else "policy"


def _format_status(session: Session) -> list[Line]:
    task = session.task
    task_text = f"obstacle {task.position}, floor {task.height}"
    if task.color != "white":
        task_text += f", {task.color}"
    index_text = "task not in it"
    if task in session.tasks:
        index_text = f"task {session.tasks.index(task) + 1} of {len(session.tasks)}"
    if session.outcome:
        status = (session.outcome, SUCCESS_COLOR if session.outcome == "Solved" else FAILURE_COLOR)
    elif session.is_watching:
        status = (f"The {_get_controller_name(session)} is playing", TEXT_COLOR)
    elif session.real_time and not session.is_clock_running:
        status = ("Press Right to start", TEXT_COLOR)
    else:
        status = ("Your turn", TEXT_COLOR)
    speed_color = TEXT_COLOR if session.real_time or session.is_watching else DIM_COLOR
    return [
        ("Outcome", *status),
        ("Score", f"{session.episode_return:g} after {session.step_count} steps", TEXT_COLOR),
        ("Task", task_text, TEXT_COLOR),
        ("Split", f"{session.split}, {index_text}", TEXT_COLOR),
        ("Mode", "real time" if session.real_time else "one step per key", TEXT_COLOR),
        ("Speed", f"{session.speed:g} steps a second", speed_color),
        ("You solved", f"{session.solved_count} of {session.episode_count}", TEXT_COLOR),
        ("", "", TEXT_COLOR),
    ]


def _format_key_bindings(session: Session) -> list[Line]:
    descriptions = {
        "Right": "move right",
        "Up, Space": "jump",
        "Left": "move left",
        "M": "step per key / real time",
        "+  -": "faster, slower",
        "R": "retry",
        "N  P": "next, previous task",
        "Tab": "next split",
        "A  D  W  S": "move obstacle, floor",
        "C": "swap color",
        "E": f"watch the {_get_controller_name(session)} / take over",
        "Esc": "quit",
    }
    if LEFT not in session.env.action_space:
        del descriptions["Left"]
    if session.task.color == "white":
        del descriptions["C"]
    return [(key, description, DIM_COLOR) for key, description in descriptions.items()]
