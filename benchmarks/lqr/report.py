"""The report's sections on the LQR benchmark."""

from collections.abc import Sequence

from benchmarks.harness.results import ResultSet, group_results
from benchmarks.lqr.plots import plot_errors
from benchmarks.report.page import Page
from benchmarks.report.sections import Measurement, sort_by_method, write_heading, write_tables

TITLES = {
    (False, "uniform"): "LQR",
    (False, "gaussian"): "LQR, Gaussian entries",
    (True, "uniform"): "LQR, rotated",
    (True, "gaussian"): "LQR, rotated, Gaussian entries",
}


def write_sections(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add a section for each kind of problem."""
    result_sets = sort_by_method(sorted(result_sets, key=lambda results: results.config.distractors))
    groups = group_results(result_sets, lambda config: (config.rotated, config.sampler))
    for key, title in TITLES.items():
        if key not in groups:
            continue
        group = groups[key]
        config = group[0].config
        write_heading(page, title, group[0], "Columns are numbers of distractors, and lower is better.", *config.notes)
        measurements = [
            Measurement(item, {"method": item.format_label(item.config.method.name)}, f"{item.config.distractors:,}")
            for item in group
        ]
        write_tables(page, measurements, "distractors", lambda column: int(column.replace(",", "")))
        plotted = [results for results in group if not results.config.changes]
        if len({results.config.method.name for results in plotted}) > 1 and not config.rotated:
            page.add_figure(plot_errors(plotted), f"{title} {config.split}", "Every seed's error")
