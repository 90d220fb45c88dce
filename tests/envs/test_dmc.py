import copy
import gc
from contextlib import closing
from itertools import pairwise

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from dm_control.rl.control import Task
from hypothesis import given
from hypothesis import strategies as st

import pse_envs
from pse_envs.dmc import sky
from pse_envs.dmc.background_distractor import BackgroundDistractor
from pse_envs.dmc.gl import import_control_suite
from pse_envs.dmc.physics import EPISODE_STEP_COUNT
from pse_envs.dmc.settings import CONTROL_TASKS, PAPER_TASKS

CARTPOLE_ID = "PSE/Distracting-CartpoleSwingup-v0"


def collect_frames(env, seed=0, **options):
    """Return the frames of a reset and two steps."""
    action = np.ones(env.action_space.shape, np.float32)
    return np.array([env.reset(seed=seed, options=options)[0], *(env.step(action)[0] for _ in range(2))])


def collect_cartpole_frames(**kwargs):
    with gym.make(CARTPOLE_ID, **kwargs) as env:
        return collect_frames(env)


@pytest.mark.parametrize(
    ("env_id", "kwargs"),
    [(task.env_id, {}) for task in PAPER_TASKS.values()]
    + [(CARTPOLE_ID, {"domain_name": "Hopper", "task_name": "hop", "action_repeat": 3})],
)
def test_states_and_rewards_match_dm_control(env_id, kwargs):
    with gym.make(env_id, difficulty="hard", dynamic=True, **kwargs) as env:
        names = [env.spec.kwargs[key].lower() for key in ("domain_name", "task_name")]
        reference = import_control_suite().load(*names, task_kwargs={"random": 7})
        env.action_space.seed(0)
        for seed in (7, None):
            env.reset(seed=seed)
            reference.reset()
            for _ in range(4):
                action = env.action_space.sample()
                time_steps = [reference.step(action) for _ in range(env.unwrapped.action_repeat)]
                assert env.step(action)[1] == sum(time_step.reward for time_step in time_steps)
                assert np.array_equal(env.unwrapped.state, np.hstack([*time_steps[-1].observation.values()]))


def test_every_suite_task_except_lqr_has_an_id():
    expected = {names for names in import_control_suite().ALL_TASKS if names[0] != "lqr"}
    assert {tuple(gym.spec(env_id).kwargs.values()) for env_id in pse_envs.DMC_IDS} == expected
    assert gym.spec("PSE/Distracting-WalkerRun-v0").kwargs == {"domain_name": "walker", "task_name": "run"}


@pytest.mark.slow
@pytest.mark.parametrize("name", CONTROL_TASKS)
def test_vector_env_of_every_task_renders_states_of_dm_control(name):
    task = CONTROL_TASKS[name]
    reference = import_control_suite().load(task.domain_name, task.task_name, task_kwargs={"random": 7})
    reference.reset()
    with closing(gym.make_vec(task.env_id, difficulty="hard", dynamic=True, size=16)) as envs:
        envs.reset(seed=7)
        envs.action_space.seed(0)
        actions = envs.action_space.sample()
        frames, rewards, *_ = envs.step(actions)
    time_steps = [reference.step(actions[0]) for _ in range(task.action_repeat)]
    assert rewards[0] == pytest.approx(sum(time_step.reward for time_step in time_steps), rel=1e-12)
    assert np.array_equal(envs.state[0], np.hstack([*map(np.ravel, time_steps[-1].observation.values())]))
    assert frames[0].std(axis=(0, 1)).all()
    assert reference._step_limit == EPISODE_STEP_COUNT
    assert type(reference.task).get_termination is Task.get_termination


def test_episode_is_truncated_after_1000_control_steps():
    env = gym.make(CARTPOLE_ID, obs_type="state", action_repeat=300)
    assert env.reset(seed=0)[0] in env.observation_space
    assert [env.step([0.0])[2:4] for _ in range(4)] == [(False, False)] * 3 + [(False, True)]
    assert env.unwrapped.physics.time() == pytest.approx(10)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0.0])


