"""The figure of performance profiles."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.harness.benchmark import Metric
from benchmarks.harness.plots import COLORS, STYLES, escape_mathtext, make_panels
from benchmarks.harness.statistics import estimate_performance_profile
from benchmarks.report.measurement import Measurement

MAX_LINES = len(COLORS)
MAX_THRESHOLDS = 200
MAX_PANEL_COLUMNS = 4
MIN_LOGARITHMIC_RATIO = 100


def plot_performance_profiles(
    rows: Sequence[Mapping[str, Measurement]], columns: Sequence[str], column_title: str
) -> Figure:
    """Return the fraction of runs that are better than each threshold, with pointwise 95% bands.

    Args:
        rows: At most `MAX_LINES` methods, each with its measurements by column.
        columns: The order of the panels. If the metric has fixed limits, so that the columns share a scale, a last
            panel pools them for the methods that have them all.
        column_title: What a column is, such as "grid".
    """
    first_measurements = [next(iter(row.values())) for row in rows]
    config = first_measurements[0].results.config
    metric = config.benchmark.metric
    columns = [column for column in columns if any(column in row for row in rows)]
    panels = [(f"{column_title}: {column}", [column]) for column in columns]
    if metric.limits and len(columns) > 1 and any(len(row) == len(columns) for row in rows):
        panels.append(("pooled", columns))
    legend_columns = min(len(panels), 3)
    figure, panel_axes = make_panels(len(panels), MAX_PANEL_COLUMNS, 3.2 if len(panels) > 1 else 4.8, 2.6)
    labels = [_format_label(item, 65 if legend_columns == 1 else 38) for item in first_measurements]
    line_count = sum(len(label.splitlines()) for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.25 * line_count / legend_columns)
    figure.suptitle("Performance profiles, with 95% bands")
    styles = [{"color": style["color"], "linestyle": style["linestyle"]} for style in STYLES[: len(rows)]]
    for axes, (title, panel_columns) in zip(panel_axes, panels, strict=True):
        lines = [
            ([row[column] for column in panel_columns], style)
            for row, style in zip(rows, styles, strict=True)
            if row.keys() >= set(panel_columns)
        ]
        _set_threshold_axis(axes, [item for measurements, _ in lines for item in measurements], metric)
        for measurements, style in lines:
            _plot_profile(axes, [item.ranking_scores for item in measurements], metric, style)
        axes.set(
            title=escape_mathtext(textwrap.fill(title, 32)),
            xlabel=textwrap.fill(f"τ: {metric.description.format(split=config.split)}", 36),
            ylabel=f"fraction of runs {'below' if metric.is_lower_better else 'above'} τ",
            ylim=(-0.03, 1.03),
        )
    figure.legend(
        [Line2D([], [], **style) for style in styles],
        labels,
        loc="outside lower center",
        ncols=legend_columns,
        frameon=False,
        handlelength=3,
    )
    return figure


def _set_threshold_axis(axes: Axes, measurements: Sequence[Measurement], metric: Metric) -> None:
    scores = metric.sign * np.concatenate([item.ranking_scores for item in measurements])
    scores = scores[np.isfinite(scores)]
    if metric.is_logarithmic and scores.size and 0 < MIN_LOGARITHMIC_RATIO * scores.min() < scores.max():
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.update_datalim([(score, 0) for score in scores])
    axes.autoscale_view()
    axes.set_autoscalex_on(False)


def _plot_profile(axes: Axes, scores_by_task: Sequence[Sequence[float]], metric: Metric, style: dict[str, Any]) -> None:
    """Add the step function of `scores_by_task`, in which higher is better, over the whole width of `axes`."""
    scores = np.unique(np.concatenate(scores_by_task))
    scores = scores[np.isfinite(scores)]
    if len(scores) > MAX_THRESHOLDS:
        scores = np.quantile(scores, np.linspace(0, 1, MAX_THRESHOLDS), method="nearest")
    thresholds = np.union1d(scores, metric.sign * np.array(axes.get_xlim()))
    profile = estimate_performance_profile(scores_by_task, thresholds)
    positions = metric.sign * thresholds
    axes.step(positions, profile.fractions, where="post", **style)
    axes.fill_between(positions, profile.low, profile.high, step="post", color=style["color"], alpha=0.15, linewidth=0)


def _format_label(measurement: Measurement, width: int) -> str:
    text = ", ".join(filter(None, measurement.row.values()))
    return escape_mathtext(textwrap.fill(text, width, max_lines=2, break_on_hyphens=False))
