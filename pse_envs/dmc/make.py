"""The entry points of the DM Control ids, which defer the import of MuJoCo until an environment is created."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from pse_envs.dmc.extra import require_extra
from pse_envs.rendering import RenderableEnv


def make(**kwargs: Any) -> gym.Env[Any, Any]:
    """Create a Distracting DM Control environment.

    Args:
        **kwargs: The parameters of `pse_envs.dmc.env.DistractingEnv`.

    Returns:
        The environment.

    Raises:
        DependencyNotInstalled: If the `dmc` extra is not installed.
    """
    require_extra()
    from pse_envs.dmc.env import DistractingEnv

    return DistractingEnv(**kwargs)


make.metadata = RenderableEnv.metadata  # type: ignore[attr-defined]


def make_vector_env(
    num_envs: int = 1,
    *,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **kwargs: Any,
) -> VectorEnv[Any, Any, Any]:
    """Create the environment of `gym.make_vec`.

    Args:
        num_envs: The number of sub-environments.
        max_episode_steps: A time limit in addition to dm_control's.
        render_mode: None or "rgb_array".
        autoreset_mode: An `AutoresetMode`, or its name or value.
        **kwargs: The other parameters of `pse_envs.dmc.env.DistractingEnv`.

    Returns:
        The vector environment.

    Raises:
        DependencyNotInstalled: If the `dmc` extra is not installed.
        ValueError: If an argument is invalid.
    """
    require_extra()
    from pse_envs.dmc.env import DistractingEnv
    from pse_envs.dmc.vector_env import DistractingVectorEnv

    return DistractingVectorEnv(DistractingEnv(**kwargs), num_envs, max_episode_steps, render_mode, autoreset_mode)
