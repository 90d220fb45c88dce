import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import pse_envs
from pse_agents import PSEPPO, SplitScoreCallback, greedy_policy
from pse_envs import LQR_ID
from tests.envs.reference import compute_reference_returns

IDENTITY = np.eye(20)
PROBLEM_KWARGS = st.fixed_dictionaries(
    {
        "distractors": st.sampled_from([0, 20, 33, 500]),
        "problem_seed": st.integers(0, 2**32 - 1),
        "sampler": st.sampled_from(["uniform", " Gaussian"]),
        "rotated": st.booleans(),
    }
)


def make_problem(**kwargs):
    return gym.make(LQR_ID, **kwargs).unwrapped.problem


@given(PROBLEM_KWARGS)
def test_problem_matches_riccati_solver_and_closed_forms(kwargs):
    problem = make_problem(**kwargs)
    value = solve_discrete_are(problem.dynamics, IDENTITY, IDENTITY, IDENTITY)
    assert problem.optimal_gain == pytest.approx(-np.linalg.solve(IDENTITY + value, value @ problem.dynamics))
    assert problem.optimal_cost == pytest.approx(np.trace(value)) == pytest.approx(27.39905)
    assert problem.error(np.zeros((20, problem.observation_size))) == pytest.approx(28.1565, abs=1e-4)
    optimal_gain = problem.optimal_gain @ np.linalg.pinv(problem.observation_matrix(5))
    assert problem.cost(optimal_gain, 5) == pytest.approx(problem.optimal_cost)


@given(st.integers(0, 2**32 - 1))
def test_tasks_share_signal_and_rotation_preserves_inner_products(seed):
    unrotated = make_problem(distractors=30, problem_seed=seed)
    rotated = make_problem(distractors=30, problem_seed=seed, rotated=True)
    x = unrotated.observation_matrix(0)
    y = unrotated.observation_matrix(21)
    assert np.array_equal(x[:20], y[:20])
    assert x[:20].T @ x[:20] == pytest.approx(0.01 * IDENTITY)
    assert y[20:].T @ y[20:] == pytest.approx(IDENTITY)
    assert (x[20:, 0] >= 0).all()  # uniform entries, and the signs corrected
    assert rotated.observation_matrix(0).T @ rotated.observation_matrix(21) == pytest.approx(x.T @ y)
    assert np.abs(rotated.observation_matrix(0) - rotated.observation_matrix(21)).max(1).min() > 0.01


def test_exact_cost_matches_mean_of_rollouts():
    envs = gym.make_vec(LQR_ID, 4000, distractors=25)
    gain = np.random.default_rng(0).normal(0, 0.025, (20, 45))
    observations, _ = envs.reset(seed=0, options={"task": 13})
    returns = 0
    for _ in range(100):
        observations, rewards, terminated, truncated, _ = envs.step(observations @ gain.T)
        returns += rewards
    assert truncated.all()
    assert not terminated.any()
    assert -returns.mean() == pytest.approx(envs.problem.cost(gain, 13), abs=4 * returns.std() / np.sqrt(4000))


def test_unstable_closed_loop_has_infinite_cost():
    problem = make_problem(distractors=0)
    gain = problem.dynamics @ np.linalg.inv(problem.observation_matrix(0))
    assert problem.cost(0.24 * gain, 0) == pytest.approx(20 * (1 + (0.24 * 0.8) ** 2) / (1 - 0.992**2))
    assert problem.cost(0.26 * gain, 0) == problem.error(0.26 * gain) == np.inf


def test_expert_return_equals_value_of_initial_state():
    env = gym.make(LQR_ID, split="test")
    episodes = pse_envs.collect_demonstrations(env)
    assert [episode["task"] for episode in episodes] == list(range(12, 22))
    for episode in episodes:
        assert episode["observations"].shape == (100, 520)
        squared_norm = np.sum(episode["observations"][0] ** 2) / 1.01
        assert episode["rewards"].sum() == pytest.approx(-27.39905 / 20 * squared_norm, rel=1e-5)
    problem = env.unwrapped.problem
    signal_gain = problem.optimal_gain @ np.linalg.inv(problem.observation_matrix(0)[:20])
    scores = pse_envs.evaluate(lambda observations: observations[:, :20] @ signal_gain.T, env)
    assert scores.returns == pytest.approx([episode["rewards"].sum() for episode in episodes])
    assert (scores.successes, repr(scores)[:32]) == (None, "<Scores: 10 tasks, mean return -")


@pytest.mark.slow
def test_sb3_agents_train_and_callback_reports_their_return():
    env = gym.make(LQR_ID, distractors=20)
    settings = {"n_steps": 100, "batch_size": 100, "seed": 0, "learning_rate": 3e-3}
    stock = PPO("MlpPolicy", make_vec_env(LQR_ID, 2, env_kwargs={"distractors": 20}), **settings).learn(200)
    assert stock.policy.log_std.abs().min() > 0
    for demonstrations in (pse_envs.collect_demonstrations(env), None):
        callback = SplitScoreCallback(lambda policy, split: pse_envs.evaluate(policy, env, split))
        model = PSEPPO("MlpPolicy", env, demonstrations=demonstrations, **settings).learn(300, callback)
        policy = greedy_policy(model)
        callback_returns = callback.history[-1][1]["validation"].returns
        assert callback_returns == pytest.approx(compute_reference_returns(env, policy, range(2, 12)), rel=1e-4)
        model.train()
        assert model.logger.name_to_value["pse/updates"] > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.step(np.full(20, np.nan)), "NaN"),
        (lambda env: env.step(np.zeros((1, 20))), r"shape \(20,\), not float64 of shape \(1, 20\)"),
        (lambda env: env.step("left"), "must be numbers"),
        (lambda env: env.reset(options={"task": 22}), "from 0 to 21"),
        (lambda env: env.problem.cost(np.zeros((20, 20)), 0), r"shape \(20, 520\)"),
        (lambda env: env.problem.error(np.full((20, 520), np.nan)), "NaN"),
        *[(lambda _, n=n: make_problem(distractors=n), "distractors must be") for n in (-1, 5, 500.5, "500", 10**9)],
        (lambda _: make_problem(sampler="normal"), "uniform, gaussian"),
        (lambda _: make_problem(problem_seed=-1), "problem_seed"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    env = gym.make(LQR_ID).unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        call(env)
