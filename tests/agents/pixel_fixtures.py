"""Small environments, models and pairs for the tests of the pixel agents."""

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from pse_agents import DrQ

SMALL = {"buffer_size": 500, "learning_starts": 20, "batch_size": 16, "seed": 0, "device": "cpu"}


class BrightnessEnv(gym.Env):
    """The optimal action is 0.5 if the image is bright, and -0.5 if it is dark. Episodes end at random."""

    observation_space = gym.spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_image(), {}

    def sample_image(self):
        self.brightness = self.np_random.integers(2)
        return (self.np_random.integers(50, size=(12, 12, 3)) + 200 * self.brightness).astype(np.uint8)

    def step(self, action):
        reward = -abs(action.item() + 0.5 - self.brightness)
        uniform = self.np_random.random()
        return self.sample_image(), reward, uniform < 0.1, 0.1 <= uniform < 0.2, {}


class ConstantImageEnv(BrightnessEnv):
    def sample_image(self):
        self.brightness = 0
        return np.zeros((12, 12, 3), np.uint8)


def make_stacked_env(num_envs=1, make_env=BrightnessEnv, frame_stack=3):
    return VecFrameStack(DummyVecEnv([make_env] * num_envs), frame_stack)


def make_channel_first_env():
    space = gym.spaces.Box(0, 255, (3, 12, 12), np.uint8)
    return gym.wrappers.TransformObservation(BrightnessEnv(), lambda frame: frame.transpose(2, 0, 1), space)


def make_model(env=None, algorithm=DrQ, policy_kwargs=None, **kwargs):
    policy_kwargs = {"filters": 8, "strides": (2, 1), "hidden": 32} | (policy_kwargs or {})
    return algorithm("CnnPolicy", env or make_stacked_env(), policy_kwargs=policy_kwargs, **SMALL | kwargs)


def make_pairs(axes=(0, 1, 2, 3)):
    rng = np.random.default_rng(0)
    actions = rng.normal(0, 0.05, (7, 1)).astype(np.float32)
    views = rng.integers(256, size=(2, 7, 12, 12, 3), dtype=np.uint8)
    return [[{"observations": frames.transpose(axes), "actions": actions} for frames in views]]


def stack_frames(frames):
    """Return each step's channel-first stack of 3 frames, by a loop."""
    padded = np.concatenate([np.zeros_like(frames[:2]), frames]).transpose(0, 3, 1, 2)
    return torch.tensor(np.array([np.concatenate(padded[step : step + 3]) for step in range(len(frames))]))


def find_changed_modules(model, function):
    initial_weights = {name: weight.clone() for name, weight in model.policy.named_parameters()}
    function()
    names = [name for name, weight in model.policy.named_parameters() if not torch.equal(weight, initial_weights[name])]
    return {".".join(name.split(".")[:2]) for name in names}


def have_equal_weights(first_model, second_model):
    expected = second_model.policy.state_dict()
    return all(torch.equal(weight, expected[name]) for name, weight in first_model.policy.state_dict().items())
