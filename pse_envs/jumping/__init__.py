"""The jumping task of des Combes et al. (2018), in gray and in color."""

import gymnasium as gym

from pse_envs.jumping.grids import GRIDS


def get_jumping_id(grid: str, colored: bool = False) -> str:
    """Return the current id of the jumping task on `grid`, with red and green obstacles if `colored`."""
    return f"PSE/{'Colored' if colored else ''}Jumping-{grid.title()}-v0"


_KWARGS_BY_ID = {
    get_jumping_id(grid, colored): {"grid": grid, "colored": colored} for colored in (False, True) for grid in GRIDS
}
JUMPING_IDS = tuple(_KWARGS_BY_ID)


def register_envs() -> None:
    """Register the ids in `JUMPING_IDS`."""
    for env_id, kwargs in _KWARGS_BY_ID.items():
        gym.register(
            env_id,
            entry_point="pse_envs.jumping.env:JumpingEnv",
            vector_entry_point="pse_envs.jumping.vector_env:make_vector_env",
            max_episode_steps=600,
            kwargs=kwargs,
        )
