import copy
import re
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pse_envs
from tests.envs.cases import COLORED_ID, GRAY_ID
from tests.envs.reference import ReferenceSimulator


def run_episode(env, task, select_action):
    env.reset(options={"task": task})
    rewards = []
    done = False
    while not done:
        _, reward, terminated, truncated, info = env.step(select_action(len(rewards)))
        rewards.append(reward)
        done = terminated or truncated
    return rewards, info["is_success"]


@settings(max_examples=120)
@given(
    task=st.tuples(st.integers(14, 47), st.integers(0, 40), st.sampled_from(["white", "white", "red", "green"])),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    seed=st.integers(0, 2**32 - 1),
    noise=st.sampled_from([0.02, 0.1, 0.6]),
)
def test_env_matches_reference_simulator(task, flags, seed, noise):
    names = ["left_action", "finish_jump", "two_obstacles"] if task[2] == "white" else ["left_action"]
    options = dict(zip(names, flags, strict=False))
    env_id = GRAY_ID if task[2] == "white" else COLORED_ID
    env = gym.make(env_id, **options)
    state_env = gym.make(env_id, obs_type="state", **options)
    reference = ReferenceSimulator(task, **options)
    rng = np.random.default_rng(seed)
    assert np.array_equal(env.reset(options={"task": task})[0], reference.render_frame())
    state_env.reset(options={"task": task})
    for _ in range(120):
        action = rng.integers(env.action_space.n) if rng.random() < noise else env.unwrapped.expert_action()
        frame, reward, terminated, _, info = env.step(action)
        assert info["effective_action"] == (0 if reference.jump_offsets else action)
        assert (reward, terminated, info["is_success"]) == reference.step(action)
        assert type(info["is_success"]) is type(terminated) is bool
        assert np.array_equal(frame, reference.render_frame())
        state = state_env.step(action)[0]
        assert state in state_env.observation_space
        assert state.tolist() == [reference.x - reference.obstacles[0], reference.y]
        if terminated:
            break


@pytest.mark.parametrize("position", [20, 33, 45])
def test_only_one_jump_clears_the_obstacle(position):
    env = gym.make(GRAY_ID)
    cleared = [x for x in range(56) if run_episode(env, (position, 10), lambda t, x=x: int(t == x))[1]]
    assert cleared == [position - 14]


@pytest.mark.parametrize(
    ("jump_step", "expected_return", "solved"), [(None, 254, True), (16, 156, False), (25, 154, False)]
)
def test_green_task_requires_floor_contact(jump_step, expected_return, solved):
    rewards, success = run_episode(gym.make(COLORED_ID), (30, 10, "green"), lambda t: int(t == jump_step))
    assert (sum(rewards), success) == (expected_return, solved)


@pytest.mark.parametrize("flags", list(product([False, True], repeat=3)))
def test_expert_solves_every_valid_position_with_every_option(flags):
    env = gym.make(GRAY_ID, **dict(zip(["left_action", "finish_jump", "two_obstacles"], flags, strict=True)))
    for position in range(14, 48):
        rewards, solved = run_episode(env, (position, 40), lambda _: env.unwrapped.expert_action())
        assert (sum(rewards), solved) == (156, True)


def test_expert_moves_left_when_too_close_to_jump():
    env = gym.make(GRAY_ID, left_action=True)
    rewards, solved = run_episode(env, (30, 10), lambda t: 0 if t < 20 else env.unwrapped.expert_action())
    assert solved
    assert rewards[20:26] == [-1] * 5 + [1]  # to x = 15, then one step right so that the jump goes right


def test_episode_truncates_at_600_steps():
    rewards, solved = run_episode(gym.make(GRAY_ID, left_action=True), (30, 10), lambda _: 2)
    assert (len(rewards), solved) == (600, False)


def test_fixed_grids_have_published_splits():
    wide = gym.make("PSE/Jumping-Wide-v0").unwrapped.splits
    narrow = gym.make("PSE/Jumping-Narrow-v0").unwrapped.splits
    assert wide["train"] == tuple(product([20, 25, 30, 35, 40, 45], [10, 15, 20], ["white"]))
    assert narrow["train"] == tuple(product([28, 30, 32, 34, 36, 38], [13, 15, 17], ["white"]))
    assert [len(wide[split]) for split in pse_envs.SPLITS] == [18, 54, 268, 286]
    assert [len(tasks) for tasks in gym.make(COLORED_ID).unwrapped.splits.values()] == [36, 108, 536, 572]


