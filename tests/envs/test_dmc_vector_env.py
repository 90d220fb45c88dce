"""The native vector environment of DM Control, against `SyncVectorEnv`."""

import copy
import pickle
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from pse_envs import collect_demonstrations, collect_pairs, evaluate
from pse_envs.dmc import renderer
from pse_envs.dmc.vector_env import DistractingVectorEnv
from tests.envs.test_vector_env import convert_object_arrays

CARTPOLE_ID = "PSE/Distracting-CartpoleSwingup-v0"
REACHER_ID = "PSE/Distracting-ReacherEasy-v0"  # Its reset modifies the model.
NUM_ENVS = 3


def record_episodes(envs, autoreset_mode, step_count):
    """Return the results of seeded, unseeded and partial resets, and of `step_count` steps after each."""
    envs.action_space.seed(0)
    results = []
    for seed, options in [
        (5, {}),
        (None, {"task": envs.splits["test"][0]}),
        ([None, 2**40, None], {"reset_mask": np.array([False, True, True])}),
    ]:
        results.append(envs.reset(seed=seed, options=options))
        for _ in range(step_count):
            results.append(envs.step(envs.action_space.sample()))
            done = results[-1][2] | results[-1][3]
            if autoreset_mode is AutoresetMode.DISABLED and done.any():
                results.append(envs.reset(options={"reset_mask": done}))
        if envs.render_mode:
            results.append(envs.render())
    return convert_object_arrays(results)


def assert_matches_sync_vector_env(env_id, autoreset_mode, step_count, **kwargs):
    native = gym.make_vec(env_id, NUM_ENVS, autoreset_mode=autoreset_mode, **kwargs)
    sync = gym.make_vec(env_id, NUM_ENVS, "sync", {"autoreset_mode": autoreset_mode}, **kwargs)
    sync.splits = sync.envs[0].unwrapped.splits
    with closing(native), closing(sync):
        assert isinstance(native, DistractingVectorEnv)
        assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
        assert native.metadata["render_fps"] == sync.metadata["render_fps"]
        actual = record_episodes(native, autoreset_mode, step_count)
        assert data_equivalence(actual, record_episodes(sync, autoreset_mode, step_count), exact=True)
        assert np.array_equal(native.state, sync.get_attr("state"))


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_states_match_sync_vector_env(autoreset_mode):
    kwargs = {"obs_type": "state", "frame_stack": 2, "max_episode_steps": 2}
    assert_matches_sync_vector_env(REACHER_ID, autoreset_mode, 4, **kwargs)


@pytest.mark.slow
@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_time_limit_of_dm_control_matches_sync_vector_env(autoreset_mode):
    assert_matches_sync_vector_env(REACHER_ID, autoreset_mode, 2, obs_type="state", action_repeat=1000)


def test_frames_match_sync_vector_env(monkeypatch):
    monkeypatch.setattr(renderer, "MAX_QUEUED_FRAMES", NUM_ENVS - 1)  # Sub-environments then share a render target.
    kwargs = {"difficulty": "hard", "dynamic": True, "frame_stack": 2, "max_episode_steps": 1, "size": 32}
    assert_matches_sync_vector_env(REACHER_ID, AutoresetMode.NEXT_STEP, 2, **kwargs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("WalkerWalk", {"num_videos": 0, "channels_first": True, "render_mode": "rgb_array", "render_size": 100}),
        ("FingerTurnEasy", {"quality": "reference", "difficulty": "easy"}),
        ("QuadrupedEscape", {"camera_id": 2, "size": 32}),
    ],
)
def test_frames_of_other_configuration_match_sync_vector_env(name, kwargs):
    env_id = f"PSE/Distracting-{name}-v0"
    assert_matches_sync_vector_env(env_id, AutoresetMode.SAME_STEP, 1, max_episode_steps=1, **kwargs)


def test_sub_environments_share_one_opengl_context(monkeypatch):
    contexts = []
    create_context = renderer.create_context
    monkeypatch.setattr(renderer, "create_context", lambda size: contexts.append(create_context(size)) or contexts[-1])
    with closing(gym.make_vec(CARTPOLE_ID, 2, size=16)) as envs:
        envs.reset(seed=0)
    assert [context.terminated for context in contexts] == [True]


def test_sub_environment_does_not_hold_sky_texture():
    byte_counts = [len(pickle.dumps(gym.make_vec(CARTPOLE_ID, count, obs_type="state"))) for count in (1, 2)]
    assert byte_counts[1] - byte_counts[0] < 1_000_000
    assert gym.make(CARTPOLE_ID, obs_type="state").unwrapped.physics.model.tex_width[0] == 800


@pytest.mark.slow
@pytest.mark.parametrize("copy_envs", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_copy_continues_episodes_identically(copy_envs):
    with closing(gym.make_vec(REACHER_ID, 2, difficulty="hard", dynamic=True, frame_stack=3, size=32)) as envs:
        actions = np.ones(envs.action_space.shape)
        envs.reset(seed=0)
        envs.step(actions)
        with closing(copy_envs(envs)) as copied_envs:
            actual = [copied_envs.step(actions), copied_envs.reset()]
        np.testing.assert_equal(actual, [envs.step(actions), envs.reset()])


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda envs: envs, gym.wrappers.vector.ClipAction], ids=["bare", "wrapped"])
def test_rollouts_match_those_of_single_env(wrap):
    def predict_from_brightness(frames):
        return np.sin(frames.mean(axis=(1, 2, 3)))[:, None].astype(np.float32)

    def run_rollouts(env):
        with closing(env):
            return (
                evaluate(predict_from_brightness, env, "validation").returns,
                collect_demonstrations(env, policy=predict_from_brightness),
                collect_pairs(env, predict_from_brightness, steps=6),
            )

    kwargs = {"size": 16, "frame_stack": 2, "channels_first": True, "max_episode_steps": 3, "distraction_seed": 4}
    expected = run_rollouts(gym.make(CARTPOLE_ID, **kwargs))
    np.testing.assert_equal(run_rollouts(wrap(gym.make_vec(CARTPOLE_ID, 2, **kwargs))), expected)


def test_invalid_action_raises_value_error_before_any_step():
    envs = gym.make_vec(CARTPOLE_ID, 2, obs_type="state")
    states = envs.reset(seed=0)[0]
    with pytest.raises(ValueError, match="NaN"):
        envs.step([[1.0], [np.nan]])
    assert np.array_equal(envs.state, states)


def test_too_many_sub_environments_raise_value_error():
    with pytest.raises(ValueError, match="num_envs must be an integer from 1 to 4096"):
        gym.make_vec(CARTPOLE_ID, 4097, obs_type="state")
