import numpy as np
import pytest
from scipy.stats import binom, bootstrap, mannwhitneyu, trim_mean

from benchmarks.harness.statistics import (
    Summary,
    compute_interquartile_mean,
    estimate_improvement_probability,
    estimate_performance_profile,
    summarize_values,
)


def test_interval_matches_scipy_and_the_normal_approximation():
    values = np.random.default_rng(0).normal(50, 10, 400)
    summary = summarize_values(values.tolist())
    standard_deviation = np.sqrt(((values - values.mean()) ** 2).sum() / 399)
    assert (summary.center, summary.standard_deviation) == pytest.approx((values.mean(), standard_deviation))
    assert summary.interval == pytest.approx(
        values.mean() + np.array([-1.96, 1.96]) * standard_deviation / 20, abs=0.05
    )
    expected = bootstrap((values,), np.mean, method="percentile", batch=500, rng=np.random.default_rng(0))
    assert summary.interval == pytest.approx(expected.confidence_interval)


@pytest.mark.parametrize("count", [1, 4, 7, 30])
def test_interquartile_mean_matches_scipy(count):
    values = np.random.default_rng(count).random(count)
    assert compute_interquartile_mean(values, 0) == pytest.approx(trim_mean(values, 0.25))


def test_one_seed_has_no_spread_and_equal_seeds_have_zero():
    assert summarize_values([17.9]) == Summary(17.9, None, None)
    assert summarize_values([100.0] * 5) == Summary(100, 0, (100, 100))


def sample_tied_scores(seed, counts):
    return [np.random.default_rng([seed, count]).integers(0, 8, count) + seed for count in counts]


def test_improvement_probability_and_interval_match_scipy():
    def average_mann_whitney(*samples, axis=-1):
        pairs = zip(samples[:2], samples[2:], strict=True)
        wins = [np.sign(x[..., :, None] - y[..., None, :]).mean((-1, -2)) for x, y in pairs]
        return (np.mean(wins, axis=0) + 1) / 2

    scores = sample_tied_scores(1, [12, 7])
    baseline_scores = sample_tied_scores(0, [9, 15])
    summary = estimate_improvement_probability(scores, baseline_scores)
    pairs = zip(scores, baseline_scores, strict=True)
    assert summary.center == pytest.approx(np.mean([mannwhitneyu(x, y).statistic / len(x) / len(y) for x, y in pairs]))
    expected = bootstrap(scores + baseline_scores, average_mann_whitney, method="percentile", rng=1)
    assert summary.interval == pytest.approx(expected.confidence_interval, abs=0.01)


def test_improvement_probability_counts_ties_half_and_needs_two_runs_for_interval():
    assert estimate_improvement_probability([[-np.inf, 1]], [[-np.inf]]) == Summary(0.75, None, None)


@pytest.mark.parametrize("scores", [[], [[]], [1.0, 2.0], [[np.nan]], [[1], [2]]])
def test_invalid_scores_raise_value_error(scores):
    with pytest.raises(ValueError, match=r"^scores (must have|has 2 tasks)"):
        estimate_improvement_probability(scores, [[1]])


def test_profile_and_band_match_scipy():
    def average_fractions(*samples, axis=-1):
        return np.mean([np.greater.outer(sample, thresholds).mean(-2).T for sample in samples], axis=0)

    thresholds = np.arange(-1, 9.0)
    scores = sample_tied_scores(0, [40, 70])
    profile = estimate_performance_profile(scores, thresholds)
    assert profile.fractions == pytest.approx(average_fractions(*scores))
    expected = bootstrap(scores, average_fractions, n_resamples=4000, method="percentile", rng=1).confidence_interval
    assert np.array([profile.low, profile.high]) == pytest.approx(np.array(expected), abs=0.012)


def test_band_of_one_task_is_binomial_whatever_the_batch_size(monkeypatch):
    monkeypatch.setattr("benchmarks.harness.statistics.MAX_BATCH_VALUES", 70_000)
    profile = estimate_performance_profile([np.arange(200)], np.array([49.0]))
    assert np.ravel(profile) == pytest.approx([0.75, *binom.ppf([0.025, 0.975], 200, 0.75) / 200], abs=0.006)