@given(st.integers(0, 2**32 - 2))
def test_random_grid_depends_only_on_split_seed(seed):
    env = gym.make("PSE/Jumping-Random-v0", split_seed=seed).unwrapped
    env.reset(seed=5)
    assert env.tasks == gym.make("PSE/Jumping-Random-v0", split_seed=seed).unwrapped.tasks
    assert env.tasks != gym.make("PSE/Jumping-Random-v0", split_seed=seed + 1).unwrapped.tasks
    assert len(set(env.tasks)) == 18
    neighbors = [
        task for task in env.splits["test"] if any(abs(task[0] - x) + abs(task[1] - y) == 1 for x, y, _ in env.tasks)
    ]
    assert list(env.splits["validation"]) == neighbors


def test_custom_train_tasks_leave_other_cells_for_testing():
    splits = gym.make("PSE/Jumping-Wide-v0", train_tasks=[(30, 12), (21, 10), (30, 12)]).unwrapped.splits
    assert [task[:2] for task in splits["train"]] == [(21, 10), (30, 12)]
    assert set(splits["test"]) == set(splits["all"]) - set(splits["train"])
    assert len(splits["test"]) == 284


def test_train_only_rejects_test_tasks():
    env = gym.make("PSE/Jumping-Wide-v0", train_only=True)
    assert env.reset(options={"task": (20, 10)})[1]["task"][:2] == (20, 10)
    with pytest.raises(ValueError, match="train"):
        env.reset(options={"task": (21, 10)})
    with pytest.raises(ValueError, match="train"):
        pse_envs.collect_demonstrations(env, "test")


def test_arguments_tolerate_case_spaces_and_numeric_types():
    env = gym.make(COLORED_ID, split=" Test ")
    assert len(env.unwrapped.tasks) == 536
    assert env.reset(options={"task": [np.int64(30), 10.0, " Green"]})[1]["task"] == (30, 10, "green")
    assert gym.make(GRAY_ID).reset(options={"task": np.array([30, 10])})[1]["task"] == (30, 10, "white")
    assert env.step(np.array(1))[1] == 1


@pytest.mark.parametrize(
    ("env_id", "kwargs", "options", "message"),
    [
        (GRAY_ID, {"split": "dev"}, None, "train, validation, test, all"),
        (GRAY_ID, {"obs_type": "ram"}, None, "pixels, state"),
        (GRAY_ID, {"split_seed": -1}, None, "split_seed"),
        (GRAY_ID, {"left_action": "no"}, None, "left_action must be True or False"),
        (COLORED_ID, {"finish_jump": True}, None, "gray ids"),
        (GRAY_ID, {}, {"task": (13, 10)}, "from 14 to 47"),
        (GRAY_ID, {}, {"task": (30.5, 10)}, "an integer"),
        (GRAY_ID, {}, {"task": (30, 41)}, "from 0 to 40"),
        (GRAY_ID, {}, {"task": (30, 10, "red")}, "choose from white"),
        (GRAY_ID, {}, {"task": 30}, "(position, height)"),
        (GRAY_ID, {}, {"tasks": (30, 10)}, "the only one is 'task'"),
        (COLORED_ID, {}, {"task": (30, 10)}, "'green' or 'red'"),
    ],
)
def test_invalid_argument_raises_value_error(env_id, kwargs, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        gym.make(env_id, **kwargs).reset(options=options)


@pytest.mark.parametrize("action", [2, -1, 0.5, "jump", None, np.array([0, 1])])
def test_invalid_action_raises_value_error(action):
    env = gym.make(GRAY_ID).unwrapped
    env.reset()
    with pytest.raises(ValueError, match=re.escape("0 (right), 1 (jump)")):
        env.step(action)


@pytest.mark.parametrize("obs_type", ["pixels", "state"])
def test_rgb_array_shows_the_frame(obs_type):
    env = gym.make(GRAY_ID, render_mode="rgb_array", obs_type=obs_type)
    env.reset(options={"task": (30, 10)})
    assert np.array_equal(env.render(), ReferenceSimulator((30, 10, "white")).render_frame().repeat(3, axis=2))


def test_human_rendering_shows_the_frame_until_the_window_is_closed():
    import pygame

    env = gym.make(COLORED_ID, render_mode="human")
    frame, _ = env.reset(seed=0)
    screen = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(screen[20:-20:9, 20:-20:9], frame)
    assert copy.deepcopy(env).unwrapped.task == env.unwrapped.task
    pygame.event.post(pygame.Event(pygame.QUIT))
    env.step(0)
    env.step(0)
    assert not pygame.display.get_init()
    env.close()


@pytest.mark.parametrize("env_id", pse_envs.JUMPING_IDS)
def test_expert_solves_every_task(env_id):
    for demonstration in pse_envs.collect_demonstrations(env_id, "all", obs_type="state"):
        assert len(demonstration["actions"]) == 56
        assert demonstration["rewards"].sum() == (254 if demonstration["task"].color == "green" else 156)
