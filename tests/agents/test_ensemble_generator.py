import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pse_agents import Trajectories
from pse_agents.ensemble_generator import EnsembleGenerator


def test_values_match_published_splitmix64_sequence():
    generator = EnsembleGenerator([0])
    generator.states.fill_(1234567)
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431, 16408922859458223821]
    actual = torch.cat([generator.sample_uniform(2), generator.sample_uniform(3)], 1)
    assert actual.tolist() == [[(output >> 40) / 2**24 for output in outputs]]


@given(st.lists(st.integers(0, 2**32), min_size=2, max_size=5, unique=True))
def test_stream_does_not_depend_on_other_seeds(seeds):
    values = EnsembleGenerator(seeds).sample_uniform(3, 4)
    assert torch.equal(values, torch.cat([EnsembleGenerator([seed]).sample_uniform(3, 4) for seed in seeds]))
    assert len(values.unique(dim=0)) == len(seeds)


def test_consecutive_seeds_give_independent_uniform_integers():
    first, second = EnsembleGenerator([0, 1]).sample_integers(7, 20_000)
    assert stats.chisquare((7 * first + second).bincount(minlength=49)).pvalue > 0.01


def test_state_probabilities_match_closed_form_and_sampled_frequencies():
    trajectories = Trajectories([{"observations": np.zeros((6, 1)), "actions": np.array([0, 0, 1, 0, 0, 0])}])
    probabilities = trajectories.compute_probabilities(0.1, approach_weight=3)
    np.testing.assert_allclose(probabilities, [0.3, 0.3, 0.1, 0.1, 0.1, 0.1])
    counts = np.bincount(trajectories.sample(10_000, np.random.default_rng(0), 0.1, 3))
    assert stats.chisquare(counts, 10_000 * probabilities).pvalue > 0.01
