"""Loads, resets and steps dm_control's environments without OpenGL."""

from importlib import import_module
from typing import Any

from pse_envs.dmc.gl import import_control_suite

suite = import_control_suite()  # A direct import of dm_control would fix the OpenGL backend.
mujoco = import_module("dm_control.mujoco")

EPISODE_STEP_COUNT = 1000  # The time limit of every task, in control steps.
SKY_ASSET_NAME = "./common/skybox.xml"
MINIMAL_SKY_ASSET = b"""
<mujoco><asset><texture name="skybox" type="skybox" builtin="flat" width="1" height="1"/></asset></mujoco>
"""


def load_skyless_control_env(domain_name: str, task_name: str) -> Any:
    """Return `suite.load(domain_name, task_name)` without the texels of its sky, which take 11.5 MB in each model."""
    assets = suite.common.ASSETS
    sky_asset = assets[SKY_ASSET_NAME]
    assets[SKY_ASSET_NAME] = MINIMAL_SKY_ASSET
    try:
        return suite.load(domain_name, task_name)
    finally:
        assets[SKY_ASSET_NAME] = sky_asset


def reset_control_env(control_env: Any) -> None:
    """Reset the dm_control environment `control_env`, and create no OpenGL context.

    A task with a height field uploads its terrain `if physics.contexts`, and that property creates a context.
    """
    physics = control_env.physics
    if not physics.model.nhfield:
        control_env.reset()
        return
    physics.__init__(physics.data)  # This frees any context of `physics.render`, which has the previous terrain.
    physics_class = type(physics)
    physics.__class__ = type(physics_class.__name__, (physics_class,), {"contexts": None})
    try:
        control_env.reset()
    finally:
        physics.__class__ = physics_class


def step_control_env(control_env: Any, action: Any) -> float:
    """Make one control step, and return its reward. Unlike `control_env.step`, it computes no observation."""
    physics = control_env.physics
    task = control_env.task
    task.before_step(action, physics)
    physics.step(round(control_env.control_timestep() / physics.timestep()))
    task.after_step(physics)
    return float(task.get_reward(physics))
