"""The layout and styles that all figures share, and the learning-curve plot."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.harness.results import ResultSet

# Okabe and Ito's colors, each with its own line style and marker.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
STYLES: list[dict[str, Any]] = [
    {"color": color, "linestyle": linestyle, "marker": marker}
    for color, linestyle, marker in zip(COLORS * 4, cycle(("-", "--", "-.", ":")), cycle("os^Dv"))
]


def make_panels(count: int, max_columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `count` panels, each `width` by `height` inches."""
    column_count = min(count, max_columns)
    row_count = math.ceil(count / column_count)
    figure = Figure(figsize=(1.6 + width * column_count, 0.8 + height * row_count), layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]


def escape_mathtext(text: str) -> str:
    """Return `text` in a form that Matplotlib shows literally."""
    return text.replace("$", r"\$")


def format_caption(results: ResultSet, *details: str, width: int = 40) -> str:
    """Return the name of `results` followed by `details`, wrapped to at most about three lines of `width`."""
    text = ", ".join(filter(None, (results.format_label(results.config.caption), *details)))
    text = textwrap.shorten(text, 3 * width).replace(" = ", "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    return escape_mathtext(textwrap.fill(text, width, break_on_hyphens=False))


def plot_learning_curves(result_sets: Sequence[ResultSet], title: str = "") -> Figure:
    """Return a panel for each quantity in the curves, with a line for each of `result_sets`.

    A line is the mean over seeds, and its band covers the middle 80% of them. Scores of subsets are left out.
    """
    config = result_sets[0].config
    metric = config.benchmark.metric
    score_splits = {config.get_score_name(split): split for split in config.splits}
    curves = [_collect_curve_values(results) for results in result_sets]
    names = dict.fromkeys(name for curve in curves for name in curve)
    panel_names = [name for name in names if name in score_splits or name not in config.score_names]
    legend_height = (0.5 if len(panel_names) == 1 else 0.1) * len(result_sets)  # It has a column for each panel.
    figure, panels = make_panels(len(panel_names), 4, 3.2, 3.2 + legend_height)
    figure.suptitle(escape_mathtext(f"{title or config.description}: mean, and the middle 80% of seeds"), wrap=True)
    lines = {}
    for axes, name in zip(panels, panel_names, strict=True):
        for results, curve, style in zip(result_sets, curves, cycle(STYLES)):
            steps = sorted(curve[name])
            values = [curve[name][step] for step in steps]
            (lines[results],) = axes.plot(steps, list(map(np.mean, values)), markersize=4, **style)
            bands = np.reshape([np.percentile(seed_values, [10, 90]) for seed_values in values], (-1, 2))
            axes.fill_between(steps, *bands.T, color=style["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel=config.benchmark.step_label, ylabel=escape_mathtext(name.replace("_", " ")))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if name in score_splits:
            axes.set(ylabel=metric.description.format(split=score_splits[name]), ylim=metric.limits)
    labels = [format_caption(results, f"n = {len(results.runs)}") for results in lines]
    figure.legend(list(lines.values()), labels, loc="outside lower center", ncols=len(panels), frameon=False)
    return figure


def _collect_curve_values(results: ResultSet) -> dict[str, dict[int, list[float]]]:
    """Return the values of all seeds, by quantity and step."""
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for curve in results.iterate_field("curve"):
        for name in curve:
            for step, value in zip(curve["step"], curve[name], strict=True):
                if name != "step" and value is not None:
                    values[name][step].append(value)
    return values
