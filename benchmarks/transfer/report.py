"""The report's section on the transfer benchmark."""

from collections.abc import Sequence

from benchmarks.harness.results import ResultSet, group_results
from benchmarks.report.page import Page
from benchmarks.report.sections import (
    Measurement,
    get_rank,
    sort_by_method,
    write_heading,
    write_learning_curves,
    write_tables,
)
from benchmarks.transfer.tasks import TASKS

REMARK = (
    'The paper has no such experiment. "Gap closed" is the gain over the stock algorithm on held-out tasks, divided by '
    "that algorithm's training return minus its held-out return. A ceiling has no distractors."
)


def write_section(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add the tables, and any learning curves of each task."""
    result_sets = sorted(sort_by_method(result_sets), key=lambda results: get_rank(results.config.task, list(TASKS)))
    notes = dict.fromkeys(note for results in result_sets for note in results.config.notes)
    write_heading(page, "Transfer on third-party environments", result_sets[0], REMARK, *notes)
    measurements = [
        Measurement(results, {"method": results.format_label(results.config.method.name)}, results.config.task)
        for results in result_sets
    ]
    write_tables(page, measurements, "task")
    for task, group in group_results(result_sets, lambda config: config.task).items():
        write_learning_curves(page, group, task)
