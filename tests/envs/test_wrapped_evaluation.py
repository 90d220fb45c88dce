"""Evaluation runs the user's wrapper chain on the requested tasks, and leaves that chain unchanged."""

import copy
import csv
import gc
import pickle
import tempfile
import threading
import weakref
from functools import partial

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.monitor import Monitor

from pse_envs import LQR_ID, collect_demonstrations, evaluate
from pse_envs.jumping.env import JumpingEnv
from tests.envs.cases import (
    EXPERT_RETURN,
    GRAY_ID,
    make_lqr_env,
    make_state_env,
    predict_expert_actions,
    predict_linear_actions,
    predict_no_jump,
)
from tests.envs.reference import compute_reference_returns, run_reference_episode

GLOBAL_ENVS = []
TRAIN_TASKS = [(20, 10), (25, 12), (36, 15)]


class DropInfo(gym.Wrapper):
    def reset(self, **kwargs):
        return self.env.reset(**kwargs)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


class DropResetArguments(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset()


class ReuseBuffer(gym.ObservationWrapper):
    buffers = {}  # noqa: RUF012

    def observation(self, observation):
        buffer = self.buffers.setdefault((observation.shape, observation.dtype), np.empty_like(observation))
        buffer[:] = observation
        return buffer


class RejectStepAfterEnd(gym.Wrapper):
    def reset(self, **kwargs):
        self.is_done = False
        return self.env.reset(**kwargs)

    def step(self, action):
        assert not self.is_done
        result = self.env.step(action)
        self.is_done = result[2] or result[3]
        return result


class AddTaskThroughAttribute(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.base_env = env.unwrapped

    def reward(self, reward):
        return reward + hash_task(self.base_env)


class ForwardAttributes(gym.Wrapper):
    def __getattr__(self, name):
        return getattr(self.env, name)


class SameStepAutoreset(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            observation, info = self.env.reset()
        return observation, reward, terminated, truncated, info


def hash_task(base_env):
    return base_env.task if isinstance(base_env.task, int) else base_env.task.position


def add_task_through_closure(env):
    base_env = env.unwrapped
    return wrappers.TransformReward(env, lambda reward: reward + hash_task(base_env))


def add_task_through_weak_reference(env):
    reference = weakref.ref(env.unwrapped)
    return wrappers.TransformReward(env, lambda reward: reward + hash_task(reference()))


def add_task_through_local_class(env):
    class AddTask(gym.RewardWrapper):
        def reward(self, reward):
            return reward + hash_task(env.unwrapped)

    return AddTask(env)


def add_global_task(reward):
    return reward + hash_task(GLOBAL_ENVS[0])


WRAPPERS = {
    "time_limit": partial(wrappers.TimeLimit, max_episode_steps=4),
    "long_time_limit": partial(wrappers.TimeLimit, max_episode_steps=30),
    "repeat": partial(wrappers.RepeatAction, num_repeats=2),
    "sticky": partial(wrappers.StickyAction, repeat_action_probability=0.3),
    "normalize_observation": wrappers.NormalizeObservation,
    "normalize_reward": wrappers.NormalizeReward,
    "frame_stack": partial(wrappers.FrameStackObservation, stack_size=2),
    "delay": partial(wrappers.DelayObservation, delay=1),
    "monitor": Monitor,
    "autoreset": wrappers.Autoreset,
    "drop_info": DropInfo,
    "forward_attributes": ForwardAttributes,
    "reuse_buffer": ReuseBuffer,
    "reject_step_after_end": RejectStepAfterEnd,
    "attribute": AddTaskThroughAttribute,
    "closure": add_task_through_closure,
    "weak_reference": add_task_through_weak_reference,
    "local_class": add_task_through_local_class,
}


def predict_jumps(observations):
    return (np.abs(observations).reshape(len(observations), -1).sum(axis=1) * 10 % 7 < 1).astype(int)


def run_training_steps(env, policy, step_count, seed=None):
    """Return the observations and rewards of `step_count` steps, which start with a reset if `seed` is given."""
    observation = np.zeros(env.observation_space.shape) if seed is None else env.reset(seed=seed)[0]
    history = []
    for _ in range(step_count):
        observation, reward, terminated, truncated, _ = env.step(policy(observation[None])[0])
        history.append((observation.copy(), reward))
        if terminated or truncated:
            observation, _ = env.reset()
    return history


@given(st.lists(st.sampled_from(list(WRAPPERS)), max_size=5), st.booleans(), st.integers(0, 1000))
def test_random_chain_matches_frozen_reference_loop_and_stays_unchanged(names, is_lqr, seed):
    policy = predict_linear_actions if is_lqr else predict_jumps

    def make_trained_layers():
        layers = [make_lqr_env() if is_lqr else make_state_env(train_tasks=TRAIN_TASKS)]
        for name in names:
            layers.append(WRAPPERS[name](layers[-1]))
        run_training_steps(layers[-1], policy, 9, seed)
        return layers

    env = make_trained_layers()[-1]
    scores = evaluate(policy, env, "validation", seed=seed)
    demonstrations = collect_demonstrations(env, "validation", policy=policy, seed=seed)

    reference_layers = make_trained_layers()
    for layer in reference_layers:
        layer.update_running_mean = False
    for index, task in enumerate(scores.tasks):
        expected, _ = run_reference_episode(reference_layers[-1], policy, task, seed + index)
        assert scores.returns[index] == pytest.approx(sum(expected["rewards"]))
        for key, values in expected.items():
            np.testing.assert_allclose(demonstrations[index][key], values, rtol=1e-5, atol=1e-7)
    np.testing.assert_equal(
        run_training_steps(env, policy, 30), run_training_steps(make_trained_layers()[-1], policy, 30)
    )


@pytest.mark.parametrize("wrap", [wrappers.RecordEpisodeStatistics, wrappers.NormalizeReward])
def test_pickle_of_env_is_unchanged(wrap):
    env = wrap(make_state_env())
    env.reset(seed=0)
    expected = pickle.dumps(env)
    collect_demonstrations(env)
    assert pickle.dumps(env) == expected


def test_module_level_function_reads_copy_through_global_variable():
    env = wrappers.TransformReward(make_state_env(), add_global_task)
    GLOBAL_ENVS[:] = [env.unwrapped]
    scores = evaluate(predict_expert_actions, env, "train")
    assert scores.returns.tolist() == [EXPERT_RETURN + 56 * task.position for task in scores.tasks]
    assert env.unwrapped.task == env.unwrapped.tasks[0]


def test_state_in_closure_is_copied():
    rewards = []
    env = wrappers.TransformReward(make_state_env(), lambda reward: rewards.append(reward) or len(rewards))
    assert evaluate(predict_expert_actions, env, "train").mean_return == sum(range(57))
    assert rewards == []


def test_subclass_or_patch_of_known_type_is_not_skipped():
    class DoubleRewardMonitor(Monitor):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, 2 * reward, *rest

    class DoubleRewardEnv(JumpingEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, 2 * reward, *rest

    patched_env = make_state_env()
    original_step = patched_env.unwrapped.step
    patched_env.unwrapped.step = lambda action: (lambda obs, reward, *rest: (obs, 2 * reward, *rest))(
        *original_step(action)
    )
    same_name_type = type("Monitor", (gym.RewardWrapper,), {"reward": lambda self, reward: 2 * reward})
    envs = [
        DoubleRewardMonitor(make_state_env()),
        DoubleRewardEnv(obs_type="state"),
        patched_env,
        same_name_type(make_state_env()),
    ]
    assert [evaluate(predict_expert_actions, env, "train").mean_return for env in envs] == [2 * EXPERT_RETURN] * 4


def test_passive_wrappers_keep_native_path(monkeypatch):
    monkeypatch.delattr(JumpingEnv, "step")
    env = wrappers.TimeLimit(Monitor(wrappers.RecordEpisodeStatistics(make_state_env(max_episode_steps=9))), 20)
    assert evaluate(predict_expert_actions, env).mean_return == 9


@pytest.mark.parametrize("wrap", [DropInfo, SameStepAutoreset])
def test_successes_survive_wrapper_that_hides_final_info(wrap):
    scores = evaluate(
        lambda states: predict_expert_actions(states) * (np.arange(18) % 2), wrap(make_state_env()), "train"
    )
    assert scores.successes.tolist() == [False, True] * 9


def test_wrapper_may_redefine_success():
    class InvertSuccess(gym.Wrapper):
        def step(self, action):
            *transition, info = self.env.step(action)
            return *transition, {"is_success": not info["is_success"]}

    assert evaluate(predict_expert_actions, InvertSuccess(make_state_env()), "train").solved_percent == 0


def test_dropped_seed_and_task_are_restored():
    expected = evaluate(predict_linear_actions, make_lqr_env())
    assert evaluate(predict_linear_actions, DropResetArguments(make_lqr_env())).returns == pytest.approx(
        expected.returns
    )
    scores = evaluate(predict_no_jump, DropResetArguments(make_state_env()), "validation")
    assert scores.returns.tolist() == [task.position - 6 for task in scores.tasks]


class ChooseTask(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"task": (20, 10)})


class ResetTwice(gym.Wrapper):
    def reset(self, **kwargs):
        _, info = self.env.reset(**kwargs)
        return self.env.reset()[0], info


class SkipReset(gym.Wrapper):
    def reset(self, **kwargs):
        return np.zeros(2, np.float32), {}


class RetryOnce(gym.Wrapper):
    """Continues with a second attempt after a failure, on the same task if `keeps_task`."""

    keeps_task = False

    def reset(self, **kwargs):
        self.has_retried = False
        return self.env.reset(**kwargs)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated and not self.has_retried:
            self.has_retried = True
            terminated = False
            observation, info = self.env.reset(options={"task": info["task"]} if self.keeps_task else None)
        return observation, reward, terminated, truncated, info


@pytest.mark.parametrize("wrapper_type", [ChooseTask, ResetTwice, SkipReset, RetryOnce])
def test_wrapper_that_leaves_requested_task_is_named(wrapper_type):
    env = wrappers.NormalizeReward(wrapper_type(make_state_env()))
    with pytest.raises(ValueError, match=f"the wrapper {wrapper_type.__name__} .* was requested"):
        evaluate(predict_no_jump, env, "validation")


def test_wrapper_may_retry_requested_task():
    env = RetryOnce(make_state_env())
    env.keeps_task = True
    scores = evaluate(predict_no_jump, env, "validation")
    assert scores.returns.tolist() == [2 * (task.position - 6) for task in scores.tasks]


def test_monitor_log_and_history_are_unchanged(tmp_path):
    monitor = Monitor(make_state_env(), str(tmp_path / "log"), allow_early_resets=False)
    with gym.Wrapper(monitor) as env:
        run_training_steps(env, predict_expert_actions, 60, seed=0)
        monitor.episode_returns *= 200
        log = (tmp_path / "log.monitor.csv").read_text()
        assert evaluate(predict_expert_actions, env, "train", episodes=2).solved_percent == 100
        assert (tmp_path / "log.monitor.csv").read_text() == log
        assert monitor.get_episode_rewards() == [EXPERT_RETURN] * 200
        run_training_steps(env, predict_no_jump, 56)
        assert len((tmp_path / "log.monitor.csv").read_text()) > len(log)


def test_files_and_locks_of_wrapper_are_isolated(tmp_path):
    class LogAndAddBonus(gym.RewardWrapper):
        def reward(self, reward):
            with self.lock:
                self.writer.writerow([reward])
                self.temporary_file.write(b"x")
            return reward + int(self.bonus_file.readline())

    (tmp_path / "bonus").write_text("1000\n" + "1\n" * 56)
    env = LogAndAddBonus(make_state_env())
    env.lock = threading.Lock()
    with (
        (tmp_path / "log").open("w") as log_file,
        (tmp_path / "bonus").open() as env.bonus_file,
        tempfile.NamedTemporaryFile(dir=tmp_path) as env.temporary_file,
        env.lock,
    ):
        env.writer = csv.writer(log_file)
        env.bonus_file.readline()
        assert evaluate(predict_expert_actions, env, "train").mean_return == EXPERT_RETURN + 56
        gc.collect()
        assert (log_file.tell(), env.temporary_file.tell(), env.bonus_file.read()) == (0, 0, "1\n" * 56)
        assert len(list(tmp_path.iterdir())) == 3


def test_uncopyable_wrapper_is_named_unless_it_opts_into_sharing():
    class Bonuses:
        def __init__(self):
            self.generator = (1 for _ in range(10**6))

    class AddBonus(gym.RewardWrapper):
        def reward(self, reward):
            return reward + next(self.bonuses.generator)

    env = wrappers.ClipReward(AddBonus(make_state_env()), 0, 1000)
    env.env.bonuses = Bonuses()
    with pytest.raises(TypeError, match=r"cannot copy AddBonus .*generator.*__deepcopy__"):
        evaluate(predict_expert_actions, env, "train")
    Bonuses.__deepcopy__ = lambda self, memo: self
    assert evaluate(predict_expert_actions, env, "train").mean_return == EXPERT_RETURN + 56


def test_copies_share_torch_parameters_but_not_buffers():
    class Encode(gym.ObservationWrapper):
        weight_addresses = set()  # noqa: RUF012

        def observation(self, observation):
            self.weight_addresses.add(self.module.weight.data_ptr())
            self.module.num_batches_tracked += 1
            return observation

    env = Encode(make_state_env())
    env.module = torch.nn.BatchNorm1d(2)
    env = wrappers.TransformReward(env, lambda _, module=env.module: module.num_batches_tracked.item())
    assert evaluate(predict_expert_actions, env, "train").mean_return == sum(range(2, 58))
    assert len(Encode.weight_addresses - {env.env.module.weight.data_ptr()}) == 1
    assert env.env.module.num_batches_tracked == 0


def test_no_video_is_written(tmp_path):
    pytest.importorskip("moviepy")
    recorder = wrappers.RecordVideo(make_state_env(render_mode="rgb_array"), str(tmp_path / "videos"), lambda _: True)
    env = gym.Wrapper(recorder)
    env.reset(seed=0)
    assert evaluate(predict_expert_actions, env, "train", episodes=2).solved_percent == 100
    assert (list((tmp_path / "videos").iterdir()), len(recorder.recorded_frames)) == ([], 1)
    recorder.recorded_frames.clear()


@pytest.mark.parametrize("render_mode", ["human", "rgb_array"])
def test_open_window_is_neither_redrawn_nor_closed(render_mode, monkeypatch):
    env = make_state_env(render_mode=render_mode)
    with gym.Wrapper(env if render_mode == "human" else wrappers.HumanRendering(env)) as env:
        env.reset(seed=0)
        monkeypatch.delattr(pygame.display, "flip")
        assert evaluate(predict_expert_actions, env, "train").solved_percent == 100
        assert pygame.display.get_surface() is not None


def test_single_env_under_numpy_to_torch_is_evaluated():
    assert evaluate(predict_expert_actions, wrappers.NumpyToTorch(make_state_env()), "train").solved_percent == 100


def make_vector_env(env_id, mode, autoreset_mode=AutoresetMode.NEXT_STEP, **kwargs):
    if mode == "vector_entry_point":
        return gym.make_vec(env_id, 4, mode, autoreset_mode=autoreset_mode, **kwargs)
    vector_kwargs = {"autoreset_mode": autoreset_mode} | ({"context": "fork"} if mode == "async" else {})
    return gym.make_vec(env_id, 4, mode, vector_kwargs, **kwargs)


every_mode = pytest.mark.parametrize("mode", ["vector_entry_point", "sync", "async"])
allow_fork = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@every_mode
@allow_fork
@pytest.mark.parametrize(("max_episode_steps", "expected_return"), [(9, 9), (-1, EXPERT_RETURN)])
def test_vector_env_keeps_its_time_limit(mode, max_episode_steps, expected_return):
    envs = make_vector_env(GRAY_ID, mode, obs_type="state", max_episode_steps=max_episode_steps)
    assert evaluate(predict_expert_actions, envs).returns.tolist() == [expected_return] * 268
    envs.close()


@allow_fork
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_sub_env_wrappers_keep_their_trained_state_and_files(mode, tmp_path):
    def wrap_env(env):
        return add_task_through_closure(wrappers.NormalizeReward(env))

    log_path = tmp_path / "log.monitor.csv"
    monitor = partial(Monitor, filename=str(log_path))
    envs = make_vector_env(LQR_ID, mode, wrappers=[monitor, wrap_env], distractors=0, max_episode_steps=6)
    reference = wrap_env(make_lqr_env())
    envs.reset(seed=0)
    reference.reset(seed=0)
    for _ in range(6):
        envs.step(np.ones((4, 20)))
        reference.step(np.ones(20))
    log = log_path.read_text()
    scores = evaluate(predict_linear_actions, envs)
    reference.set_wrapper_attr("update_running_mean", False)
    assert scores.returns.tolist() == compute_reference_returns(reference, predict_linear_actions, scores.tasks)
    assert log_path.read_text() == log
    assert envs.get_attr("update_running_mean") == (True,) * 4
    envs.close()


@pytest.mark.parametrize("context", [pytest.param("spawn", marks=pytest.mark.slow), "fork"])
@allow_fork
def test_wrapper_class_returns_from_worker_unchanged(context):
    class DoubleReward(gym.RewardWrapper):
        def reward(self, reward):
            return 2 * reward

    method = DoubleReward.reward
    envs = gym.make_vec(GRAY_ID, 1, "async", {"context": context}, [DoubleReward], obs_type="state")
    assert evaluate(predict_expert_actions, envs, "train").mean_return == 2 * EXPERT_RETURN
    assert DoubleReward.reward is method
    envs.close()


@every_mode
@allow_fork
def test_vector_wrappers_run_with_frozen_statistics(mode):
    envs = make_vector_env(LQR_ID, mode, distractors=0, max_episode_steps=6)
    normalized_envs = wrappers.vector.NormalizeObservation(wrappers.vector.ClipAction(envs))
    envs = wrappers.vector.NormalizeReward(wrappers.vector.RecordEpisodeStatistics(normalized_envs))
    envs.reset(seed=0)
    envs.step(np.ones((4, 20), np.float32))
    reference = wrappers.NormalizeReward(wrappers.NormalizeObservation(make_lqr_env()))
    reference.return_rms = copy.deepcopy(envs.return_rms)
    reference.env.obs_rms = copy.deepcopy(normalized_envs.obs_rms)
    reference.update_running_mean = False
    reference.env.update_running_mean = False
    scores = evaluate(predict_linear_actions, envs)
    assert scores.returns == pytest.approx(compute_reference_returns(reference, predict_linear_actions, range(12, 22)))
    assert (normalized_envs.obs_rms.count, envs.env.episode_count) == (reference.env.obs_rms.count, 0)
    envs.close()


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_vector_wrappers_keep_successes_in_every_autoreset_mode(mode, autoreset_mode):
    def predict_jump_unless_third_row(states):
        assert isinstance(states, torch.Tensor)
        return (states[:, 0] == -14) * torch.tensor([1, 1, 0, 1])

    envs = wrappers.vector.NumpyToTorch(make_vector_env(GRAY_ID, mode, autoreset_mode, obs_type="state"))
    scores = evaluate(predict_jump_unless_third_row, envs, "train")
    assert scores.successes.tolist() == [index % 4 != 2 for index in range(18)]
    expected = np.where(scores.successes, EXPERT_RETURN, [task.position - 6 for task in scores.tasks])
    assert scores.returns.tolist() == expected.tolist()


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_vector_wrapper_that_leaves_requested_tasks_is_named(mode):
    class ResetAgain(gym.vector.VectorWrapper):
        def reset(self, **kwargs):
            self.env.reset(**kwargs)
            return self.env.reset()

    class HideTermination(gym.vector.VectorWrapper):
        def step(self, actions):
            observations, rewards, _, truncated, infos = self.env.step(actions)
            return observations, rewards, truncated, truncated, infos

    for wrapper_type in (ResetAgain, HideTermination):
        with pytest.raises(ValueError, match=wrapper_type.__name__):
            evaluate(predict_no_jump, wrapper_type(make_vector_env(GRAY_ID, mode, obs_type="state")))


def test_sub_envs_with_different_splits_raise_value_error():
    envs = SyncVectorEnv([partial(gym.make, "PSE/Jumping-Random-v0", split_seed=seed) for seed in (0, 1)])
    with pytest.raises(ValueError, match="differ in their test tasks"):
        evaluate(predict_no_jump, envs)


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState])
def test_wrapper_with_own_generator_matches_plain_loop(make_generator):
    class AddNoise(gym.ObservationWrapper):
        rng = None

        def observation(self, observation):
            return observation + self.rng.normal(0, 0.5, 2).astype(np.float32)

    def predict(states):
        return (states.round()[:, 0] == -14).astype(int)

    env = AddNoise(gym.make("PSE/Jumping-Wide-v0", obs_type="state"))
    env.rng = make_generator(3)
    scores = evaluate(predict, env, "train", episodes=2)
    expected = []
    for task in scores.tasks:
        observation = env.reset(options={"task": task})[0]
        expected.append(0)
        terminated = False
        while not terminated:
            observation, reward, terminated, _, _ = env.step(predict(observation[None])[0])
            expected[-1] += reward
    assert scores.returns.tolist() == expected
    assert 0 < scores.solved_percent < 100


@pytest.mark.parametrize("wrap", [lambda env: env, gym.wrappers.ClipAction])
def test_env_without_time_limit_gets_that_of_its_id(wrap):
    env = gym.make("PSE/LQR-v0", distractors=0)
    expected = evaluate(np.zeros_like, env, "train").returns
    assert evaluate(np.zeros_like, wrap(env.unwrapped), "train").returns == pytest.approx(expected)
