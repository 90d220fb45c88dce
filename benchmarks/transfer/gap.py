"""The fraction of a stock agent's generalization gap that another agent closes."""

from typing import Any

import numpy as np

from benchmarks.harness.benchmark import Metric
from benchmarks.harness.results import ResultSet
from benchmarks.harness.statistics import summarize_values
from benchmarks.harness.tables import format_estimate

GAP_CLOSED = Metric("gap_closed", "Gap closed", decimals=2)


def format_gap_closed(results: ResultSet, stock: ResultSet) -> str:
    """Return (held-out return - stock's) / (stock's training return - its held-out return), with a 95% interval.

    Each term is a mean over the seeds that both have. The interval resamples those seeds. If the gap of some
    resample is not positive, the ratio has no bound, and the text says so in place of a figure.
    """
    config = results.config
    held_out_returns = results.get_scores(config.get_score_name(config.split))
    stock_returns = stock.get_scores(config.get_score_name(config.split))
    stock_training_returns = stock.get_scores(config.get_score_name("train"))
    seeds = [seed for seed in held_out_returns if seed in stock_returns]
    if not seeds:
        return ""
    gains = np.array([held_out_returns[seed] - stock_returns[seed] for seed in seeds])
    gaps = np.array([stock_training_returns[seed] - stock_returns[seed] for seed in seeds])
    if gaps.mean() <= 0:
        return "no gap"
    if len(seeds) == 1:
        return f"{gains.mean() / gaps.mean():z.2f}"

    def compute_ratio(indices: Any, axis: int) -> Any:
        mean_gaps = gaps[indices].mean(axis)
        return gains[indices].mean(axis) / np.where(mean_gaps > 0, mean_gaps, np.nan)

    summary = summarize_values(range(len(seeds)), compute_ratio)
    if summary.interval and np.isnan(summary.interval).any():
        return "no clear gap"
    return format_estimate(summary, GAP_CLOSED)
