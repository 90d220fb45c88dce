"""Small agents, environments and wrappers for the tests of the SB3 agents."""

from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper

from pse_agents import PSEDQN, PSEPPO, PSESAC, record_demonstrations

STOCK_CLASSES = {PSEPPO: PPO, PSEDQN: DQN, PSESAC: SAC}
OFF_POLICY_KWARGS = {"buffer_size": 200, "learning_starts": 28, "batch_size": 8, "train_freq": 4}
DEFAULT_KWARGS = {
    PSEPPO: {"n_steps": 24, "batch_size": 12, "n_epochs": 2},
    PSEDQN: OFF_POLICY_KWARGS,
    PSESAC: OFF_POLICY_KWARGS,
}
STEP_COUNT = 48
JUMPING_ID = "pse_envs:PSE/Jumping-Wide-v0"

VECTOR_SPACE = spaces.Box(-1, 1, (3,))
IMAGE_SPACE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
DICT_SPACE = spaces.Dict(vector=VECTOR_SPACE, image=IMAGE_SPACE)
OBSERVATION_SPACES = {"MlpPolicy": VECTOR_SPACE, "CnnPolicy": IMAGE_SPACE, "MultiInputPolicy": DICT_SPACE}

for_each_agent_and_policy = pytest.mark.parametrize(
    ("agent_class", "policy"),
    [
        pytest.param(agent, policy, marks=[pytest.mark.slow] if agent is not PSEPPO and policy != "MlpPolicy" else [])
        for agent in STOCK_CLASSES
        for policy in OBSERVATION_SPACES
    ],
)
make_state_env = partial(gym.make, JUMPING_ID, obs_type="state")


class RandomEnv(gym.Env):
    """Returns random observations, in episodes of 3 to 6 steps. The reward is the sum of the action."""

    def __init__(self, observation_space=VECTOR_SPACE, action_space=None):
        self.observation_space = deepcopy(observation_space)
        self.action_space = action_space or spaces.Discrete(3)
        self._sampling_space = deepcopy(observation_space)  # VecNormalize modifies a Dict observation_space.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._sampling_space.seed(int(self.np_random.integers(2**31)))
        self.remaining_steps = int(self.np_random.integers(3, 7))
        return self._sampling_space.sample(), {}

    def step(self, action):
        self.remaining_steps -= 1
        return self._sampling_space.sample(), float(np.sum(action)), self.remaining_steps == 0, False, {}


class VecPassThrough(VecEnvWrapper):
    """A custom wrapper that changes only rewards, and counts its steps."""

    step_count = 0

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        self.step_count += 1
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, 2 * rewards, dones, infos


class VecHalveObservations(VecPassThrough):
    """Leaves the first observation unchanged, so a reset alone does not show its effect."""

    def step_wait(self):
        observations, *results = self.venv.step_wait()
        return observations / 2, *results


class VecSwapActions(VecPassThrough):
    def step_async(self, actions):
        self.venv.step_async(1 - actions)


def make_random_vec_env(observation_space=VECTOR_SPACE, action_space=None):
    envs = DummyVecEnv([partial(RandomEnv, observation_space, action_space)])
    envs.seed(0)
    return envs


def make_env(agent_class, policy):
    return RandomEnv(OBSERVATION_SPACES[policy], spaces.Box(-2, 2, (2,)) if agent_class is PSESAC else None)


def make_model(agent_class=PSEPPO, policy="MlpPolicy", env=None, stock=False, **kwargs):
    kwargs = DEFAULT_KWARGS[agent_class] | {"seed": 0, "device": "cpu"} | kwargs
    model_class = STOCK_CLASSES[agent_class] if stock else agent_class
    return model_class(policy, env or make_env(agent_class, policy), **kwargs)


def make_demonstrations(agent_class=PSEPPO, policy="MlpPolicy"):
    model = make_model(agent_class, policy, stock=True, seed=1)
    model.exploration_rate = 1
    env = make_env(agent_class, policy)
    env.reset(seed=1)
    return record_demonstrations(model, env, 4, deterministic=False)


def get_weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.policy.parameters()])


# The name that tests/benchmarks/test_rl.py imports.


def get_logged_value(model, name):
    return model.logger.name_to_value[f"pse/{name}"]


def get_trajectories(model):
    return model._buffer.get_trajectories(model.pse_gamma)


def compute_auxiliary_loss(model):
    return model.auxiliary_loss(get_trajectories(model), model.pse_options)[0]
