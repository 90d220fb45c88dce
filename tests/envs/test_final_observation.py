"""Demonstrations in Minari's layout. tests/agents/test_minari.py compares them with Minari's own recordings."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import pse_envs
from tests.envs.cases import GRAY_ID, make_lqr_env, predict_linear_actions


@pytest.mark.parametrize("mode", ["NextStep", "Disabled"])
def test_final_observation_is_same_in_wrapped_vector_env(mode):
    envs = gym.make_vec(pse_envs.LQR_ID, 2, distractors=0, max_episode_steps=6, autoreset_mode=mode)
    envs = gym.wrappers.vector.TransformObservation(envs, lambda observations: 2 * observations)
    env = gym.wrappers.TransformObservation(make_lqr_env(), lambda observation: 2 * observation, None)
    kwargs = {"policy": predict_linear_actions, "final_observation": True, "frame_stack": 2}
    actual = pse_envs.collect_demonstrations(envs, **kwargs)
    assert data_equivalence(actual, pse_envs.collect_demonstrations(env, **kwargs))
    assert np.array_equal(actual[0]["observations"][-1, :20], actual[0]["observations"][-2, 20:])


def test_final_observation_in_wrapped_same_step_env_raises_value_error():
    envs = gym.wrappers.vector.ClipReward(gym.make_vec(GRAY_ID, 2, autoreset_mode="SameStep"), 0, 1)
    with pytest.raises(ValueError, match="same-step autoreset"):
        pse_envs.collect_demonstrations(envs, final_observation=True)
