import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

from pse_envs import DMC_IDS, JUMPING_IDS, LQR_ID, Task
from pse_envs.jumping.task_array import TaskArray
from pse_envs.vector import TaskVectorEnv
from tests.envs.cases import COLORED_ID, GRAY_ID, TESTED_IDS

JUMPING_KWARGS = [
    {},
    {"split": "test", "split_seed": 4},
    {"left_action": True, "max_episode_steps": 20},
    {"obs_type": "state", "max_episode_steps": 56},
    {"obs_type": "index"},
    {"finish_jump": True, "two_obstacles": True},
]
LQR_KWARGS = st.fixed_dictionaries({"distractors": st.sampled_from([0, 33]), "rotated": st.booleans()})


def convert_object_arrays(value):
    """Return `value` with lists in place of its arrays of tasks and of final observations."""
    if isinstance(value, dict):
        return {key: convert_object_arrays(item) for key, item in value.items()}
    if isinstance(value, TaskArray) or (isinstance(value, np.ndarray) and value.dtype == object):
        return value.tolist()
    return type(value)(map(convert_object_arrays, value)) if type(value) in (list, tuple) else value


def assert_matches_sync_vector_env(make, autoreset_mode, seed, step_count, exact):
    native = make(autoreset_mode=autoreset_mode)
    sync = make(vectorization_mode="sync", vector_kwargs={"autoreset_mode": autoreset_mode})
    assert isinstance(native, TaskVectorEnv)
    assert native.metadata["autoreset_mode"] is autoreset_mode
    assert (native.observation_space, native.action_space) == (sync.observation_space, sync.action_space)
    native.action_space.seed(seed)
    rng = np.random.default_rng(seed)
    results = {native: [], sync: []}

    def reset_both(reset_seed, options):
        for envs, history in results.items():
            history.append(envs.reset(seed=reset_seed, options=dict(options)))

    for reset_seed, options in [
        (seed, {}),
        (None, {"task": native.splits["test"][seed % 10]}),
        ([None, 3, None, 3, 9][: native.num_envs], {}),
        (seed, {"reset_mask": np.arange(native.num_envs) % 2 == 0}),
    ]:
        reset_both(reset_seed, options)
        for _ in range(step_count):
            actions = native.expert_action()
            assert data_equivalence(actions, np.array(sync.call("expert_action")), exact)
            is_random = rng.random(native.num_envs) < 0.04
            actions[is_random] = native.action_space.sample()[is_random]
            for envs, history in results.items():
                history.append(envs.step(actions))
            done = results[sync][-1][2] | results[sync][-1][3]
            if autoreset_mode is AutoresetMode.DISABLED and done.any():
                reset_both(None, {"reset_mask": done})
        assert np.array_equal(native.render(), sync.render())
    # The comparison comes last, so it also shows that no returned array was overwritten.
    assert data_equivalence(convert_object_arrays(results[native]), convert_object_arrays(results[sync]), exact)


@settings(max_examples=25)
@given(
    st.sampled_from(JUMPING_IDS),
    st.sampled_from(JUMPING_KWARGS),
    st.sampled_from(AutoresetMode),
    st.integers(1, 5),
    st.integers(0, 2**31),
)
def test_jumping_vector_env_matches_sync_vector_env(env_id, kwargs, autoreset_mode, num_envs, seed):
    if "finish_jump" in kwargs:
        env_id = env_id.replace("Colored", "")
    make = partial(gym.make_vec, env_id, num_envs, render_mode="rgb_array", **kwargs)
    assert_matches_sync_vector_env(make, autoreset_mode, seed, step_count=70, exact=True)


@given(LQR_KWARGS, st.sampled_from(AutoresetMode), st.integers(1, 4), st.integers(0, 2**31))
def test_lqr_vector_env_matches_sync_vector_env(kwargs, autoreset_mode, num_envs, seed):
    make = partial(gym.make_vec, LQR_ID, num_envs, split="all", max_episode_steps=3, render_mode="rgb_array", **kwargs)
    assert_matches_sync_vector_env(make, autoreset_mode, seed, step_count=5, exact=False)


@pytest.mark.parametrize("name", ["SameStep", "same_step", "SAME_STEP"])
def test_autoreset_mode_accepts_names(name):
    assert gym.make_vec(GRAY_ID, autoreset_mode=name).metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert gym.make_vec(GRAY_ID).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def test_step_after_end_without_autoreset_raises_reset_needed():
    envs = gym.make_vec(GRAY_ID, 2, autoreset_mode="Disabled", max_episode_steps=1)
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0, 0])


