"""Stable-Baselines3's PPO, DQN and SAC with the PSE loss."""

from pse_agents.sb3.agents import PSEDQN, PSEPPO, PSESAC
from pse_agents.sb3.demonstrations import record_demonstrations
from pse_agents.sb3.diagnostics import PSEWarning
from pse_agents.sb3.evaluation import SplitScoreCallback
from pse_agents.sb3.mixin import PSEMixin
from pse_agents.sb3.observation_filter import ImageFilterWrapper, learn_image_filter
from pse_agents.sb3.policy import greedy_policy
from pse_agents.sb3.vec_env import GymnasiumVecEnv

__all__ = [
    "PSEDQN",
    "PSEPPO",
    "PSESAC",
    "GymnasiumVecEnv",
    "ImageFilterWrapper",
    "PSEMixin",
    "PSEWarning",
    "SplitScoreCallback",
    "greedy_policy",
    "learn_image_filter",
    "record_demonstrations",
]
