from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import pse_envs
from pse_agents.metrics import (
    MDP,
    bisimulation,
    pi_bisimulation,
    policy_similarity_metric,
    tabular_psm,
    transfer_bound,
    transfer_error,
    transfer_policy,
)

METRICS = [tabular_psm, pi_bisimulation, bisimulation]
SEEDS = st.integers(0, 2**31)
GAMMAS = st.sampled_from([0.0, 0.3, 0.9, 0.99, 0.9999])


def sample_mdp_arrays(rng):
    """Return deterministic, sparse or dense transitions, rewards with ties, and sometimes a stochastic policy."""
    states = rng.integers(1, 6)
    support = rng.random((states, 2, states)) < rng.choice([0, 0.3, 1])
    support |= np.eye(states, dtype=bool)[rng.integers(states, size=(states, 2))]
    weights = support * (0.01 + rng.random(support.shape))
    policy = rng.dirichlet([1, 1], states) if rng.random() < 0.3 else None
    return weights / weights.sum(-1, keepdims=True), rng.integers(-2, 3, (states, 2)) / 2, policy


def compute_wasserstein(p, q, distances):
    """Solve Kantorovich's linear program with a solver other than POT."""
    marginals = np.vstack([np.kron(np.eye(len(p)), np.ones(len(q))), np.kron(np.ones(len(p)), np.eye(len(q)))])
    return linprog(distances.ravel(), A_eq=marginals, b_eq=np.append(p, q)).fun


def evaluate_policy(transitions, rewards, policy, gamma):
    return np.linalg.solve(np.eye(len(policy)) - gamma * np.einsum("sa,sat->st", policy, transitions), rewards)


@pytest.mark.parametrize("metric", METRICS)
@given(SEEDS, GAMMAS)
def test_metric_satisfies_pseudometric_axioms(metric, seed, gamma):
    distances = metric(MDP(*sample_mdp_arrays(np.random.default_rng(seed))), gamma=gamma)
    tolerance = 1e-6 * (1 + distances.max())
    assert distances.min() >= 0
    assert np.diag(distances).max() <= tolerance
    assert np.abs(distances - distances.T).max() <= tolerance
    assert (distances[:, None, :] <= distances[:, :, None] + distances[None] + tolerance).all()


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=20)
@given(SEEDS, GAMMAS)
def test_metric_satisfies_fixed_point_equation(metric, seed, gamma):
    rng = np.random.default_rng(seed)
    transitions_x, rewards_x, given_policy_x = sample_mdp_arrays(rng)
    transitions_y, rewards_y, given_policy_y = sample_mdp_arrays(rng)
    x = MDP(transitions_x, rewards_x, given_policy_x)
    y = MDP(transitions_y, rewards_y, given_policy_y)
    distances = metric(x, y, gamma)
    policy_x = x.optimal_policy(gamma)
    policy_y = y.optimal_policy(gamma)
    for i, j in product(range(x.num_states), range(y.num_states)):
        if metric is bisimulation:
            expected = max(
                abs(rewards_x[i, a] - rewards_y[j, a])
                + gamma * compute_wasserstein(transitions_x[i, a], transitions_y[j, a], distances)
                for a in range(2)
            )
        else:
            cost = abs(policy_x[i] @ rewards_x[i] - policy_y[j] @ rewards_y[j])
            if metric is tabular_psm:
                cost = abs(policy_x[i] - policy_y[j]).sum() / 2
            expected = cost + gamma * compute_wasserstein(
                policy_x[i] @ transitions_x[i], policy_y[j] @ transitions_y[j], distances
            )
        assert distances[i, j] == pytest.approx(expected, rel=1e-8, abs=1e-6)


@given(SEEDS, GAMMAS)
def test_optimal_policy_matches_exhaustive_search(seed, gamma):
    transitions, rewards, _ = sample_mdp_arrays(np.random.default_rng(seed))
    policies = [np.eye(2)[list(actions)] for actions in product(range(2), repeat=len(rewards))]
    policies.append(MDP(transitions, rewards).optimal_policy(gamma))
    values = np.array([evaluate_policy(transitions, (policy * rewards).sum(1), policy, gamma) for policy in policies])
    assert values[-1] == pytest.approx(values.max(0), rel=1e-5, abs=1e-9)


@given(*[st.lists(st.integers(0, 2), max_size=12)] * 2, GAMMAS)
def test_tabular_psm_matches_trajectory_psm_for_equal_last_actions(actions_x, actions_y, gamma):
    def make_chain(actions):
        next_states = np.arange(1, len(actions) + 1).clip(max=len(actions) - 1)
        return MDP(next_states[:, None].repeat(3, 1), np.zeros((len(actions), 3)), actions)

    x = [*actions_x, 1]
    y = [*actions_y, 1]
    assert tabular_psm(make_chain(x), make_chain(y), gamma) == pytest.approx(policy_similarity_metric(x, y, gamma))


@given(SEEDS, GAMMAS)
def test_transfer_error_is_within_transfer_bound(seed, gamma):
    rng = np.random.default_rng(seed)
    x = MDP(*sample_mdp_arrays(rng))
    arrays = sample_mdp_arrays(rng)
    y = MDP(*arrays)
    distances = tabular_psm(x, y, gamma)
    policy = transfer_policy(distances, x.optimal_policy(gamma))
    error = evaluate_policy(arrays[0], abs(policy - y.optimal_policy(gamma)).sum(1) / 2, policy, gamma)
    assert transfer_error(y, policy, gamma) == pytest.approx(error, rel=1e-6, abs=1e-6)
    assert (error <= transfer_bound(distances, gamma) + 1e-6).all()