@pytest.mark.parametrize("env_id", TESTED_IDS)
@pytest.mark.parametrize("mode", [None, "sync"])
def test_numpy_to_torch_converts_steps_and_accepts_reported_tasks(env_id, mode):
    kwargs = {"obs_type": "state"} if env_id in DMC_IDS else {}
    if mode:
        kwargs["vector_kwargs"] = {"autoreset_mode": "SameStep"}
    else:
        kwargs["autoreset_mode"] = "SameStep"
    envs = gym.wrappers.vector.NumpyToTorch(gym.make_vec(env_id, 1, mode, max_episode_steps=1, **kwargs))
    task = gym.make(env_id, **({"obs_type": "state"} if env_id in DMC_IDS else {})).unwrapped.splits["test"][3]
    observations, infos = envs.reset(seed=0, options={"task": task})
    assert torch.equal(envs.reset(seed=0, options={"task": infos["task"][0]})[0], observations)
    *transition, infos = envs.step(torch.as_tensor(np.zeros(envs.action_space.shape, envs.action_space.dtype)))
    assert all(isinstance(value, torch.Tensor) for value in (*transition, infos["final_obs"][0]))


def test_task_array_is_numeric_and_yields_tasks():
    envs = gym.make_vec(COLORED_ID, 2)
    tasks = [Task(14, 0, "red"), Task(47, 40, "green")]
    array = envs.reset(options={"task": tasks})[1]["task"]
    assert torch.from_dlpack(array).tolist() == [[14, 0, 2], [47, 40, 1]]
    assert (list(array), array[-1], array[[False, True]].tolist()) == (tasks, tasks[1], tasks[1:])
    assert (array[:, 0].tolist(), (array > 20).sum()) == ([14, 47], 2)
    assert pickle.loads(pickle.dumps(array)).tolist() == tasks
    for option in (array, np.asarray(array)):
        assert envs.reset(options={"task": option})[1]["task"].tolist() == tasks
    assert gym.wrappers.vector.DictInfoToList(envs).step([0, 0])[4][1]["task"] == tasks[1]


def test_reset_accepts_one_task_for_each_sub_env():
    tasks = [(14, 0), (47, 40, "white"), None]
    frames, infos = gym.make_vec(GRAY_ID, 3).reset(seed=5, options={"task": tasks})
    for index, task in enumerate(tasks):
        frame, info = gym.make(GRAY_ID).reset(seed=5 + index, options={"task": task})
        assert np.array_equal(frames[index], frame)
        assert infos["task"][index] == info["task"]


def test_invalid_input_raises_and_changes_no_state():
    envs = gym.make_vec(GRAY_ID, 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    reference = pickle.loads(pickle.dumps(envs))
    for call, message in [
        (lambda: envs.step([0, 2]), "invalid action 2"),
        (lambda: envs.step([0, -1]), "invalid action -1"),
        (lambda: envs.step([0.5, 1.0]), "invalid action 0.5"),
        (lambda: envs.step([0]), "one action for each sub-environment"),
        (lambda: envs.reset(options={"task": [(30, 10)] * 3}), "3 items for 2 sub-environments"),
        (lambda: envs.reset(seed=1, options={"task": [(30, 10), (99, 10)]}), "from 14 to 47"),
        (lambda: gym.make_vec(GRAY_ID, 0), "num_envs must be"),
        (lambda: gym.make_vec(GRAY_ID, max_episode_steps=0), "max_episode_steps must be"),
        (lambda: gym.make_vec(GRAY_ID, autoreset_mode="never"), "NextStep, SameStep, Disabled"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert data_equivalence([envs.step([0, 1]), envs.reset()], [reference.step([0, 1]), reference.reset()], exact=True)


def test_spawned_workers_match_native_env():
    spawned = gym.make_vec(GRAY_ID, 2, vectorization_mode="async", vector_kwargs={"context": "spawn"})
    actual, expected = (
        convert_object_arrays([envs.reset(seed=1), envs.step(np.array([0, 1]))])
        for envs in (spawned, gym.make_vec(GRAY_ID, 2))
    )
    spawned.close()
    assert data_equivalence(actual, expected, exact=True)
