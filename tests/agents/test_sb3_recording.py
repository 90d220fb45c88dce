import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from pse_agents import record_demonstrations
from pse_agents.sb3.recording import EpisodeRecorder
from tests.agents.sb3_cases import (
    RandomEnv,
    VecPassThrough,
    VecSwapActions,
    get_trajectories,
    make_model,
    make_random_vec_env,
    make_state_env,
)


class IgnoreOddStepsEnv(gym.Env):
    """Observes the step index for 6 steps, and replaces the action of each odd step with 0."""

    observation_space = spaces.Box(0, 6, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.step_index = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        info = {"effective_action": 0 if self.step_index % 2 else int(action), "is_success": True}
        self.step_index += 1
        return np.float32([self.step_index]), 1.0, self.step_index >= 6, False, info


class ShapeReward(gym.Wrapper):
    def reset(self, **kwargs):
        self.env.reset(**kwargs)
        self.env.step(0)
        return self.env.step(0)[0], {}

    def step(self, action):
        observation, reward, *results = self.env.step(int(action))
        return observation, 2 * reward, *results


class SwapActions(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


class TranslateEffectiveAction(gym.Wrapper):
    def step(self, action):
        *results, info = self.env.step(action)
        return *results, info | {"effective_action": 1 - info["effective_action"]}


def record_episodes(envs, action, step_count=12, max_steps=None):
    finished = []
    recorder = EpisodeRecorder(envs, finished.append, max_steps)
    recorder.record_observations(envs.reset())
    actions = np.full(envs.num_envs, action)
    for _ in range(step_count):
        recorder.record_step(actions, *envs.step(actions))
    recorder.remove_hooks()
    return finished


def make_constant_action_env():
    return gym.wrappers.TransformAction(IgnoreOddStepsEnv(), lambda _: 1, spaces.Discrete(2))


@pytest.mark.parametrize(
    ("make_env", "action", "expected"),
    [
        (IgnoreOddStepsEnv, 1, [1, 0, 1, 0, 1, 0]),
        (lambda: ShapeReward(ShapeReward(gym.Wrapper(IgnoreOddStepsEnv()))), 1, [1, 0]),
        (lambda: SwapActions(IgnoreOddStepsEnv()), 0, [0] * 6),
        (lambda: ShapeReward(SwapActions(IgnoreOddStepsEnv())), 1, [1] * 4),
        (make_constant_action_env, 1, [1] * 6),
        (lambda: gym.wrappers.RepeatAction(IgnoreOddStepsEnv(), 2), 1, [1] * 3),
        (lambda: TranslateEffectiveAction(SwapActions(IgnoreOddStepsEnv())), 0, [0, 1, 0, 1, 0, 1]),
    ],
    ids=["plain", "reward", "swap", "inner swap", "fixed point", "repeat", "translated"],
)
def test_effective_action_is_recorded_only_in_agent_terms(make_env, action, expected):
    finished = record_episodes(make_vec_env(make_env), action)
    assert [each.episode["actions"].tolist() for each in finished] == [expected] * (12 // len(expected))


@pytest.mark.parametrize(("wrapper_class", "expected"), [(VecPassThrough, [1, 0] * 3), (VecSwapActions, [1] * 6)])
def test_effective_action_under_vec_env_wrapper(wrapper_class, expected):
    envs = wrapper_class(make_vec_env(IgnoreOddStepsEnv))
    assert record_episodes(envs, 1)[0].episode["actions"].tolist() == expected
    assert "step_async" not in vars(envs.unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize(("wrapper_class", "expected"), [(ShapeReward, [1, 0] * 2), (SwapActions, [1] * 6)])
def test_effective_action_in_subprocess(wrapper_class, expected):
    envs = SubprocVecEnv([lambda: wrapper_class(IgnoreOddStepsEnv())], start_method="spawn")
    finished = record_episodes(envs, 1)
    envs.close()
    assert finished[0].episode["actions"].tolist() == expected


def test_learn_records_effective_actions_and_removes_its_hooks():
    env = ShapeReward(IgnoreOddStepsEnv())
    actions = get_trajectories(make_model(env=env).learn(24)).actions
    assert actions[::2].any()
    assert not actions[1::2].any()
    assert "step" not in vars(env) | vars(env.unwrapped)


def test_copy_of_traced_env_does_not_step_original():
    env = ShapeReward(IgnoreOddStepsEnv())
    envs = DummyVecEnv([lambda: env])
    recorder = EpisodeRecorder(envs, print)
    recorder.record_observations(envs.reset())
    recorder.record_step([1], *envs.step(np.array([1])))
    assert deepcopy(env).step(1)[0] == 4
    assert env.unwrapped.step_index == 3


@pytest.mark.parametrize("max_steps", [5, 30, 56, None])
def test_recorder_keeps_last_steps_and_whole_return(max_steps):
    envs = DummyVecEnv([make_state_env])
    envs.set_options({"task": (14, 10)})
    (finished,) = record_episodes(envs, 1, 56, max_steps)
    steps = list(range(56))[-(max_steps or 56) :]
    assert finished.episode_return == 156
    assert finished.episode["task"] == (14, 10, "white")
    assert finished.episode["observations"][:, 0].tolist() == [step - 14 for step in steps]
    assert finished.episode["actions"].tolist() == [int(step in (0, 32)) for step in steps]


def test_recorder_separates_environments_of_different_episode_lengths():
    envs = DummyVecEnv([partial(gym.make, "CartPole-v1", max_episode_steps=limit) for limit in (3, 7)])
    envs.seed(0)
    finished = record_episodes(envs, 1, 7)
    assert [(each.env_index, each.episode_return) for each in finished] == [(0, 3), (0, 3), (1, 7)]
    reference = gym.make("CartPole-v1")
    expected = [reference.reset(seed=1)[0], *(reference.step(1)[0] for _ in range(6))]
    np.testing.assert_array_equal(finished[-1].episode["observations"], expected)


def test_recorder_keeps_unnormalized_rewards():
    finished = record_episodes(VecNormalize(make_random_vec_env()), 2)
    assert set(np.concatenate([each.episode["rewards"] for each in finished])) == {2}


def test_record_demonstrations_does_not_update_normalizer():
    envs = VecNormalize(make_vec_env(RandomEnv, 3))
    model = make_model(env=envs, stock=True).learn(24)
    sample_count = envs.obs_rms.count
    assert len(record_demonstrations(model, envs, 7)) == 7
    assert envs.obs_rms.count == sample_count
    assert envs.training


@pytest.mark.slow
def test_recording_memory_is_below_twice_the_frames():
    code = """
import resource
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv
from pse_agents.sb3.recording import EpisodeRecorder
from tests.agents.sb3_cases import RandomEnv

envs = DummyVecEnv([RandomEnv] * 8)
recorder = EpisodeRecorder(envs, print, 1000)
initial_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for _ in range(400):
    recorder.record_step([0] * 8, np.ones((8, 84, 84, 9), np.uint8), [0] * 8, [False] * 8, [{}] * 8)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kib)
"""
    growth_kib = int(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]))
    assert growth_kib < 2 * 400 * 8 * 84 * 84 * 9 / 1024
