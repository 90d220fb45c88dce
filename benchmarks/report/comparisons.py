"""A section's comparisons over all runs (Agarwal et al. 2021): probability of improvement, and performance profiles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched

from benchmarks.harness.statistics import estimate_improvement_probability
from benchmarks.harness.tables import Table
from benchmarks.report.measurement import Measurement
from benchmarks.report.page import Page
from benchmarks.report.profiles import MAX_LINES, plot_performance_profiles

type Row = Mapping[str, Measurement]
"""The measurements of one method, by column."""

IMPROVEMENT_CAPTION = "Probability that a run beats a run of its baseline"


def write_improvement_table(page: Page, measurements: Sequence[Measurement], columns: Sequence[str]) -> None:
    """Add a table of those `measurements` whose baseline has run, with `columns` in that order, and their average."""
    rows = _group_rows(item for item in measurements if item.results.baseline)
    if not rows:
        return
    header = [*measurements[0].row, "baseline", *columns, "average"]
    lines = []
    for row in rows:
        first = next(iter(row.values()))
        cells = [_format_improvement([row[column]]) if column in row else "" for column in columns]
        average = _format_improvement(list(row.values())) if len(row) > 1 else ""
        lines.append([*first.row.values(), first.results.config.method.baseline, *cells, average])
    page.add_text(f"{IMPROVEMENT_CAPTION}:")
    page.add_table(Table(header, lines), "improvement", f"{IMPROVEMENT_CAPTION}, with its 95% bootstrap interval.")


def write_profiles(page: Page, measurements: Sequence[Measurement], columns: Sequence[str], column_title: str) -> None:
    """Add the profiles of those `measurements` that have two seeds or more, with a panel for each of `columns`.

    `column_title` says what a column is. A method that ran with its preset is shown without its variants.
    """
    measurements = [item for item in measurements if len(item.results.runs) > 1]
    preset_methods = {item.results.config.method.name for item in measurements if not item.results.config.changes}
    rows = _group_rows(
        item
        for item in measurements
        if not (item.results.config.changes and item.results.config.method.name in preset_methods)
    )
    for figure_rows in _pack_rows(rows):
        figure = plot_performance_profiles(figure_rows, columns, column_title)
        page.add_figure(figure, f"profiles {page.section_name}", "Performance profiles")


def _group_rows(measurements: Iterable[Measurement]) -> list[Row]:
    rows: dict[tuple[str, ...], dict[str, Measurement]] = {}
    for measurement in measurements:
        rows.setdefault(tuple(measurement.row.values()), {})[measurement.column] = measurement
    return list(rows.values())


def _pack_rows(rows: Sequence[Row]) -> list[list[Row]]:
    """Split `rows` into figures of at most `MAX_LINES`. A baseline shares a figure with its methods, if they fit."""
    row_indices = {item.results: index for index, row in enumerate(rows) for item in row.values()}
    groups: dict[int, list[Row]] = {}
    for index, row in enumerate(rows):
        baselines = [item.results.baseline for item in row.values()]
        baseline_indices = (row_indices[baseline] for baseline in baselines if baseline in row_indices)
        groups.setdefault(next(baseline_indices, index), []).append(row)
    figures: list[list[Row]] = []
    for group in groups.values():
        for batch in batched(group, MAX_LINES, strict=False):
            if not figures or len(figures[-1]) + len(batch) > MAX_LINES:
                figures.append([])
            figures[-1] += batch
    return figures


def _format_improvement(measurements: Sequence[Measurement]) -> str:
    baselines = [replace(item, results=item.results.baseline) for item in measurements if item.results.baseline]
    summary = estimate_improvement_probability(
        [item.ranking_scores for item in measurements], [item.ranking_scores for item in baselines]
    )
    interval = "" if summary.interval is None else " [{:.2f}, {:.2f}]".format(*summary.interval)
    return f"{summary.center:.2f}{interval}"
