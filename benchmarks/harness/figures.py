"""Saving a command's figures. Matplotlib is imported only if a figure is out of date."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from benchmarks.harness.records import compute_digest
from benchmarks.harness.results import ResultSet
from pse_agents.atomic_files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_figure(figure: Figure, path: Path, comment: str | None = None) -> None:
    """Write `figure` to `path` atomically, as a PNG file with `comment` in its metadata."""
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120, metadata={"Comment": comment})
    write_atomically(path, content.getvalue())


def update_figure(plot: str, result_sets: Sequence[ResultSet], path: Path) -> Path:
    """Save the figure of `result_sets`, unless `path` already holds it, and return `path`.

    Args:
        plot: The "module:function" that maps `result_sets` to a figure.
        result_sets: The results to plot.
        path: The PNG file.
    """
    digest = compute_digest(
        [
            [
                results.settings,
                results.variant,
                [[run.seed, run.seconds, run.scores] for _, run in sorted(results.runs.items())],
            ]
            for results in result_sets
        ]
    )
    if not (path.exists() and digest.encode() in path.read_bytes()):
        save_figure(resolve_name(plot)(result_sets), path, digest)
    return path


def save_learning_curves(result_sets: Sequence[ResultSet], output_directory: Path) -> Iterator[Path]:
    """Save `curves.png` in the directory of each config that has learning curves, and yield its path."""
    for results in result_sets:
        if results.directory and results.has_field("curve"):
            path = results.directory.path / "curves.png"
            yield update_figure("benchmarks.harness.plots:plot_learning_curves", [results], path)
