import gymnasium as gym
import numpy as np
import pytest

from pse_envs.dmc.dm_env_adapter import DMEnvAdapter
from pse_envs.dmc.gl import import_control_suite

CARTPOLE_ID = "PSE/Distracting-CartpoleSwingup-v0"


def test_time_steps_match_dm_control_across_episodes():
    env = DMEnvAdapter(gym.make(CARTPOLE_ID, obs_type="state", action_repeat=1), seed=3, observation_key="observations")
    reference = import_control_suite().load("cartpole", "swingup", {"random": 3}, {"flat_observation": True})
    for action in np.random.default_rng(0).uniform(-1, 1, (1003, 1)):
        np.testing.assert_equal(env.step(action), reference.step(action))
    assert env.observation_spec()["observations"].shape == reference.observation_spec()["observations"].shape


def test_terminal_state_has_zero_discount():
    env = DMEnvAdapter(gym.make("MountainCarContinuous-v0"), seed=0)
    env.reset()
    env.env.unwrapped.state = np.array([0.5, 0.07])
    time_step = env.step(np.ones(1, np.float32))
    assert (time_step.last(), time_step.discount) == (True, 0)


def test_specs_describe_stacked_frames():
    kwargs = {"frame_stack": 3, "channels_first": True, "size": 16, "render_mode": "rgb_array"}
    with DMEnvAdapter(gym.make(CARTPOLE_ID, **kwargs)) as env:
        observation = env.observation_spec().validate(env.reset().observation)
        assert np.array_equal(env.render(), observation[-3:].transpose(1, 2, 0))
    actual = [(spec.name, spec.shape, spec.dtype) for spec in (env.observation_spec(), env.action_spec())]
    assert actual == [("observation", (9, 16, 16), np.uint8), ("action", (1,), np.float32)]


def test_unsupported_env_raises_type_error():
    with pytest.raises(TypeError, match="action space must be a Box, not Discrete"):
        DMEnvAdapter(gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="single environment"):
        DMEnvAdapter(gym.make_vec("Pendulum-v1"))
