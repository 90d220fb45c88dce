"""Times Distracting DM Control against `distracting-control` and plain dm_control, with a DAVIS-format background."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.speed.dmc_frames import cache_training_frames
from benchmarks.speed.dmc_vector import iterate_vector_cases
from benchmarks.speed.envs import make_stepper
from benchmarks.speed.oracle import load_paper_oracle, write_davis_frames
from benchmarks.speed.timing import Case, Work
from pse_envs.dmc.physics import suite
from pse_envs.dmc.quality import DEFAULT_SIZE
from pse_envs.dmc.settings import PAPER_TASKS, ControlTask

ORACLE_NAME = "distracting-control"
FRAME_COUNT = 80  # About the length of a DAVIS video.
ERROR_PHOTOS = ("astronaut", "gravel")
HARD_ERROR_FRAME_COUNT = 8
ACTION_VALUE = 0.3
STEP_COUNT = 10


def iterate_cases() -> Iterator[Case]:
    """Yield the cases of each task, and then those of the vector environment."""
    os.environ.setdefault("LP_NUM_THREADS", "0")  # All implementations render on one core.
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_directory = Path(temporary_directory, "videos")
        write_davis_frames(video_directory / "astronaut", "astronaut", FRAME_COUNT)
        write_davis_frames(video_directory / "gravel", "gravel", 1)
        still_directory = Path(temporary_directory, "stills")
        for photo_name in ERROR_PHOTOS:
            write_davis_frames(still_directory / photo_name, photo_name, 1)
        for task in PAPER_TASKS.values():
            yield from _iterate_task_cases(task, video_directory, still_directory)
        yield from iterate_vector_cases(video_directory)


def _iterate_task_cases(task: ControlTask, video_directory: Path, still_directory: Path) -> Iterator[Case]:
    pixel_errors = measure_pixel_errors(task, still_directory)
    oracle = load_paper_oracle(task, 0, video_directory, "astronaut")
    oracle.reset()
    oracle_step = Work(ORACLE_NAME, partial(_step_oracle, oracle, task.action_repeat))
    control_env = suite.load(task.domain_name, task.task_name, task_kwargs={"random": 0})
    control_env.reset()
    control_step = Work("dm_control, no distractors", partial(_step_control_env, control_env, task.action_repeat))

    for quality, pixel_error in pixel_errors.items():
        cache_training_frames(video_directory, quality)
        with gym.make(task.env_id, backgrounds=video_directory, quality=quality) as env:
            note = f"pixel error {pixel_error:.2f}"
            if quality == "reference":
                yield Case(Work(f"{task.name}: a step, reference quality", make_stepper(env, 1)), oracle_step, note)
                continue
            step = Work(f"{task.name}: a step", make_stepper(env, STEP_COUNT), STEP_COUNT)
            yield Case(step, oracle_step, note)
            yield Case(step, control_step)
            yield Case(Work(f"{task.name}: a reset", env.reset), Work(ORACLE_NAME, oracle.reset))

    make_hard_env = partial(gym.make, task.env_id, difficulty="hard", backgrounds=still_directory)
    with make_hard_env() as env, make_hard_env(quality="reference") as reference_env:
        errors = [
            np.abs(np.subtract(env.reset(seed=seed)[0], reference_env.reset(seed=seed)[0], dtype=int))
            for seed in range(HARD_ERROR_FRAME_COUNT)
        ]
        step = Work(f"{task.name}: a step at hard", make_stepper(env, STEP_COUNT), STEP_COUNT)
        yield Case(step, control_step, f"pixel error {np.mean(errors):.2f}")
    oracle.physics.free()
    control_env.physics.free()


def measure_pixel_errors(task: ControlTask, still_directory: Path) -> dict[str, float]:
    """Compare 3 frames with the oracle's, in front of each of `ERROR_PHOTOS`.

    Args:
        task: The dm_control task.
        still_directory: A directory with a one-frame video of each photo.

    Returns:
        For each quality, the mean absolute difference on a scale of 0 to 255, for the photo where it is largest.
    """
    errors = {"fast": 0.0, "reference": 0.0}
    for photo_name in ERROR_PHOTOS:
        oracle = load_paper_oracle(task, 0, still_directory, photo_name)
        oracle.reset()
        expected = np.array([_step_oracle(oracle, task.action_repeat) for _ in range(3)], float)
        for quality in errors:
            with gym.make(task.env_id, backgrounds=still_directory, quality=quality) as env:
                env.reset(seed=0, options={"task": photo_name})
                actual = [env.step(np.full(env.action_space.shape or (), ACTION_VALUE))[0] for _ in expected]
            errors[quality] = max(errors[quality], np.abs(actual - expected).mean())
    return errors


def _step_oracle(oracle: Any, action_repeat: int) -> Any:
    """Make one agent step, and return its last frame."""
    for _ in range(action_repeat):
        time_step = oracle.step(np.full(oracle.action_spec().shape, ACTION_VALUE))
    return time_step.observation["pixels"]


def _step_control_env(control_env: Any, action_repeat: int) -> Any:
    """Make one agent step in plain dm_control, and render only its last frame."""
    action = np.full(control_env.action_spec().shape, ACTION_VALUE)
    for _ in range(action_repeat):
        control_env.step(action)
    return control_env.physics.render(DEFAULT_SIZE, DEFAULT_SIZE, camera_id=0)
