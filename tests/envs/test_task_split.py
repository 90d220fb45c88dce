"""`TaskSplit`, against plain loops over the environments that its factory makes."""

import copy
import pickle
from dataclasses import dataclass
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from pse_agents import SplitScoreCallback, greedy_policy
from pse_envs import LQR_ID, DistractorCoordinates, TaskSplit, collect_demonstrations, evaluate


def make_cartpole(task):
    return DistractorCoordinates(gym.make("CartPole-v1", max_episode_steps=30), task, size=3)


def make_split(**kwargs):
    return TaskSplit(lambda task: make_cartpole(task), train=range(2), validation=[5], test=range(10, 14), **kwargs)


def select_actions(observations):
    return (observations[:, -1] + observations[:, 2] > 0).astype(int)


def compute_return(env, seed):
    observation, _ = env.reset(seed=seed)
    total = 0
    while True:
        observation, reward, terminated, truncated, _ = env.step(select_actions(observation[None])[0])
        total += reward
        if terminated or truncated:
            return total


class CountedEnv(gym.Env):
    """Has one step, which pays `reward`. It counts the instances that are open."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    counts: ClassVar = {"open": 0, "peak": 0}

    def __init__(self, reward):
        self.reward = reward
        self.counts["open"] += 1
        self.counts["peak"] = max(self.counts.values())

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.reward, True, False, {"is_success": self.reward % 2 == 0}

    def close(self):
        self.counts["open"] -= 1


@dataclass
class Level:
    size: int


def test_split_passes_gymnasium_env_checker():
    check_env(TaskSplit(lambda task: gym.make("MountainCar-v0", goal_velocity=task), [0, 0.1]), skip_render_check=True)


@pytest.mark.parametrize(("split", "expected"), [("train", {0, 1}), ("test", {10, 11, 12, 13})])
def test_reset_samples_only_from_the_split(split, expected):
    env = make_split(split=split)
    env.reset(seed=0)
    assert {env.reset()[1]["task"] for _ in range(40)} == set(env.tasks) == expected
    assert env.splits["all"] == (0, 1, 5, 10, 11, 12, 13)


def test_requested_task_matches_its_own_environment():
    env = make_split()
    reference = make_cartpole(12)
    observation, info = env.reset(seed=3, options={"task": np.int64(12)})
    np.testing.assert_array_equal(observation, reference.reset(seed=3)[0])
    result = env.step(1)
    np.testing.assert_array_equal(result[0], reference.step(1)[0])
    assert info["task"] == result[4]["task"] == env.task == 12
    assert env.reset()[1]["task"] in (0, 1)


def test_episodes_do_not_depend_on_cache_size():
    envs = [make_split(split="all", cache_size=size) for size in (1, 8)]
    actual, expected = ([env.reset(seed=None if index else 0)[0] for index in range(20)] for env in envs)
    np.testing.assert_array_equal(actual, expected)
    assert len(np.unique(np.array(actual)[:, 0])) == 20


def test_id_uses_tasks_as_reset_seeds():
    env = TaskSplit("CartPole-v1", train=range(3), test=[7, 8], max_episode_steps=12)
    reference = gym.make("CartPole-v1", max_episode_steps=12)
    for seed in (0, None, None):
        observation, info = env.reset(seed=seed)
        np.testing.assert_array_equal(observation, reference.reset(seed=info["task"])[0])
    assert evaluate(select_actions, env).returns.tolist() == [compute_return(reference, seed) for seed in (7, 8)]


@pytest.mark.parametrize(
    "tasks", [["a", "b"], [(1, 2), (2, 1)], [{"g": 1}, {"g": [2, 3]}], np.eye(2), [Level(1), Level(2)]], ids=repr
)
def test_tasks_of_any_type_can_be_requested_and_evaluated(tasks):
    env = TaskSplit(lambda task: gym.make("CartPole-v1"), train=tasks[:1], test=tasks[1:])
    assert env.reset(options={"task": copy.deepcopy(tasks[1])})[1]["task"] is env.splits["test"][0]
    assert evaluate(select_actions, env).returns.tolist() == [compute_return(gym.make("CartPole-v1"), 0)]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda make: make(),
        lambda make: wrappers.RecordEpisodeStatistics(wrappers.TransformReward(make(), lambda reward: reward)),
        lambda make: gym.vector.SyncVectorEnv([make] * 2),
        lambda make: wrappers.vector.TransformReward(gym.vector.SyncVectorEnv([make] * 3), lambda rewards: rewards),
        pytest.param(lambda make: gym.vector.AsyncVectorEnv([make] * 2, context="spawn"), marks=pytest.mark.slow),
    ],
    ids=["bare", "wrapped", "vector", "wrapped-vector", "spawned"],
)
def test_evaluate_matches_plain_loop(wrap):
    env = wrap(make_split)
    env.reset(seed=1)
    scores = evaluate(select_actions, env, episodes=2, seed=4)
    env.close()
    expected = [compute_return(make_cartpole(10 + i), 4 + 4 * episode + i) for i in range(4) for episode in range(2)]
    assert scores.returns.tolist() == expected


@pytest.mark.parametrize("tasks", [[{"g": 1}, {"g": 2}], [1, 1.5]], ids=repr)
def test_evaluate_under_vector_wrappers_accepts_tasks_that_infos_do_not_preserve(tasks):
    envs = gym.vector.SyncVectorEnv([lambda: TaskSplit(make_cartpole, tasks)] * 2)
    scores = evaluate(select_actions, wrappers.vector.TransformReward(envs, lambda rewards: rewards), "train")
    assert scores.returns.tolist() == [compute_return(make_cartpole(task), seed) for seed, task in enumerate(tasks)]


def test_evaluate_leaves_the_episode_in_progress_unchanged():
    env = make_split()
    reference = make_split()
    env.reset(seed=0)
    reference.reset(seed=0)
    evaluate(select_actions, env, "all")
    np.testing.assert_array_equal(env.step(0)[0], reference.step(0)[0])
    np.testing.assert_array_equal(env.reset()[0], reference.reset()[0])


@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_with_lambdas_continues_the_episode(copy_env):
    env = TaskSplit(lambda task: wrappers.TransformReward(make_cartpole(task), lambda reward: task), train=[2, 3])
    assert copy_env(env).reset(seed=0)[1] == env.reset(seed=0)[1]
    duplicate = copy_env(env)
    np.testing.assert_equal(duplicate.step(1), env.step(1))
    np.testing.assert_equal([duplicate.reset() for _ in range(5)], [env.reset() for _ in range(5)])


def test_open_environments_are_bounded_with_thousands_of_tasks():
    CountedEnv.counts.update(open=0, peak=0)
    env = TaskSplit(CountedEnv, train=range(2000), test=range(2000, 4000))
    env.reset(seed=0)
    for _ in range(200):
        env.reset()
    assert CountedEnv.counts == {"open": 8, "peak": 9}
    scores = evaluate(lambda observations: np.zeros(len(observations), int), env)
    env.close()
    assert scores.returns.tolist() == list(range(2000, 4000))
    assert scores.solved_percent == 50
    assert CountedEnv.counts == {"open": 0, "peak": 40}


def test_attributes_are_read_from_and_set_on_task_environments():
    env = wrappers.RecordEpisodeStatistics(TaskSplit(CountedEnv, train=[1, 2], test=[3]))
    env.reset(options={"task": 2})
    assert env.unwrapped.reward == env.get_wrapper_attr("reward") == 2
    assert not env.has_wrapper_attr("missing")
    env.set_wrapper_attr("reward", 9)
    assert evaluate(lambda observations: np.zeros(len(observations), int), env, "all").returns.tolist() == [9, 9, 9]


def test_demonstrations_come_from_the_expert_of_each_task():
    def make_lqr(task):
        return gym.make(LQR_ID, distractors=20, problem_seed=task, max_episode_steps=3)

    demonstrations = collect_demonstrations(TaskSplit(lambda task: DistractorCoordinates(make_lqr(task), task), [4, 5]))
    for index, episode in enumerate(demonstrations):
        reference = make_lqr(4 + index)
        reference.reset(seed=index)
        assert episode["task"] == 4 + index
        np.testing.assert_array_equal(episode["actions"][0], reference.unwrapped.expert_action())
    with pytest.raises(ValueError, match="RescaleAction inside make_env may change"):
        collect_demonstrations(TaskSplit(lambda task: wrappers.RescaleAction(make_lqr(task), -1, 1), [4]))
    with pytest.raises(ValueError, match="no expert"):
        collect_demonstrations(make_split())


@pytest.mark.parametrize("vec_env_class", [None, pytest.param(SubprocVecEnv, marks=pytest.mark.slow)])
def test_sb3_trains_in_vector_envs_and_scores_splits(vec_env_class):
    env = make_split()
    kwargs = {"start_method": "spawn"} if vec_env_class else {}
    envs = make_vec_env(lambda: copy.deepcopy(env), 2, vec_env_cls=vec_env_class, vec_env_kwargs=kwargs)
    callback = SplitScoreCallback(lambda policy, split: evaluate(policy, env, split))
    model = PPO("MlpPolicy", envs, n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(32, callback)
    assert set(envs.get_attr("task")) <= {0, 1}
    envs.close()
    expected = evaluate(greedy_policy(model), env, "validation")
    assert callback.history[-1][1]["validation"].returns == expected.returns


@pytest.mark.parametrize(
    ("kwargs", "error", "message"),
    [
        ({"test": range(1, 5)}, ValueError, "train and test splits overlap: both have the task 1"),
        ({"validation": [(1, 2)], "test": [[1, 2]]}, ValueError, "validation and test splits overlap"),
        ({"train": [0, 0]}, ValueError, "task 0 twice"),
        ({"train": []}, ValueError, "train split must have at least one task"),
        ({"split": "test"}, ValueError, "test split must have at least one task"),
        ({"split": "dev"}, ValueError, "choose from train, validation, test, all"),
        ({"train": 2}, TypeError, "train must be a collection"),
        ({"train": "ab"}, TypeError, "train must be a collection"),
        ({"train": [None]}, ValueError, "task None"),
        ({"train": range(10**12)}, ValueError, "at most 1,000,000"),
        ({"cache_size": 0}, ValueError, "cache_size"),
        ({"render_mode": "human"}, TypeError, "go with an id"),
        ({"make_env": "CartPole-v1", "test": ["a"]}, ValueError, "is a reset seed"),
        ({"make_env": CountedEnv(0)}, TypeError, "make_env must be a function"),
        ({"make_env": lambda task: None}, TypeError, "must return a Gymnasium environment"),
        ({"make_env": lambda task, env=CountedEnv(0): env}, ValueError, "must return a new one"),  # noqa: B008
        ({"make_env": lambda task: wrappers.NormalizeObservation(make_cartpole(task))}, ValueError, "put it outside"),
    ],
)
def test_invalid_argument_raises(kwargs, error, message):
    with pytest.raises(error, match=message):
        TaskSplit(**{"make_env": make_cartpole, "train": range(2)} | kwargs)


def test_invalid_reset_or_step_raises():
    env = TaskSplit(lambda task: DistractorCoordinates(gym.make("CartPole-v1"), 0, size=task), train=[1], test=[2])
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    with pytest.raises(ValueError, match="unknown task 3"):
        env.reset(options={"task": 3})
    with pytest.raises(ValueError, match=r"(?s)same spaces, but the observation_space of the task 2 .* the task 1"):
        evaluate(select_actions, env)
