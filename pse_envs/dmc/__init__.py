"""The Distracting Control Suite (Stone et al. 2021), on dm_control."""

from pse_envs.dmc.forks import register_fork_hooks

register_fork_hooks()