def test_render_fps_is_simulated_rate_of_each_instance():
    envs = [
        gym.make(CARTPOLE_ID, obs_type="state"),
        gym.make(CARTPOLE_ID, obs_type="state", action_repeat=2),
        gym.make("PSE/Distracting-WalkerWalk-v0", obs_type="state"),
    ]
    assert [env.metadata["render_fps"] for env in envs] == [12.5, 50, 20]
    for env in envs:
        env.reset(seed=0)
        env.step(np.zeros(env.action_space.shape))
        assert env.unwrapped.physics.time() * env.metadata["render_fps"] == pytest.approx(1)


def test_reference_quality_without_distractors_matches_dm_control_pixels():
    reference = import_control_suite().load("cartpole", "swingup", task_kwargs={"random": 0})
    reference.reset()
    actual = collect_cartpole_frames(difficulty="none", quality="reference", size=100)[0]
    assert np.array_equal(actual, reference.physics.render(100, 100, 0))
    reference.physics.free()


@pytest.mark.slow
def test_terrain_of_each_episode_matches_dm_control_pixels():
    reference = import_control_suite().load("quadruped", "escape", task_kwargs={"random": 0})
    with gym.make("PSE/Distracting-QuadrupedEscape-v0", difficulty="none", quality="reference") as env:
        for seed in (0, None):
            reference.reset()
            expected = reference.physics.render(84, 84, 0)
            assert np.array_equal(env.reset(seed=seed)[0], expected)
            assert np.array_equal(env.unwrapped.physics.render(84, 84, 0), expected)
    reference.physics.free()


def test_scale_replaces_that_of_difficulty():
    kwargs = {"distractors": "camera, color", "dynamic": True, "size": 32}
    expected = collect_cartpole_frames(difficulty="hard", **kwargs)
    assert np.array_equal(collect_cartpole_frames(difficulty="easy", scale=0.3, **kwargs), expected)
    expected = collect_cartpole_frames(difficulty="none", size=32)
    assert np.array_equal(collect_cartpole_frames(difficulty="easy", scale=0, **kwargs), expected)


def test_num_videos_changes_only_training_split():
    actual = gym.make(CARTPOLE_ID, num_videos=8, obs_type="state").unwrapped.splits
    assert actual == gym.make(CARTPOLE_ID, difficulty="medium", obs_type="state").unwrapped.splits


def test_zero_videos_gives_clean_training_frames_and_unchanged_test_frames():
    with gym.make(CARTPOLE_ID, num_videos=0, size=32) as env, gym.make(CARTPOLE_ID, size=32) as video_env:
        assert env.unwrapped.tasks == ("none",)
        assert env.unwrapped.splits["test"] == video_env.unwrapped.splits["test"]
        assert np.array_equal(collect_frames(env, task="rocket-1"), collect_frames(video_env, task="rocket-1"))
        assert np.array_equal(collect_frames(env), collect_cartpole_frames(difficulty="none", size=32))


@pytest.mark.parametrize("kwargs", [{}, {"channels_first": True}, {"obs_type": "state"}], ids=str)
def test_frame_stack_matches_gymnasium_wrapper(kwargs):
    single_env = gym.make(CARTPOLE_ID, size=16, obs_type=kwargs.get("obs_type", "pixels"))
    reference = gym.wrappers.FrameStackObservation(single_env, 2, padding_type="reset")
    with gym.make(CARTPOLE_ID, size=16, frame_stack=2, **kwargs) as env, reference:
        for seed in range(2):
            actual = collect_frames(env, seed)
            expected = np.concatenate(collect_frames(reference, seed).swapaxes(0, 1), axis=-1)
            assert np.array_equal(actual, np.moveaxis(expected, -1, 1) if "channels_first" in kwargs else expected)
            assert actual[0] in env.observation_space


def test_render_size_changes_only_rendered_frames():
    kwargs = {"difficulty": "hard", "dynamic": True}
    with gym.make(CARTPOLE_ID, size=16, render_size=100, render_mode="rgb_array", **kwargs) as env:
        collect_frames(env)
        assert np.array_equal(env.render(), collect_cartpole_frames(size=100, **kwargs)[-1])
        assert np.array_equal(collect_frames(env), collect_cartpole_frames(size=16, **kwargs))


