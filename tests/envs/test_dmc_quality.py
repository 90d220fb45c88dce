"""The pixel error of `quality="fast"`, against `quality="reference"`."""

import gymnasium as gym
import numpy as np
import pytest

from pse_envs.dmc.settings import CONTROL_TASKS, PAPER_TASKS

VIDEOS = ("grass-1", "astronaut-2", "gravel-2")


def measure_pixel_error(task_name, **kwargs):
    """Return the mean absolute difference, of 255, over one step of an episode in front of each of `VIDEOS`."""
    frames = {}
    for quality in ("fast", "reference"):
        with gym.make(CONTROL_TASKS[task_name].env_id, quality=quality, action_repeat=20, **kwargs) as env:
            env.action_space.seed(0)
            frames[quality] = []
            for seed, video in enumerate(VIDEOS):
                env.reset(seed=seed, options={"task": None if kwargs.get("difficulty") == "none" else video})
                frames[quality].append(env.step(env.action_space.sample())[0])
    return np.abs(np.subtract(*frames.values(), dtype=int)).mean()


@pytest.mark.parametrize(
    ("task_name", "difficulty"),
    [
        pytest.param(name, difficulty, marks=[] if (name, difficulty) == ("walker-walk", "hard") else pytest.mark.slow)
        for name in PAPER_TASKS
        for difficulty in ("paper", "hard", "none")
    ],
)
def test_pixel_error_of_paper_task_is_below_one(task_name, difficulty):
    assert 0 < measure_pixel_error(task_name, difficulty=difficulty) < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_name", "kwargs"),
    [
        ("cartpole-swingup", {"size": 48}),
        ("cartpole-swingup", {"size": 64}),
        ("walker-walk", {"size": 128}),
        ("walker-walk", {"camera_id": 1}),
        ("manipulator-bring-ball", {}),  # Its field of view is 4 degrees.
        ("humanoid-walk", {}),
    ],
)
def test_pixel_error_of_other_view_is_below_one(task_name, kwargs):
    assert 0 < measure_pixel_error(task_name, **kwargs) < 1
