from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pse_agents import Trajectories, policy_similarity_metric

action_sequences = st.lists(st.integers(0, 2), min_size=1, max_size=7)
gammas = st.sampled_from([0, 0.5, 0.99, 1])
lengths = st.integers(1, 7)


def compute_reference_psm(x, y, gamma, action_distance):
    @cache
    def compute_distance(i, j):
        next_indices = min(i + 1, len(x) - 1), min(j + 1, len(y) - 1)
        return action_distance(x[i], y[j]) + (0 if next_indices == (i, j) else gamma * compute_distance(*next_indices))

    return np.array([[compute_distance(i, j) for j in range(len(y))] for i in range(len(x))], float)


@given(action_sequences, action_sequences, gammas)
def test_psm_of_discrete_actions_matches_recursion(x, y, gamma):
    np.testing.assert_allclose(
        policy_similarity_metric(x, y, gamma), compute_reference_psm(x, y, gamma, lambda a, b: a != b)
    )


@given(lengths, lengths, st.sampled_from([(), (1,), (3,), (2, 2)]), gammas)
def test_psm_of_continuous_actions_matches_recursion(n, m, shape, gamma):
    x, y = np.split(np.random.default_rng([n, m]).normal(size=(n + m, *shape)), [n])
    expected = compute_reference_psm(x, y, gamma, lambda a, b: np.mean(np.abs(a - b)))
    np.testing.assert_allclose(policy_similarity_metric(x, y, gamma), expected)


@given(lengths, lengths, gammas)
def test_psm_of_probabilities_matches_recursion(n, m, gamma):
    x, y = np.split(np.random.default_rng([n, m]).dirichlet(np.ones(3), n + m), [n])
    expected = compute_reference_psm(x, y, gamma, lambda p, q: 1 - np.minimum(p, q).sum())
    np.testing.assert_allclose(policy_similarity_metric(x, y, gamma, probabilities=True), expected, atol=1e-12)


@given(action_sequences, action_sequences)
def test_psm_of_one_hot_rows_matches_discrete_actions(x, y):
    one_hot = np.eye(3, dtype=int)
    expected = policy_similarity_metric(x, y)
    np.testing.assert_allclose(policy_similarity_metric(one_hot[x], one_hot[y], probabilities=True), expected)
    np.testing.assert_allclose(policy_similarity_metric(one_hot[x], one_hot[y]), expected)


def test_psm_pairs_jumping_states_by_obstacle_distance():
    near, far = np.eye(56, dtype=int)[[25 - 14, 45 - 14]]
    distances = policy_similarity_metric(near, far)
    assert distances[:12].argmin(axis=1).tolist() == list(range(20, 32))
    assert distances[0, 0] == pytest.approx(0.99**11 + 0.99**31)


def test_psm_of_tensor_returns_detached_tensor_and_preserves_inputs():
    x = torch.rand(4, 2, requires_grad=True)
    y = np.ones((6, 2))
    distances = policy_similarity_metric(x, y)
    assert (distances.dtype, distances.requires_grad) == (torch.float32, False)
    np.testing.assert_allclose(distances, policy_similarity_metric(x.detach().numpy(), y), rtol=1e-6)
    assert (y == 1).all()


@pytest.mark.parametrize(
    ("x", "y", "kwargs", "message"),
    [
        ([], [0], {}, "actions_x must hold numbers"),
        ([0], ["jump"], {}, "actions_y must hold numbers"),
        ([0], [0], {"gamma": 1.1}, "gamma"),
        ([0], [0.5], {}, "integer"),
        ([np.nan], [0.5], {}, "NaN"),
        ([[0.1, 0.2]], [[0.1]], {}, "2 values"),
        ([[0.5, 0.6]], [[0.5, 0.5]], {"probabilities": True}, "sum to 1"),
        (np.zeros(40_000), np.zeros(40_000), {}, "limit"),
    ],
)
def test_invalid_psm_input_raises_value_error(x, y, kwargs, message):
    with pytest.raises(ValueError, match=message):
        policy_similarity_metric(x, y, **kwargs)


def make_episodes(action_lists):
    return [{"observations": np.zeros((len(actions), 1)), "actions": np.array(actions)} for actions in action_lists]


@given(st.lists(action_sequences, min_size=1, max_size=4), st.sampled_from([0, 0.01, 0.9, 1]), st.booleans())
def test_trajectories_distances_match_psm(action_lists, gamma, continuous):
    if continuous:
        action_lists = [np.outer(actions, [0.3, -1.0]) for actions in action_lists]
    trajectories = Trajectories(make_episodes(action_lists), gamma)
    expected = np.block([[policy_similarity_metric(x, y, gamma) for y in action_lists] for x in action_lists])
    rows, columns = (trajectories.sample(size, np.random.default_rng(size)) for size in (9, 12))
    np.testing.assert_allclose(trajectories.distances(rows, columns), expected[rows][:, columns], 1e-6, 1e-8)


def test_trajectories_sample_rare_action_at_given_fraction():
    trajectories = Trajectories(make_episodes([[0] * 30 + [1], [1] + [0] * 20]))
    rng = np.random.default_rng(0)
    states = trajectories.sample(20_000, rng, rare_share=0.25)
    assert trajectories.actions[states].mean() == pytest.approx(0.25, abs=0.01)
    assert set(states) == set(range(52))
    assert set(Trajectories(make_episodes([[0, 0]])).sample(50, rng, rare_share=0.25)) == {0, 1}


def test_approach_weight_scales_states_before_rare_action():
    trajectories = Trajectories(make_episodes([[0, 0, 1, 0], [0, 0], [1, 0, 0]]))
    states = trajectories.sample(50_000, np.random.default_rng(0), rare_share=0.24, approach_weight=4)
    np.testing.assert_allclose(np.bincount(states) / 500, [16, 16, 12, 4, 16, 16, 12, 4, 4], atol=0.6)


def test_trajectories_with_unequal_lengths_raise_value_error():
    with pytest.raises(ValueError, match="demonstration 1 has 3 observations and 2 actions"):
        Trajectories([*make_episodes([[0]]), {"observations": np.zeros(3), "actions": np.zeros(2)}])
