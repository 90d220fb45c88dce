"""`collect_pairs`, and the files of pairs."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from pse_agents import load_demonstrations, save_demonstrations
from pse_envs import LQR_ID, DistractorCoordinates, TaskSplit, collect_pairs

STARTED_TASKS = []


class EndlessEnv(gym.Env):
    """Observes its step count and its task."""

    observation_space = spaces.Dict({"count": spaces.Box(0, np.inf, (1,)), "task": spaces.Discrete(10)})
    action_space = spaces.Discrete(2)

    def __init__(self, task):
        self.task = task
        STARTED_TASKS.append(task)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return self.get_observation(), {}

    def step(self, action):
        self.count += 1
        return self.get_observation(), float(action), False, False, {}

    def get_observation(self):
        return {"count": np.array([self.count], np.float32), "task": self.task}


def make_cartpole(task):
    return DistractorCoordinates(gym.make("CartPole-v1"), task, size=3)


def make_split():
    return TaskSplit(make_cartpole, train=range(3), test=[9])


def count_steps(pairs):
    return sum(len(episode["actions"]) for pair in pairs for episode in pair)


@pytest.mark.parametrize(
    "make_env",
    [
        make_split,
        lambda: gym.vector.SyncVectorEnv([make_split] * 2),
        lambda: wrappers.vector.TransformReward(gym.vector.SyncVectorEnv([make_split] * 2), lambda rewards: rewards),
    ],
    ids=["single", "vector", "wrapped-vector"],
)
def test_pairs_show_the_same_states_in_two_tasks(make_env):
    pairs = collect_pairs(make_env(), steps=300)
    assert count_steps(pairs) == 300
    assert len({first["observations"][0, 0] for first, _ in pairs}) == len(pairs) > 3
    for first, second in pairs:
        assert first["task"] != second["task"]
        np.testing.assert_array_equal(first["actions"], second["actions"])
        for episode in (first, second):
            expected = list(map(make_cartpole(episode["task"]).observation, first["observations"][:, :4]))
            np.testing.assert_array_equal(episode["observations"], expected)


def test_pairs_depend_only_on_the_seed():
    env = make_split()
    expected = collect_pairs(env, steps=60)
    env.reset(seed=5)
    np.testing.assert_equal(collect_pairs(env, steps=60), expected)
    assert collect_pairs(env, steps=60, seed=1)[0][0]["observations"][0, 0] != expected[0][0]["observations"][0, 0]


def test_endless_episodes_are_cut_and_held_out_tasks_are_never_made():
    env = TaskSplit(EndlessEnv, train=[1, 2], validation=[3], test=[4], split="all")
    STARTED_TASKS.clear()
    pairs = collect_pairs(env)
    assert [len(first["actions"]) for first, _ in pairs] == [128] * 8
    assert set(STARTED_TASKS) == {1, 2}


def test_policy_gets_stacks_and_pairs_hold_single_frames():
    def select_actions(stacks):
        actions = (stacks[:, 2] + stacks[:, 9] > 0).astype(int)
        stacks[:] = 0
        return actions

    ((first, _),) = collect_pairs(make_split(), select_actions, steps=12, frame_stack=2)
    angles = first["observations"][:, 2]
    assert first["observations"].shape == (6, 7)
    np.testing.assert_array_equal(first["actions"], angles + np.append(0, angles[:-1]) > 0)


def test_lqr_pairs_differ_only_in_the_distractors():
    for first, second in collect_pairs(LQR_ID, steps=400, distractors=20):
        assert {first["task"], second["task"]} == {0, 1}
        np.testing.assert_allclose(first["observations"][:, :20], second["observations"][:, :20], atol=1e-5)
        assert (first["observations"][:, 20:] != second["observations"][:, 20:]).all()


@pytest.mark.parametrize("kwargs", [{}, {"difficulty": "easy", "distractors": "camera"}], ids=["videos", "camera"])
def test_dmc_pairs_have_different_distractions(kwargs):
    ((first, second),) = collect_pairs("PSE/Distracting-CartpoleSwingup-v0", steps=6, size=32, **kwargs)
    np.testing.assert_array_equal(first["rewards"], second["rewards"])
    assert first["observations"].shape == (3, 32, 32, 3)
    assert (first["observations"] != second["observations"]).mean() > 0.1


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (lambda: "PSE/Jumping-Wide-v0", "differ in their dynamics"),
        (lambda: TaskSplit(lambda task: gym.make("Pendulum-v1", g=task), [9, 10]), "dynamics.*rewards at step 2"),
        (lambda: TaskSplit("CartPole-v1", range(20)), "dynamics.*only one of the two episodes ended"),
        (lambda: TaskSplit("MountainCar-v0", range(2)), "cannot verify"),
        (lambda: TaskSplit(make_cartpole, [0], test=[1]), "at least two training tasks"),
        (
            lambda: wrappers.TransformReward(make_split(), lambda _: np.random.default_rng().random()),
            "not determined by the reset seed",
        ),
    ],
)
def test_tasks_that_cannot_be_paired_raise_value_error(make_env, message):
    with pytest.raises(ValueError, match=message):
        collect_pairs(make_env())


@pytest.mark.parametrize("name", ["steps", "max_length", "frame_stack", "seed"])
def test_invalid_argument_raises_value_error(name):
    with pytest.raises(ValueError, match=f"{name} must be an integer"):
        collect_pairs(make_split(), **{name: -1})


def test_saved_pairs_load_as_pairs(tmp_path):
    pairs = collect_pairs(TaskSplit(EndlessEnv, train=[1, 2]), steps=12, max_length=4)
    save_demonstrations(tmp_path / "pairs.npz", pairs)
    loaded = load_demonstrations(tmp_path / "pairs.npz")
    np.testing.assert_equal(loaded, pairs)
    assert list(map(type, loaded)) == [tuple, tuple]
    with pytest.raises(ValueError, match="pair 1 must be two episodes"):
        save_demonstrations(tmp_path / "pairs.npz", [pairs[0], pairs[1][:1]])
