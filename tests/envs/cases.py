"""Environments and policies that several test modules use."""

import gymnasium as gym
import numpy as np

from pse_envs import JUMPING_IDS, LQR_ID
from pse_envs.dmc.settings import PAPER_TASKS

GRAY_ID = "pse_envs:PSE/Jumping-Wide-v0"
COLORED_ID = "pse_envs:PSE/ColoredJumping-Wide-v0"
EXPERT_RETURN = 156
# The DM Control ids share their code, so the tests of every id take the paper's six. test_dmc.py runs the others.
TESTED_IDS = (*JUMPING_IDS, LQR_ID, *(task.env_id for task in PAPER_TASKS.values()))


def make_state_env(**kwargs):
    return gym.make(GRAY_ID, obs_type="state", **kwargs)


def make_lqr_env(**kwargs):
    return gym.make("pse_envs:PSE/LQR-v0", distractors=0, max_episode_steps=6, **kwargs)


def predict_expert_actions(states):
    return (np.asarray(states)[:, 0] == -14).astype(int)


def predict_no_jump(observations):
    return np.zeros(len(observations), int)


def predict_linear_actions(observations):
    return np.asarray(observations).reshape(len(observations), -1)[:, -20:].astype(np.float32) / 4


class StepCountPolicy:
    """Jumps at step 7, which solves exactly the tasks with obstacle position 20."""

    def __init__(self):
        self.step_count = 100
        self.batch_sizes = []

    def reset(self):
        self.step_count = 0

    def __call__(self, observations):
        self.step_count += 1
        if self.step_count == 1:
            self.batch_sizes.append(len(observations))
        return np.full(len(observations), int(self.step_count == 7))
