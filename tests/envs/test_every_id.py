"""The contract of every registered id."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import pse_envs
from tests.envs.cases import TESTED_IDS

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:dm_control.*")

# The DM Control ids share their code and take seconds to render, so the default run has only one of them.
SLOW_IDS = pse_envs.DMC_IDS[:1] + pse_envs.DMC_IDS[2:]


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.slow) if name in SLOW_IDS else name for name in TESTED_IDS]
)
def env_id(request):
    return request.param


def make_action(env, value=0):
    return np.full(env.action_space.shape, value, env.action_space.dtype)[()]


def get_state_kwargs(env_id):
    """Return the arguments that avoid rendering in DM Control."""
    return {"obs_type": "state"} if env_id in pse_envs.DMC_IDS else {}


def test_env_checkers_accept_env(env_id):
    if env_id == pse_envs.LQR_ID:  # its actions are in its state's units, so that a = K o. Both checkers advise -1..1
        warnings.filterwarnings("ignore", ".*normalized")
    variants = [{}]
    if env_id in pse_envs.JUMPING_IDS:
        variants += [{"obs_type": "state", "left_action": True}, {"obs_type": "index"}]
    for kwargs in variants:
        check_env(gym.make(env_id, **kwargs).unwrapped)
        sb3_check_env(gym.make(env_id, **kwargs))


def test_splits_are_ordered_and_hold_out_test_tasks(env_id):
    train, validation, test, all_tasks = (
        gym.make(env_id, split=split, **get_state_kwargs(env_id)).unwrapped.tasks for split in pse_envs.SPLITS
    )
    assert not set(train) & set(test)
    assert validation
    assert set(validation) < set(test) if env_id in pse_envs.JUMPING_IDS else not set(validation) & set(train + test)
    assert sorted(all_tasks) == sorted({*train, *validation, *test})
    order = list if env_id in pse_envs.DMC_IDS else sorted
    assert all(list(tasks) == order(dict.fromkeys(tasks)) for tasks in (train, validation, test, all_tasks))


def test_reset_samples_exactly_the_tasks_of_the_split(env_id):
    env = gym.make(env_id, **get_state_kwargs(env_id))
    other_env = gym.make(env_id, **get_state_kwargs(env_id))
    sampled_tasks = [env.reset(seed=seed)[1]["task"] for seed in range(12 * len(env.unwrapped.tasks))]
    assert set(sampled_tasks) == set(env.unwrapped.tasks)
    assert sampled_tasks[:20] == [other_env.reset(seed=seed)[1]["task"] for seed in range(20)]


def test_task_option_lasts_one_episode(env_id):
    env = gym.make(env_id)
    task = env.unwrapped.splits["test"][7]
    assert env.reset(options={"task": task})[1]["task"] == task
    assert env.step(make_action(env))[4]["task"] == task
    assert env.reset()[1]["task"] in env.unwrapped.tasks


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_resumes_in_mid_episode(env_id, clone):
    env = gym.make(env_id, split="test")
    env.reset(seed=3)
    env.step(make_action(env, 1))
    copied_env = clone(env)
    actual = [copied_env.step(make_action(env)), copied_env.reset()]
    assert data_equivalence(actual, [env.step(make_action(env)), env.reset()], exact=True)
    assert len(pickle.dumps(env)) < (30_000_000 if env_id in pse_envs.DMC_IDS else 100_000)  # MuJoCo holds its textures


def test_observations_are_new_arrays(env_id):
    env = gym.make(env_id)
    first = env.reset(seed=0)[0]
    expected = first.copy()
    second = env.step(make_action(env))[0]
    assert np.array_equal(first, expected)
    first[:] = 7
    second[:] = 7
    assert np.array_equal(env.reset(seed=0)[0], expected)
