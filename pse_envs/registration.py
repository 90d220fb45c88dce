"""Registration of every environment family with Gymnasium."""

from importlib import import_module
from importlib.util import find_spec

import gymnasium as gym

from pse_envs import jumping, lqr
from pse_envs.dmc.settings import CONTROL_TASKS

DMC_IDS = tuple(task.env_id for task in CONTROL_TASKS.values())
ENV_IDS = (*jumping.JUMPING_IDS, lqr.LQR_ID, *DMC_IDS)


def register_envs() -> None:
    """Register every id in `ENV_IDS`, and the rules by which `NumpyToTorch` converts their tasks."""
    jumping.register_envs()
    lqr.register_envs()
    register_dmc_envs()
    if find_spec("array_api_compat"):  # Gymnasium's conversion wrappers cannot be imported without this package.
        import_module("pse_envs.array_conversion")


def register_dmc_envs() -> None:
    """Register the ids in `DMC_IDS`."""
    for task in CONTROL_TASKS.values():
        gym.register(
            task.env_id,
            entry_point="pse_envs.dmc.make:make",
            vector_entry_point="pse_envs.dmc.make:make_vector_env",
            kwargs={"domain_name": task.domain_name, "task_name": task.task_name},
        )
