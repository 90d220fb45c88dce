"""Summaries of a score over seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLE_COUNT = 9999
PROFILE_RESAMPLE_COUNT = 1999
PERCENTILES = (2.5, 97.5)
MAX_BATCH_VALUES = 2**20

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Summary:
    """A statistic, the sample standard deviation, and the statistic's 95% interval. One seed gives only the first."""

    center: float
    standard_deviation: float | None
    interval: tuple[float, float] | None


class Profile(NamedTuple):
    """The fraction of runs above each threshold, and the bounds of its 95% interval."""

    fractions: Floats
    low: Floats
    high: Floats


def compute_interquartile_mean(values: Any, axis: int) -> Any:
    """Return the mean along `axis` without the lowest and the highest quarter, each rounded down."""
    count = values.shape[axis]
    return np.sort(values, axis).take(np.arange(count // 4, count - count // 4), axis).mean(axis)


def summarize_values(values: Sequence[float], statistic: Callable[..., Any] = np.mean) -> Summary:
    """Return `statistic` of `values` with a percentile bootstrap interval, which is the same at every call."""
    if len(values) == 1:
        return Summary(values[0], None, None)
    if min(values) == max(values):
        return Summary(values[0], 0.0, (values[0], values[0]))
    # scipy.stats.bootstrap gives the same, but importing it would double the time of a command with nothing to run.
    rng = np.random.default_rng(0)
    sample = np.asarray(values)
    batch_sizes = _list_batch_sizes(RESAMPLE_COUNT, len(sample))
    centers = [statistic(sample[rng.integers(len(sample), size=(size, len(sample)))], 1) for size in batch_sizes]
    low, high = np.percentile(np.concatenate(centers), PERCENTILES)
    return Summary(float(statistic(sample, 0)), float(np.std(values, ddof=1)), (float(low), float(high)))


def compare_with_summary(values: Sequence[float], mean: float, standard_deviation: float, count: int) -> Summary:
    """Return the mean of `values` minus that of a sample known only by its summary, with Welch's 95% interval."""
    from scipy.stats import t  # It is slow to import.

    difference = float(np.mean(values)) - mean
    if len(values) == 1:
        return Summary(difference, None, None)
    counts = np.array([len(values), count])
    variances = np.array([np.var(values, ddof=1), standard_deviation**2]) / counts
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    return Summary(difference, None, t.interval(0.95, degrees_of_freedom, difference, np.sqrt(variances.sum())))


def estimate_improvement_probability(scores: Iterable[ArrayLike], baseline_scores: Iterable[ArrayLike]) -> Summary:
    """Estimate the probability that a run scores higher than a run of a baseline (Agarwal et al. 2021).

    Within a task, it is the fraction of all pairs of runs that the method wins, with a tie counted as half. Tasks have
    equal weight. The percentile bootstrap resamples each method's runs within each task, the same at every call.

    Args:
        scores: For each task, the scores of the method's runs. Negate them if lower is better.
        baseline_scores: For the same tasks, those of the baseline, which can have another number of runs.

    Returns:
        The probability as `center`, and its 95% `interval`, which is None if a task has only one run of a method.

    Raises:
        ValueError: If the numbers of tasks differ, or a task has no scores or has NaN.
    """
    samples = _sort_samples(scores, "scores")
    baseline_samples = _sort_samples(baseline_scores, "baseline_scores")
    if len(samples) != len(baseline_samples):
        raise ValueError(f"scores has {len(samples)} tasks, but baseline_scores has {len(baseline_samples)}")
    rng = np.random.default_rng(0)
    probability = 0.0
    resampled = np.zeros(RESAMPLE_COUNT)
    for sample, baseline in zip(samples, baseline_samples, strict=True):
        below_counts = np.searchsorted(baseline, sample, "left")
        not_above_counts = np.searchsorted(baseline, sample, "right")
        probability += np.mean(below_counts + not_above_counts) / (2 * len(baseline))
        batches = []
        for size in _list_batch_sizes(RESAMPLE_COUNT, len(sample) + len(baseline)):
            fractions = _resample_rank_fractions(len(baseline), size, rng)
            wins = (fractions[:, below_counts] + fractions[:, not_above_counts]) / 2
            batches.append(np.take_along_axis(wins, rng.integers(len(sample), size=wins.shape), 1).mean(1))
        resampled += np.concatenate(batches)
    low, high = np.percentile(resampled / len(samples), PERCENTILES)
    has_interval = min(map(len, samples + baseline_samples)) > 1
    return Summary(float(probability / len(samples)), None, (float(low), float(high)) if has_interval else None)


def estimate_performance_profile(scores: Iterable[ArrayLike], thresholds: Floats) -> Profile:
    """Estimate the fraction of runs that score above each threshold (Agarwal et al. 2021).

    Args:
        scores: For each task, the scores of its runs. Tasks have equal weight, and are resampled separately.
        thresholds: The scores at which to evaluate the profile.

    Returns:
        The fractions, with pointwise percentile bootstrap intervals, which are the same at every call.

    Raises:
        ValueError: If a task has no scores or has NaN.
    """
    samples = _sort_samples(scores, "scores")
    rng = np.random.default_rng(0)
    fractions = np.zeros(len(thresholds))
    resampled = np.zeros((PROFILE_RESAMPLE_COUNT, len(thresholds)))
    for sample in samples:
        ranks = np.searchsorted(sample, thresholds, "right")
        fractions += 1 - ranks / len(sample)
        sizes = _list_batch_sizes(PROFILE_RESAMPLE_COUNT, len(sample))
        resampled += 1 - np.concatenate([_resample_rank_fractions(len(sample), size, rng)[:, ranks] for size in sizes])
    return Profile(fractions / len(samples), *np.percentile(resampled / len(samples), PERCENTILES, axis=0))


def _list_batch_sizes(resample_count: int, sample_size: int) -> list[int]:
    """Split `resample_count` into batches that hold at most about `MAX_BATCH_VALUES` values."""
    batch_size = max(1, MAX_BATCH_VALUES // sample_size)
    return [min(batch_size, resample_count - start) for start in range(0, resample_count, batch_size)]


def _sort_samples(scores: Iterable[ArrayLike], name: str) -> list[Floats]:
    samples = [np.asarray(task_scores, np.float64) for task_scores in scores]
    if not samples or any(sample.ndim != 1 or not sample.size or np.isnan(sample).any() for sample in samples):
        raise ValueError(f"{name} must have a non-empty list of numbers, without NaN, for each task: [[1.0, 2.0]]")
    return list(map(np.sort, samples))


def _resample_rank_fractions(sample_size: int, resample_count: int, rng: np.random.Generator) -> Floats:
    """Return the fraction of each resample (row) that comes from the k lowest values of a sample (column k)."""
    shape = (resample_count, sample_size + 1)
    ranks = rng.integers(1, sample_size + 1, (resample_count, sample_size))
    flat_indices = ranks + shape[1] * np.arange(resample_count)[:, None]
    counts = np.bincount(flat_indices.ravel(), minlength=shape[0] * shape[1]).reshape(shape)
    return counts.cumsum(1) / sample_size
