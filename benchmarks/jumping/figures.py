"""The figures that a command on the jumping task saves."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness.figures import save_learning_curves, update_figure
from benchmarks.harness.results import ResultSet


def save_figures(result_sets: Sequence[ResultSet], output_directory: Path) -> Iterator[Path]:
    """Save `map.png` and any `curves.png` in the directory of each config, and yield their paths."""
    for results in result_sets:
        assert results.directory
        yield update_figure("benchmarks.jumping.plots:plot_solve_maps", [results], results.directory.path / "map.png")
        yield from save_learning_curves([results], output_directory)
