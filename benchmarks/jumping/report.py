"""The report's tables for a benchmark on the jumping task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from benchmarks.harness.results import ResultSet
from benchmarks.report.page import Page
from benchmarks.report.sections import Measurement, get_rank, write_tables
from pse_envs.jumping.grids import GRIDS


def make_measurements(
    results: ResultSet, title: str, extra_cells: Mapping[str, str] | None = None, **other_labels: str
) -> list[Measurement]:
    """Return a measurement for each color of `results`, or one for gray tasks, in the column of its grid."""
    config = results.config
    augmentation = config.augment if config.settings["recipe"] else ""
    row = {"augmentation": augmentation, "method": results.format_label(title), **other_labels}
    return [
        Measurement(results, row, f"{config.grid} {color}".strip(), color, extra_cells or {})
        for color in config.subsets or [""]
    ]


def write_grid_tables(
    page: Page, result_sets: Sequence[ResultSet], measure: Callable[[Any], list[Measurement]]
) -> None:
    """Add the tables of the measurements that `measure` returns for each of `result_sets`."""
    measurements = [measurement for results in result_sets for measurement in measure(results)]
    write_tables(page, measurements, "grid", lambda column: get_rank(column.partition(" ")[0], GRIDS))
