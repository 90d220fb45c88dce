"""The parts of a benchmark's section: a heading, an overview in the paper's layout, and the statistics behind it."""

from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.harness.plots import plot_learning_curves
from benchmarks.harness.results import ResultSet, group_results
from benchmarks.harness.statistics import compute_interquartile_mean, summarize_values
from benchmarks.harness.tables import Table, format_estimate, format_mean, format_spread
from benchmarks.report.comparisons import write_improvement_table, write_profiles
from benchmarks.report.measurement import Measurement
from benchmarks.report.page import Page

type SortKey = Callable[[str], Any]


def get_rank(value: Any, order: Sequence[Any]) -> tuple[int, str]:
    """Return a sort key that follows `order`, and puts other values last."""
    return [*order, value].index(value), str(value)


def sort_by_method(result_sets: Sequence[ResultSet]) -> list[ResultSet]:
    """Return `result_sets` in the order of the benchmark's methods, and then of their variants."""
    order = result_sets[0].config.benchmark.method_names
    return sorted(result_sets, key=lambda results: (get_rank(results.config.method.name, order), results.variant))


def write_heading(page: Page, title: str, results: ResultSet, *remarks: str) -> None:
    """Add the heading of a section about `results`, the description of its metric, and `remarks` in Markdown."""
    description = results.config.benchmark.metric.description.format(split=results.config.split)
    page.start_section(title, results.config.split, description)
    page.add_text(" ".join([f"{description}.", *remarks]))


def write_overview(
    page: Page, measurements: Sequence[Measurement], column_key: SortKey = lambda _: 0, subject: str = ""
) -> None:
    """Add a table of means beside the paper's figures.

    Args:
        page: The report.
        measurements: The cells.
        column_key: Sorts the columns.
        subject: What sets the table apart from the section's first, for its LaTeX name and caption.
    """
    columns = _list_columns(measurements, column_key)
    cells: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for measurement in measurements:
        values = list(measurement.scores.values())
        metric = measurement.results.config.benchmark.metric
        text = f"{format_spread(summarize_values(values), metric)}, n = {len(values)}" if values else ""
        cells.setdefault(tuple(measurement.row.values()), {})[measurement.column] = [text, measurement.published_figure]
    header = [*measurements[0].row, *(title for column in columns for title in (column, "the paper"))]
    rows = [[*names, *(text for key in columns for text in row.get(key, ["", ""]))] for names, row in cells.items()]
    caption = "Mean (standard deviation) over n seeds" + (f": {subject}." if subject else ".")
    page.add_table(Table(header, rows), f"means {subject}", caption)


def write_tables(
    page: Page, measurements: Sequence[Measurement], column_title: str, column_key: SortKey = lambda _: 0
) -> None:
    """Add the overview, the statistics of each measurement, the probabilities of improvement and the profiles."""
    write_overview(page, measurements, column_key)
    result_sets = [measurement.results for measurement in measurements]
    rows = [{**item.row, column_title: item.column, **_format_statistics(item, result_sets)} for item in measurements]
    page.add_table(Table.from_mappings(rows), "statistics", "Estimates with 95% intervals.")
    columns = _list_columns(measurements, column_key)
    write_improvement_table(page, measurements, columns)
    write_profiles(page, measurements, columns, column_title)


def write_default_section(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add the tables and any learning curves of a benchmark that has no report function of its own."""
    result_sets = sort_by_method(result_sets)
    benchmark = result_sets[0].config.benchmark
    write_heading(page, benchmark.name, result_sets[0])
    measurements = [
        Measurement(results, {"method": results.format_label(results.config.method.name)}, results.config.description)
        for results in result_sets
    ]
    write_tables(page, measurements, "options", column_key=str)
    for description, group in group_results(result_sets, lambda config: config.description).items():
        write_learning_curves(page, group, description)


def write_learning_curves(page: Page, result_sets: Sequence[ResultSet], title: str) -> None:
    """Add one figure with the curves of those `result_sets` that have them."""
    if with_curves := [results for results in result_sets if results.has_field("curve")]:
        name = f"curves {title} {with_curves[0].config.split}"
        page.add_figure(plot_learning_curves(with_curves, title), name, f"Learning curves, {title}")


def _list_columns(measurements: Sequence[Measurement], column_key: SortKey) -> list[str]:
    return sorted(dict.fromkeys(measurement.column for measurement in measurements), key=column_key)


def _format_statistics(measurement: Measurement, result_sets: Sequence[ResultSet]) -> dict[str, str]:
    results = measurement.results
    config = results.config
    metric = config.benchmark.metric
    values = list(measurement.scores.values())
    training_values = list(results.get_scores(config.get_score_name("train", measurement.subset)).values())
    return {
        "mean [95% CI]": format_estimate(summarize_values(values), metric) if values else "",
        "IQM [95% CI]": format_estimate(summarize_values(values, compute_interquartile_mean), metric) if values else "",
        "minus its baseline": _format_difference(measurement),
        **measurement.extra_cells,
        "train": format_mean(training_values, metric),
        **config.format_extra_columns(results, result_sets),
    }


def _format_difference(measurement: Measurement) -> str:
    """Compare seed by seed, since a baseline shares each seed's grid, problem and initial weights."""
    results = measurement.results
    if not results.config.method.baseline:
        return ""
    if not results.baseline:
        return "baseline not run"
    scores = measurement.scores
    baseline_scores = results.baseline.get_scores(measurement.score_name)
    differences = [score - baseline_scores[seed] for seed, score in scores.items() if seed in baseline_scores]
    if not differences:
        return "no seed in common"
    text = format_estimate(summarize_values(differences), results.config.benchmark.metric, is_signed=True)
    return text if len(differences) == len(scores) else f"{text}, n = {len(differences)}"
