"""The map of each jumping task's solve rate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchmarks.harness.plots import escape_mathtext, format_caption, make_panels
from benchmarks.harness.results import ResultSet
from pse_envs.jumping.grids import GRAY, GRID_HEIGHTS, GRID_POSITIONS


def compute_solve_rates(
    outcomes_by_seed: Iterable[dict[str, Any]], split: str, color: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return two (height, position) arrays: the % of seeds that solved a task, and the fraction that trained on it.

    A task's rate counts the seeds that held it out or, if there are none, the seeds that trained on it. It is NaN for
    a task that was never evaluated.
    """
    counts: Counter[tuple[bool, int, int, bool]] = Counter()
    seed_count = 0
    for outcomes in outcomes_by_seed:
        seed_count += 1
        for name in ("train", split):
            tasks = zip(outcomes[name]["tasks"], outcomes[name]["solved"], strict=True)
            counts.update((name == split, task[0], task[1], is_solved) for task, is_solved in tasks if task[2] == color)
    solved, evaluated = np.zeros((2, 2, len(GRID_HEIGHTS), len(GRID_POSITIONS)))
    for (is_held_out, position, height, is_solved), count in counts.items():
        cell = int(is_held_out), GRID_HEIGHTS.index(height), GRID_POSITIONS.index(position)
        solved[cell] += count if is_solved else 0
        evaluated[cell] += count
    with np.errstate(invalid="ignore"):
        training_rate, held_out_rate = 100 * solved / evaluated
    return np.where(evaluated[1] > 0, held_out_rate, training_rate), evaluated[0] / seed_count


def plot_solve_maps(result_sets: Sequence[ResultSet]) -> Figure:
    """Return a map for each of `result_sets` and each color. They must share their grid, split and colors."""
    config = result_sets[0].config
    maps = list(product(result_sets, config.subsets or GRAY))
    titles = [
        format_caption(results, color if config.colored else "", f"n = {len(results.runs)}") for results, color in maps
    ]
    scale = 1.6 if len(maps) == 1 else 1
    height = 2.3 * scale + 0.3 * "".join(titles).count("\n") / len(titles)
    figure, panels = make_panels(len(maps), 2, 4.1 * scale, height)
    figure.set_layout_engine("compressed")
    figure.suptitle(escape_mathtext(config.description if len(result_sets) == 1 else f"{config.grid} grid"))
    for axes, (results, color), title in zip(panels, maps, titles, strict=True):
        cells, markers = _plot_solve_map(axes, results, color, marker_size=24 * scale**2)
        axes.set_title(title, size=11)
    for axes in panels[:-2]:
        axes.set_xlabel("")
    for axes in panels[1::2]:
        axes.set_ylabel("")
    shrink = min(0.85, 3.2 / figure.get_figheight())
    figure.colorbar(cells, ax=panels, label="% of seeds that solved the task", shrink=shrink, pad=0.02)
    figure.legend(handles=[markers], loc="outside lower center", frameon=False)
    return figure


def _plot_solve_map(axes: Axes, results: ResultSet, color: str, marker_size: float) -> tuple[Any, Any]:
    """Return the cells, and the markers on the training tasks."""
    rates, training_fractions = compute_solve_rates(results.iterate_field("outcomes"), results.config.split, color)
    colormap = colormaps["viridis"].with_extremes(bad="0.85")
    cells = axes.pcolormesh(
        GRID_POSITIONS, GRID_HEIGHTS, rates, cmap=colormap, vmin=0, vmax=100, edgecolors="white", linewidth=0.4
    )
    label = "training task"
    if (training_fractions % 1).any():
        label += " (area: fraction of seeds that trained on it)"
    if np.isnan(rates).any():
        label += "; gray: not evaluated"
    rows, columns = training_fractions.nonzero()
    sizes = marker_size * training_fractions[rows, columns]
    markers = axes.scatter(
        columns + GRID_POSITIONS.start, rows + GRID_HEIGHTS.start, sizes, "white", edgecolors="black", label=label
    )
    axes.set(xlabel="obstacle position", xticks=GRID_POSITIONS[::5], aspect="equal")
    axes.set(ylabel="floor height", yticks=GRID_HEIGHTS[::5])
    return cells, markers