def test_garbage_collection_of_other_env_does_not_corrupt_frame(monkeypatch):
    with gym.make(CARTPOLE_ID, size=16) as env:
        expected = collect_frames(env)
        other_envs = [gym.make(CARTPOLE_ID, size=16)]
        other_envs[0].reset()
        halve_frame = sky.halve_frame

        def create_garbage_and_halve_frame(frame):
            cycle = other_envs.copy()
            other_envs.clear()
            cycle.append(cycle)
            del cycle
            if gc.isenabled():  # Any allocation could then start a collection.
                gc.collect()
            return halve_frame(frame)

        monkeypatch.setattr(sky, "halve_frame", create_garbage_and_halve_frame)
        assert np.array_equal(collect_frames(env), expected)


def test_frames_depend_only_on_seeds():
    kwargs = {"difficulty": "hard", "dynamic": True}
    with gym.make(CARTPOLE_ID, **kwargs) as env, gym.make(CARTPOLE_ID, difficulty="easy") as other_env:
        expected = collect_frames(env)
        assert not np.array_equal(collect_frames(env, seed=1), expected)
        collect_frames(other_env)
        assert np.array_equal(collect_frames(env), expected)
        env.close()
        assert np.array_equal(collect_frames(env), expected)
    assert np.array_equal(collect_cartpole_frames(**kwargs), expected)
    assert not np.array_equal(collect_cartpole_frames(distraction_seed=1, **kwargs), expected)


@pytest.mark.parametrize("name", ["background", "camera", " Colour"])
def test_single_distractor_changes_within_episode_only_if_dynamic(name):
    static_frames = collect_cartpole_frames(difficulty="hard", distractors=name, dynamic=False)
    dynamic_frames = collect_cartpole_frames(difficulty="hard", distractors=name, dynamic=True)
    assert not np.array_equal(static_frames[0], collect_cartpole_frames(difficulty="none")[0])
    assert np.array_equal(static_frames[0], dynamic_frames[0])
    assert not np.array_equal(static_frames[2], dynamic_frames[2])
    assert np.array_equal(static_frames[0, :8], static_frames[2, :8])  # The top rows show only the sky.


def test_video_changes_frames_but_not_state():
    frames = []
    states = []
    with gym.make(CARTPOLE_ID) as env:
        for task in env.unwrapped.tasks:
            frames.append(collect_frames(env, task=task))
            states.append(env.unwrapped.state)
    assert np.array_equal(states[0], states[1])
    assert (frames[0] != frames[1]).mean() > 0.8


def copy_by_pickle(env):
    return cloudpickle.loads(cloudpickle.dumps(env))


@pytest.mark.parametrize("copy_env", [copy.deepcopy, copy_by_pickle])
@pytest.mark.parametrize(
    "kwargs",
    [
        {"size": 16, "frame_stack": 3},
        {"domain_name": "finger", "task_name": "spin", "obs_type": "state"},
        {"domain_name": "quadruped", "task_name": "walk", "obs_type": "state", "distractors": "camera"},
    ],
    ids=["pixels", "touch_sensors", "force_sensors"],
)
def test_copy_continues_episode_identically(copy_env, kwargs):
    with gym.make(CARTPOLE_ID, difficulty="hard", dynamic=True, **kwargs) as env:
        actions = np.random.default_rng(0).uniform(-0.8, 0.8, (12, *env.action_space.shape))
        env.reset(seed=0)
        for action in actions[:8]:
            env.step(action)
        with copy_env(env) as copied_env:
            np.testing.assert_array_equal(copied_env.unwrapped.state, env.unwrapped.state)
            actual = [*map(copied_env.step, actions[8:]), copied_env.reset()]
        np.testing.assert_equal(actual, [*map(env.step, actions[8:]), env.reset()])


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_numpy_to_torch_keeps_video_names_of_vector_env(mode):
    pytest.importorskip("array_api_compat")
    envs = gym.make_vec(f"pse_envs:{CARTPOLE_ID}", 2, mode, obs_type="state")
    with closing(gym.wrappers.vector.NumpyToTorch(envs)) as torch_envs:
        torch_envs.reset(seed=0, options={"task": "grass-1"})
        observations, *_, infos = torch_envs.step(torch.zeros(2, 1))
    assert isinstance(observations, torch.Tensor)
    assert infos["task"].tolist() == ["grass-1", "grass-1"]
    assert envs.metadata["render_fps"] == 12.5


