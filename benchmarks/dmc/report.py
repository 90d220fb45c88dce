"""The report's sections on the DM Control benchmark."""

from collections.abc import Sequence

from benchmarks.dmc.plots import plot_returns
from benchmarks.harness.results import ResultSet, group_results
from benchmarks.report.page import Page
from benchmarks.report.sections import Measurement, sort_by_method, write_heading, write_learning_curves, write_tables


def write_sections(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add a section for each preset, difficulty and set of backgrounds."""
    result_sets = sort_by_method(sorted(result_sets, key=lambda results: results.config.task))
    groups = group_results(result_sets, lambda config: (config.preset, config.difficulty_label, config.backgrounds))
    for key, group in groups.items():
        config = group[0].config
        notes = dict.fromkeys(note for results in group for note in results.config.notes)
        write_heading(page, "DM Control: {} preset, difficulty {}, backgrounds {}".format(*key), group[0], *notes)
        measurements = [
            Measurement(results, {"method": results.format_label(results.config.caption)}, results.config.task)
            for results in group
        ]
        write_tables(page, measurements, "task")
        if plotted := [results for results in group if not results.config.changes]:
            page.add_figure(plot_returns(plotted), f"dmc {' '.join(key)} {config.split}", "Every seed's return")
        for task, task_group in group_results(group, lambda config: config.task).items():
            write_learning_curves(
                page, task_group, f"{task}, {config.preset} preset, difficulty {config.difficulty_label}"
            )
