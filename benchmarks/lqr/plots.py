"""The LQR benchmark's figure: every seed's error, by method and number of distractors."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.harness.figures import save_figure, save_learning_curves
from benchmarks.harness.plots import STYLES, format_caption
from benchmarks.harness.results import ResultSet

MIN_PLOTTED_ERROR = 1e-12
PAPER_STYLE: dict[str, Any] = {"color": "black", "marker": "|", "markersize": 11, "markeredgewidth": 1.5, "ls": ""}


def save_figures(result_sets: Sequence[ResultSet], output_directory: Path) -> Iterator[Path]:
    """Save `errors.png` and any learning curves, and yield their paths."""
    path = output_directory / "lqr" / "errors.png"
    save_figure(plot_errors(result_sets), path)
    yield path
    yield from save_learning_curves(result_sets, output_directory)


def plot_errors(result_sets: Sequence[ResultSet]) -> Figure:
    """Return a strip plot of the errors on the reported split, with the paper's means."""
    split = result_sets[0].config.split
    methods = list(dict.fromkeys(map(format_caption, result_sets)))
    counts = sorted({results.config.distractors for results in result_sets})
    styles: list[dict[str, Any]] = [style | {"linestyle": ""} for style, _ in zip(cycle(STYLES), counts)]
    legend = {f"{count:,} distractors": style for count, style in zip(counts, styles, strict=True)}
    figure = Figure(figsize=(8.6, 1.6 + len(methods) * (0.2 + 0.17 * len(counts))), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel=f"{split} cost minus optimal cost, for each seed")
    for results in result_sets:
        count_index = counts.index(results.config.distractors)
        y = methods.index(format_caption(results)) + 0.8 * ((count_index + 0.5) / len(counts) - 0.5)
        errors = np.maximum(list(results.get_scores(f"{split}_error").values()), MIN_PLOTTED_ERROR)
        axes.plot(errors, np.full(len(errors), y), markersize=5, alpha=0.5, **styles[count_index])
        if split == "test" and (published_error := results.config.get_published_figure()):
            axes.plot(float(published_error), y, **PAPER_STYLE)
            legend["the paper's mean"] = PAPER_STYLE
        if unstable_count := len(results.runs) - len(errors):
            axes.text(1.01, y, f"{unstable_count} unstable", transform=axes.get_yaxis_transform(), va="center", size=9)
    axes.set(yticks=range(len(methods)), yticklabels=methods, ylim=(len(methods) - 0.5, -0.5))
    axes.set_yticks(np.arange(len(methods)) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(axis="y", which="minor", color="0.85")
    handles = [Line2D([], [], **style) for style in legend.values()]
    figure.legend(handles, list(legend), loc="outside upper center", ncols=4, frameon=False)
    return figure