def test_numpy_to_torch_keeps_video_name_of_single_env():
    pytest.importorskip("array_api_compat")
    env = gym.wrappers.NumpyToTorch(gym.make(CARTPOLE_ID, obs_type="state"))
    assert env.reset(seed=0, options={"task": "grass-1"})[1] == {"task": "grass-1"}


@pytest.mark.parametrize(("difficulty", "video_count"), [("paper", 2), ("easy", 4), ("medium", 8), ("hard", 12)])
def test_embedded_splits_share_no_photo(difficulty, video_count):
    splits = gym.make(CARTPOLE_ID, difficulty=difficulty, obs_type="state").unwrapped.splits
    photo_sets = [{name[:-2] for name in splits[split]} for split in ("train", "validation", "test")]
    assert len(splits["train"]) == video_count
    assert [len(photos) for photos in photo_sets] == [min(video_count, 4), 1, 5]
    assert len(set.union(*photo_sets)) == min(video_count, 4) + 6


@given(st.integers(1, 6), st.integers(0, 1000))
def test_background_distractor_reverses_only_at_first_and_last_frame(length, seed):
    distractor = BackgroundDistractor(range(length), np.random.default_rng(seed))
    indices = []
    for _ in range(20):
        indices.append(distractor.frame_index)
        distractor.advance()
    assert set(indices) == set(range(length))
    assert {abs(after - before) for before, after in pairwise(indices)} == {min(length - 1, 1)}
    reversal_indices = {indices[step] for step in range(1, 19) if indices[step - 1] == indices[step + 1]}
    assert reversal_indices == {0, length - 1}


def test_evaluate_and_collect_demonstrations_run_each_video():
    def predict_ones(frames):
        return np.ones((len(frames), 1))

    env = gym.make(CARTPOLE_ID, action_repeat=500)
    scores = pse_envs.evaluate(predict_ones, env, "validation", frame_stack=3)
    assert len(scores.returns) == 3
    assert scores.successes is None
    episodes = pse_envs.collect_demonstrations(env, policy=predict_ones)
    assert [episode["observations"].shape for episode in episodes] == [(2, 84, 84, 3)] * 2
    with pytest.raises(ValueError, match="no expert"):
        pse_envs.collect_demonstrations(env)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"difficulty": "extreme"}, "paper, easy, medium, hard, none"),
        ({"distractors": ["camera"]}, "'paper' has no camera distractor"),
        ({"distractors": "sound"}, "background, camera, color"),
        ({"domain_name": "cat"}, "acrobot, ball_in_cup"),
        ({"domain_name": "hopper"}, "hopper task_name 'swingup': choose from stand, hop"),
        ({"size": 0}, "size must be"),
        ({"action_repeat": 1.5}, "action_repeat must be"),
        ({"camera_id": 2}, "camera_id must be .* from 0 to 1"),
        ({"dynamic": "no"}, "True or False"),
        ({"scale": 0.2}, "needs the camera or color distractor"),
        ({"scale": float("nan"), "difficulty": "easy"}, "scale must be a number from 0 to 1"),
        ({"num_videos": 13}, "num_videos must be an integer from 0 to 12"),
        ({"num_videos": 2, "difficulty": "none"}, "needs the background distractor"),
        ({"frame_stack": 0}, "frame_stack must be an integer from 1 to 64"),
        ({"channels_first": "yes"}, "True or False"),
        ({"render_size": (64, 64)}, "render_size must be an integer"),
    ],
)
def test_invalid_argument_raises_value_error(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(CARTPOLE_ID, **kwargs)
