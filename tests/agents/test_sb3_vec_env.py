"""`GymnasiumVecEnv` against SB3's own `make_vec_env`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from pse_agents import PSEPPO, GymnasiumVecEnv
from pse_envs import LQR_ID
from tests.agents.sb3_cases import get_logged_value, get_weights

JUMPING_ID = "PSE/Jumping-Wide-v0"


def make_native_env(env_id, **kwargs):
    return GymnasiumVecEnv(gym.make_vec(env_id, 3, autoreset_mode="SameStep", **kwargs))


def make_sync_env(env_id, **kwargs):
    return GymnasiumVecEnv(gym.make_vec(env_id, 3, "sync", {"autoreset_mode": "SameStep"}, **kwargs))


def make_reference_env(env_id, **kwargs):
    return make_vec_env(lambda: gym.make(env_id, **kwargs), 3)


@pytest.mark.parametrize(
    ("make_env", "env_id", "time_limit"),
    [(make_native_env, JUMPING_ID, 20), (make_native_env, LQR_ID, 7), (make_sync_env, "CartPole-v1", 15)],
)
def test_steps_match_dummy_vec_env_with_monitor(make_env, env_id, time_limit):
    envs = [make(env_id, max_episode_steps=time_limit) for make in (make_env, make_reference_env)]
    for env in envs:
        env.seed(5)
    np.testing.assert_allclose(*(env.reset() for env in envs), atol=1e-5)
    space = envs[1].action_space
    space.seed(0)
    for _ in range(50):
        actions = np.array([space.sample() for _ in range(3)])
        (*arrays, infos), (*expected_arrays, expected_infos) = (env.step(actions) for env in envs)
        for array, expected in zip(arrays, expected_arrays, strict=True):
            assert array.dtype == expected.dtype
            np.testing.assert_allclose(array, expected, rtol=1e-5, atol=1e-5)
        for info, expected in zip(infos, expected_infos, strict=True):
            assert info.keys() == expected.keys()
            for key, value in expected.items():
                if key == "episode":
                    assert (info[key]["r"], info[key]["l"]) == pytest.approx((value["r"], value["l"]))
                else:
                    assert info[key] == pytest.approx(value, abs=1e-5)
        assert envs[0].reset_infos == envs[1].reset_infos


@pytest.mark.filterwarnings("error::UserWarning")
def test_pse_agent_trains_as_on_dummy_vec_env():
    kwargs = {"n_steps": 256, "batch_size": 256, "n_epochs": 1, "seed": 0, "device": "cpu"}
    models = []
    for make_env in (make_native_env, make_reference_env):
        model = PSEPPO("MlpPolicy", make_env(JUMPING_ID, obs_type="state"), **kwargs)
        model.policy.action_net.bias.data[1] = -2.5  # Rare jumps succeed sooner.
        models.append(model.learn(1536))
    assert get_logged_value(models[0], "updates") > 0
    assert torch.equal(*map(get_weights, models))
    assert evaluate_policy(models[0], models[0].env, 3)[0] > 0


def test_effective_action_inside_a_wrapper_is_dropped():
    envs = gym.make_vec(JUMPING_ID, 2, autoreset_mode="SameStep")
    env = GymnasiumVecEnv(gym.wrappers.vector.TransformAction(envs, lambda actions: 1 - actions))
    env.reset()
    assert [sorted(info) for info in env.step(np.zeros(2, int))[3]] == [
        ["TimeLimit.truncated", "is_success", "task"]
    ] * 2


def test_options_select_the_task():
    env = make_native_env(JUMPING_ID)
    task = env.get_attr("splits")[0]["test"][0]
    env.set_options({"task": task})
    env.reset()
    assert [info["task"] for info in env.reset_infos] == [task] * 3


@pytest.mark.parametrize("make_env", [gym.make, gym.make_vec])
def test_other_environments_raise_value_error(make_env):
    with pytest.raises(ValueError, match='autoreset_mode="SameStep"'):
        GymnasiumVecEnv(make_env(JUMPING_ID))
