"""The DM Control benchmark's figure: every seed's return."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.harness.config import format_labels
from benchmarks.harness.figures import save_figure, save_learning_curves
from benchmarks.harness.plots import COLORS, format_caption, make_panels
from benchmarks.harness.results import ResultSet, group_results


def save_figures(result_sets: Sequence[ResultSet], output_directory: Path) -> Iterator[Path]:
    """Save the plot of returns and any learning curves, and yield their paths."""
    path = output_directory / "dmc" / f"returns-{result_sets[0].config.preset}.png"
    save_figure(plot_returns(result_sets), path)
    yield path
    yield from save_learning_curves(result_sets, output_directory)


def plot_returns(result_sets: Sequence[ResultSet]) -> Figure:
    """Return a panel for each task and difficulty, with each seed's return on training and held-out videos."""
    config = result_sets[0].config
    groups = group_results(result_sets, lambda config: format_labels({config.task: True} | config.distractor_changes))
    figure, panels = make_panels(len(groups), 1, 5.4, max(2.6, 0.5 * max(map(len, groups.values()))))
    figure.suptitle(f"{config.preset} preset, difficulty {config.difficulty}, backgrounds {config.backgrounds}")
    for axes, (task, group) in zip(panels, groups.items(), strict=True):
        _plot_split(axes, group, "train", -0.15, COLORS[0], "s")
        _plot_split(axes, group, config.split, 0.15, COLORS[1], "o")
        axes.set(title=task, xlim=(0, 1000), xlabel="mean return of each seed's last model")
        axes.set(yticks=range(len(group)), yticklabels=list(map(format_caption, group)), ylim=(len(group) - 0.5, -0.5))
        axes.legend(loc="best")
    return figure


def _plot_split(
    axes: Axes, result_sets: Sequence[ResultSet], split: str, offset: float, color: str, marker: str
) -> None:
    returns = [results.get_scores(f"{split}_return").values() for results in result_sets]
    x = [value for values in returns for value in values]
    y = [index + offset for index, values in enumerate(returns) for _ in values]
    axes.scatter(x, y, color=color, marker=marker, alpha=0.8, label=f"{split} videos")
