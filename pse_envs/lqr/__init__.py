"""Linear-quadratic control from observations with spurious coordinates (Song et al. 2020)."""

import gymnasium as gym

LQR_ID = "PSE/LQR-v0"


def register_envs() -> None:
    """Register `LQR_ID`."""
    gym.register(
        LQR_ID,
        entry_point="pse_envs.lqr.env:LQREnv",
        vector_entry_point="pse_envs.lqr.vector_env:make_vector_env",
        max_episode_steps=100,
    )
