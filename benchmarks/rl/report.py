"""The report's section on the RL benchmark."""

from collections.abc import Sequence

from benchmarks.harness.results import ResultSet, group_results
from benchmarks.jumping.config import AUGMENTATIONS
from benchmarks.jumping.report import make_measurements, write_grid_tables
from benchmarks.report.page import Page
from benchmarks.report.sections import get_rank, sort_by_method, write_heading, write_learning_curves
from pse_envs.jumping.grids import GRIDS


def write_section(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add the tables, and the learning curves of each algorithm on each grid."""
    result_sets = sort_by_method(
        sorted(
            result_sets,
            key=lambda item: (get_rank(item.config.augment, AUGMENTATIONS), get_rank(item.config.grid, GRIDS)),
        )
    )
    write_heading(page, "Reinforcement learning", result_sets[0], "The paper has no such experiment.")
    write_grid_tables(page, result_sets, lambda results: make_measurements(results, results.config.method.name))
    groups = group_results(
        result_sets, lambda config: (config.method.baseline or config.method.name, config.grid, config.colored)
    )
    for (algorithm, grid, colored), group in groups.items():
        write_learning_curves(
            page, group, f"{algorithm}, {grid} grid, colors" if colored else f"{algorithm}, {grid} grid"
        )