@pytest.mark.parametrize("stay_probability", [0, 0.2])
def test_optimal_policy_resolves_tiny_value_differences(stay_probability):
    assert MDP([[1, 1, 1], [1, 1, 1]], [[0, 1, -1e12], [0, 0, 0]]).optimal_policy(0.9)[0].tolist() == [0, 1, 0]
    states = np.arange(120)
    moves = np.eye(120)[np.c_[states - 1, states + 1].clip(0, 119)]
    corridor = MDP(
        (1 - stay_probability) * moves + stay_probability * np.eye(120)[:, None], np.c_[0 * states, states == 119]
    )
    assert corridor.optimal_policy(0.5)[:, 1].all()


def test_transfer_bound_matches_closed_form():
    assert transfer_bound([[3, 1], [2, 4]], 0.5).tolist() == [6, 3]


@given(SEEDS, GAMMAS)
def test_merge_bisimilar_preserves_distances_and_is_minimal(seed, gamma):
    rng = np.random.default_rng(seed)
    mdp = MDP(rng.integers(12, size=(12, 2)) // rng.integers(1, 8), rng.random((12, 2)) < 0.15)
    merged, classes = mdp.merge_bisimilar()
    assert bisimulation(merged, gamma=gamma)[np.ix_(classes, classes)] == pytest.approx(bisimulation(mdp, gamma=gamma))
    assert np.array_equal(bisimulation(merged, gamma=0.9) == 0, np.eye(merged.num_states))


def test_bisimulation_on_long_stochastic_chain_matches_closed_form():
    length = 400
    gamma = 0.999
    transitions = (np.eye(length) + np.eye(length, k=1))[:, None] / 2
    transitions[-1, 0, -1] = 1
    corridor = MDP(transitions, np.eye(length)[:, -1:])
    absorbing_mdp = MDP([[0]], [[0]])
    expected = (gamma / (2 - gamma)) ** np.arange(length)[::-1] / (1 - gamma)
    assert bisimulation(corridor, absorbing_mdp, gamma)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("gamma", [0.5, 0.9])
@pytest.mark.parametrize(("margin", "nearest"), [(0.99, 0), (1.01, 1)])
def test_bisimulation_nearest_neighbor_depends_on_reward_scale(gamma, margin, nearest):
    def make_chain(reward):
        return MDP([[1, 2], [2, 2], [2, 2]], [[reward, 0], [0, reward], [0, 0]])

    x = make_chain(1)
    y = make_chain(margin * (1 + 1 / gamma))
    assert np.diag(tabular_psm(x, y, gamma)).tolist() == [0, 0, 0]
    assert bisimulation(x, y, gamma)[0, :2].argmin() == nearest


def test_pi_bisimulation_is_zero_at_equal_jumping_time_steps():
    def make_expert_chain(position):
        env = gym.make(pse_envs.get_jumping_id("wide"), obs_type="index")
        [episode] = [each for each in pse_envs.collect_demonstrations(env) if each["task"][:2] == (position, 10)]
        rewards = np.append(episode["rewards"], 0)[:, None].repeat(2, 1)
        return MDP(np.arange(1, 58).clip(max=56)[:, None].repeat(2, 1), rewards, np.append(episode["actions"], 0))

    x = make_expert_chain(25)
    y = make_expert_chain(45)
    assert np.diag(pi_bisimulation(x, y)).max() == 0
    distances = tabular_psm(x, y)
    assert distances[11, 11] > 1  # Only one of these states jumps.
    assert [distances[step].argmin() for step in range(12)] == list(range(20, 32))  # Equal obstacle distances.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MDP([[[0.5, 0.4]], [[0, 1]]], [[0], [0]]), r"transitions\[0, 0\] is not a distribution.*sum 0.9"),
        (lambda: MDP([[[1, 0]], [[-1, 2]]], [[0], [0]]), r"transitions\[1, 0\] is not a distribution.*-1"),
        (lambda: MDP([[2], [0]], [[0], [0]]), "from 0 to 1"),
        (lambda: MDP([[0.0], [1.0]], [[0], [0]]), r"integers of shape \(2, 1\)"),
        (lambda: MDP([[0]], [[np.nan]]), "rewards must hold finite"),
        (lambda: MDP([[0]], [0]), r"rewards must have shape \(states, actions\)"),
        (lambda: MDP([[0, 0]], [[0, 0]], [[0.7, 0.7]]), r"policy\[0\] is not a distribution"),
        (lambda: tabular_psm(MDP([[0]], [[0]]), gamma=1), "below 1"),
        (lambda: pi_bisimulation(MDP([[0]], [[0]], [0]), gamma=-0.1), "at least 0"),
        (lambda: bisimulation(MDP([[0]], [[0]]), MDP([[0, 0]], [[0, 0]])), "same number of actions"),
        (lambda: bisimulation(MDP(np.zeros((20_000, 1), int), np.zeros((20_000, 1)))), "exceeds the limit"),
        (lambda: transfer_policy([[0, 1]], [0, 1]), "1 rows"),
        (lambda: transfer_bound([[np.nan]]), "NaN"),
    ],
)
def test_invalid_mdp_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
