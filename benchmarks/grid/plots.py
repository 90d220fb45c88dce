"""The report's plots of the colored tasks and of suboptimal policies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.grid.published import EPSILON_CURVE, RED_MEANS
from benchmarks.harness.plots import STYLES, format_caption, make_panels
from benchmarks.harness.results import ResultSet, group_results
from benchmarks.harness.statistics import summarize_values

BAR_OFFSET = 0.19
BAR_STYLES: dict[str, tuple[float, dict[str, Any]]] = {
    "red": (-BAR_OFFSET, {"color": "#d55e00"}),
    "green": (BAR_OFFSET, {"color": "#8fd9c4", "hatch": "//"}),
}


def plot_color_bars(result_sets: Sequence[ResultSet]) -> Figure:
    """Return a pair of bars for each of `result_sets`: the red and the green tasks that it solves."""
    split = result_sets[0].config.split
    figure = Figure(figsize=(8.6, 1.6 + 0.62 * len(result_sets)), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 102), xlabel=f"% of {split} tasks solved: mean, and its 95% interval")
    positions = np.arange(len(result_sets))
    for color, (offset, style) in BAR_STYLES.items():
        means, errors = _summarize_scores(result_sets, result_sets[0].config.get_score_name(split, color))
        axes.barh(positions + offset, means, 0.36, xerr=errors, label=f"{color} tasks", **style)
    published_points = [
        (RED_MEANS[config.method.name, config.augment], index - BAR_OFFSET)
        for index, config in enumerate(results.config for results in result_sets)
        if split == "test" and not config.changes and config.get_published_figure("red")
    ]
    if published_points:
        x, y = np.transpose(published_points)
        axes.scatter(x, y, c="white", marker="D", edgecolors="k", zorder=3, label="the paper, red")
    axes.set_yticks(positions, [format_caption(results, results.config.grid) for results in result_sets])
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_epsilon_curves(suboptimal: Sequence[ResultSet], optimal: Sequence[ResultSet]) -> Figure:
    """Return the tasks solved against epsilon. A line starts at 0 if `optimal` has the same config with no epsilon."""
    groups = group_results(suboptimal, lambda config: str(replace(config, epsilon=0.0).settings))
    figure, panels = make_panels(len(groups), 2, 4.4, 3.5)
    for axes, group in zip(panels, groups.values(), strict=True):
        config = replace(group[0].config, epsilon=0.0)
        score_name = config.get_score_name(config.split)
        origin = [results for results in optimal if results.config.settings == config.settings][:1]
        lines = group_results(group, lambda config: config.mistakes)
        for (mistakes, line), style in zip(lines.items(), STYLES, strict=False):
            epsilons = [results.config.epsilon for results in origin + line]
            means, errors = _summarize_scores(origin + line, score_name)
            axes.errorbar(epsilons, means, errors, capsize=3, label=f"{mistakes} mistakes", **style)
        if baseline := group[0].baseline:
            baseline_mean = fmean(baseline.get_scores(score_name).values())
            axes.axhline(baseline_mean, color="black", linestyle=":", label="imitation alone")
        if config.split == "test" and not config.changes and replace(config, epsilon=0.1).get_published_figure():
            axes.plot(list(EPSILON_CURVE), list(EPSILON_CURVE.values()), "x-", color="0.55", label="the paper")
        axes.set_title(format_caption(replace(group[0], config=config), config.grid, config.preset))
        axes.set(xlabel="epsilon: probability of a wrong action in the PSM", ylim=config.benchmark.metric.limits)
        axes.set_ylabel(f"% of {config.split} tasks solved (95% interval)")
        axes.legend(frameon=False)
    return figure


def _summarize_scores(result_sets: Iterable[ResultSet], score_name: str) -> tuple[list[float], Any]:
    """Return the mean of each result set, and the distances from the means to the ends of their intervals."""
    summaries = [summarize_values(list(results.get_scores(score_name).values())) for results in result_sets]
    errors = [np.abs(np.subtract(item.interval or (item.center, item.center), item.center)) for item in summaries]
    return [summary.center for summary in summaries], np.transpose(errors)
