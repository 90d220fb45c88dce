"""Finding distractors in an agent's own episodes, and keeping every coordinate that matters."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

from pse_agents import PSEDQN, PSEPPO, PSEWarning
from pse_agents.sb3.distractor_search import FIRST_WINDOW_SIZE, MAX_WINDOW_SIZE, DistractorSearch
from pse_agents.sb3.recording import FinishedEpisode
from pse_agents.sb3.shrinkage import InputShrinkage
from pse_envs import DistractorCoordinates, TaskSplit
from tests.agents.sb3_cases import get_logged_value, get_weights
from tests.agents.test_sb3_pairs import CustomExtractor, list_zero_columns

pytestmark = pytest.mark.filterwarnings("error::pse_agents.PSEWarning")

ACTION_SPACE = spaces.Box(-1, 1, (2,))
PPO_KWARGS = {"n_steps": 320, "batch_size": 1280, "n_epochs": 1, "seed": 0, "device": "cpu"}


def append_linear_distractors(states, task):
    rng = np.random.default_rng(task)
    return np.column_stack([states, states @ rng.normal(size=(2, 3)) + rng.normal(size=3)])


def make_episodes(
    observe=append_linear_distractors,
    get_rewards=lambda states, task: -np.abs(states).sum(axis=1),
    gains=(0.3, 0.3),
    drifts=(0, 0),
    step_count=FIRST_WINDOW_SIZE,
    seed=0,
):
    """Return episodes of a damped point in the plane, which alternate between two tasks."""
    rng = np.random.default_rng(seed)
    episodes = []
    for index in range(step_count // 32):
        task = index % 2
        actions = (rng.uniform(-1, 1, (32, 2)) + drifts[task]).clip(-1, 1)
        states = [rng.uniform(-1, 1, 2)]
        for action in actions[:-1]:
            states.append(0.9 * states[-1] + gains[task] * action)
        states = np.array(states)
        observations = observe(states, task).astype(np.float32)
        episodes.append(
            {"observations": observations, "actions": actions, "rewards": get_rewards(states, task), "task": task}
        )
    return episodes


def examine_episodes(episodes, search=None):
    """Return the indices that `search` selects after it has seen `episodes`."""
    search = search or DistractorSearch()
    for episode in episodes:
        search.add_episode(FinishedEpisode(0, episode, episode["rewards"].sum(), {"TimeLimit.truncated": True}))
    search.examine_window(lambda episode: episode["observations"].astype(float), ACTION_SPACE)
    return [] if search.mask is None else np.flatnonzero(search.mask).tolist()


def make_cartpole_split(size=8):
    return TaskSplit(lambda task: DistractorCoordinates(gym.make("CartPole-v1"), task, size), train=range(2))


def make_cartpole_envs(size=8):
    return make_vec_env(make_cartpole_split, 4, env_kwargs={"size": size})


@settings(max_examples=10)
@given(st.permutations(range(5)), st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([0, 0.3]), st.integers(0, 100))
def test_distractors_are_found_in_any_order_and_scale_and_under_task_dependent_policies(order, scale, drift, seed):
    def observe(states, task):
        return (append_linear_distractors(states, task) * [1, 1, scale, 1, scale])[:, order]

    expected = [index for index, original_index in enumerate(order) if original_index >= 2]
    search = DistractorSearch()
    examine_episodes(make_episodes(observe, drifts=(drift, -drift), seed=seed), search)
    assert np.flatnonzero(search.candidates).tolist() == expected


@pytest.mark.parametrize(
    "get_extra_coordinates",
    [
        pytest.param(lambda states, task: np.full(len(states), task), id="task constant"),
        pytest.param(lambda states, task: task - states, id="offset to a goal"),
        pytest.param(lambda states, task: 2 * states, id="shared slopes"),
        pytest.param(lambda states, task: np.sin(states), id="nonlinear"),
    ],
)
def test_only_linear_coordinates_with_task_dependent_slopes_are_selected(get_extra_coordinates):
    def observe(states, task):
        return np.column_stack([append_linear_distractors(states, task), get_extra_coordinates(states, task)])

    search = DistractorSearch()
    examine_episodes(make_episodes(observe), search)
    assert np.flatnonzero(search.candidates).tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    "kwargs",
    [
        pytest.param({"get_rewards": lambda states, task: states[:, 0] * (2 * task - 1)}, id="dense reward"),
        pytest.param({"get_rewards": lambda states, task: 1.0 * (states[:, task] > 0.6)}, id="sparse reward"),
        pytest.param({"get_rewards": lambda states, task: np.zeros(len(states))}, id="no reward yet"),
        pytest.param({"drifts": (0.5, -0.5)}, id="other states in each task"),
        pytest.param({"gains": (0.3, -0.3)}, id="reversed actions"),
        pytest.param({"observe": lambda states, task: append_linear_distractors(states.round(), task)}, id="gridworld"),
        pytest.param({"observe": lambda states, task: append_linear_distractors(states, task)[:, 2:]}, id="no state"),
    ],
)
def test_nothing_is_selected_if_the_policy_may_need_the_task(kwargs):
    assert examine_episodes(make_episodes(**kwargs)) == []


@pytest.mark.parametrize(
    "kwargs",
    [
        pytest.param({"get_rewards": lambda states, task: 1.0 * (states[:, task] > 0.6)}, id="reward appears"),
        pytest.param({"observe": lambda states, task: append_linear_distractors(states, task).clip(max=1)}, id="clip"),
    ],
)
def test_later_evidence_ends_the_selection_for_good(kwargs):
    search = DistractorSearch()
    assert examine_episodes(make_episodes(), search) == [2, 3, 4]
    assert examine_episodes(make_episodes(step_count=2048, seed=1), search) == [2, 3, 4]
    assert examine_episodes(make_episodes(step_count=4096, seed=2, **kwargs), search) == []
    assert search.is_finished


@pytest.mark.parametrize("task", [None, 0])
def test_nothing_is_selected_without_two_named_tasks(task):
    assert examine_episodes([episode | {"task": task} for episode in make_episodes()]) == []


@pytest.mark.filterwarnings("error")
def test_one_step_episodes_end_the_search():
    episodes = [
        {key: value if key == "task" else value[step : step + 1] for key, value in episode.items()}
        for episode in make_episodes(step_count=MAX_WINDOW_SIZE)
        for step in range(32)
    ]
    search = DistractorSearch()
    assert examine_episodes(episodes, search) == []
    assert search.is_finished


def test_ppo_shrinks_what_it_finds_and_resumes_with_it(tmp_path):
    model = PSEPPO("MlpPolicy", VecNormalize(make_cartpole_envs()), **PPO_KWARGS).learn(1280)
    assert list_zero_columns(model) == [list(range(4, 12))] * 2
    assert get_logged_value(model, "distractors") == 8
    assert get_logged_value(model, "updates") == 0
    model.save(tmp_path / "model")
    resumed = PSEPPO.load(tmp_path / "model", model.env, n_steps=8, batch_size=32).learn(32)
    assert list_zero_columns(resumed) == [list(range(4, 12))] * 2
    assert list_zero_columns(PPO.load(tmp_path / "model")) == [list(range(4, 12))] * 2


def test_explicit_coef_keeps_the_loss_beside_shrinkage():
    model = PSEPPO("MlpPolicy", make_cartpole_envs(), pse_coef=1, **PPO_KWARGS).learn(1280)
    assert get_logged_value(model, "distractors") == 8
    assert get_logged_value(model, "updates") == 1


def test_dqn_shrinks_every_frame_of_a_stack():
    env = VecFrameStack(make_cartpole_envs(size=2), 2)
    model = PSEDQN("MlpPolicy", env, learning_starts=1200, buffer_size=2000, seed=0, device="cpu").learn(1280)
    assert list_zero_columns(model) == [[4, 5, 10, 11]] * 2


def test_zero_coef_without_pairs_matches_stock():
    stock = PPO("MlpPolicy", make_cartpole_envs(), **PPO_KWARGS).learn(1280)
    model = PSEPPO("MlpPolicy", make_cartpole_envs(), pse_coef=0, **PPO_KWARGS).learn(1280)
    assert torch.equal(get_weights(model), get_weights(stock))


@pytest.mark.parametrize("strength", [1, 0.5])
@pytest.mark.parametrize("agent_class", [PPO, SAC])
def test_folding_shrinks_the_columns_and_keeps_the_outputs_in_one_task(agent_class, strength):
    model = agent_class("MlpPolicy", DistractorCoordinates(gym.make("Pendulum-v1"), 0, 4), seed=0, device="cpu")
    states = np.random.default_rng(0).normal(size=(64, 3))
    observations = np.array([model.env.envs[0].env.observation(state) for state in states])

    def compute_outputs():
        tensors = torch.as_tensor(observations[32:])
        if agent_class is PPO:
            return torch.cat(model.policy(tensors, deterministic=True)[:2])
        return torch.cat([model.actor(tensors, deterministic=True), *model.critic(tensors, tensors[:, :1])])

    expected = compute_outputs()
    layer = next(module for module in model.policy.modules() if getattr(module, "in_features", 0) == 7)
    expected_columns = (1 - strength) * layer.weight[:, 3:]
    InputShrinkage(model.policy, {None: np.arange(7) >= 3}).fold_columns(observations[:32], strength)
    torch.testing.assert_close(compute_outputs(), expected)
    torch.testing.assert_close(layer.weight[:, 3:], expected_columns)


def test_unsupported_extractor_warns_and_training_continues():
    policy_kwargs = {
        "features_extractor_class": CustomExtractor,
        "features_extractor_kwargs": {"first_layer": nn.Sequential(nn.LayerNorm(12), nn.Linear(12, 3))},
    }
    with pytest.warns(PSEWarning, match="found, but are not shrunk"):
        model = PSEPPO("MlpPolicy", make_cartpole_envs(), policy_kwargs=policy_kwargs, **PPO_KWARGS).learn(1280)
    assert get_logged_value(model, "distractors") == 0
    assert get_logged_value(model, "updates") == 1
