"""Every seed's scores as one table: a CSV file, or a pandas `DataFrame`."""

from __future__ import annotations  # inspect.signature would otherwise need the optional library.

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import expand_path
from benchmarks.harness.results import ResultSet
from benchmarks.report.loading import get_changes, load_result_sets
from pse_agents.atomic_files import open_atomically

if TYPE_CHECKING:
    from pandas import DataFrame

SCORES_NAME = "scores.csv"
RUN_COLUMNS = ("seed", "precision", "seconds")


def load_scores(*sources: str | Path) -> DataFrame:
    """Load stored results as a pandas table with the columns of `scores.csv`. This needs the `pandas` extra.

    Args:
        *sources: Results directories, or archives from `--pack`. By default, "results". If several have the same run,
            the first counts. A corrupt record is named on standard error and left out.

    Returns:
        A row for each config and seed. A cell that does not apply to its row is missing, and a list is JSON text.

    Raises:
        ValueError: If a source is missing or unreadable, or if there are no results.
    """
    from pandas import DataFrame

    try:
        result_sets = load_result_sets([expand_path(Path(source)) for source in sources or ["results"]])
    except UsageError as error:
        raise ValueError(str(error)) from None
    columns, rows = _tabulate_scores(result_sets)
    return DataFrame(rows, columns=columns)


def write_scores(path: Path, result_sets: Sequence[ResultSet]) -> None:
    """Write a line for each config and seed of `result_sets` to the CSV file `path`."""
    columns, rows = _tabulate_scores(result_sets)
    with open_atomically(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _quote_formula(value) for name, value in row.items()} for row in rows)
        text.detach()


def _tabulate_scores(result_sets: Sequence[ResultSet]) -> tuple[list[str], Iterator[dict[str, Any]]]:
    """Return the columns, among them each changed hyperparameter and each `--param`, and a row for each run."""
    labels = [_get_labels(results) for results in result_sets]
    label_columns = [*dict.fromkeys(name for row in labels for name in row), *RUN_COLUMNS]
    score_columns = list(dict.fromkeys(name for results in result_sets for name in results.config.score_names))
    changed = {(results.config.benchmark.name, name) for results in result_sets for name in get_changes(results)}
    values = [_get_values(results, changed, {*label_columns, *score_columns}) for results in result_sets]
    value_columns = dict.fromkeys(name for row in values for name in row)
    rows = (
        row
        for results, row_labels, row_values in zip(result_sets, labels, values, strict=True)
        for row in _iterate_rows(results, row_labels | row_values)
    )
    return [*label_columns, *value_columns, *score_columns], rows


def _iterate_rows(results: ResultSet, config_values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    cells = {
        name: json.dumps(value) if isinstance(value, list | tuple | dict) else value
        for name, value in config_values.items()
    }
    null_value = math.inf if results.config.benchmark.metric.null_is_infinite else None
    for run in map(results.runs.__getitem__, results.seeds):
        scores = {name: run.scores.get(name) for name in results.config.score_names}
        scores = {name: null_value if value is None else value for name, value in scores.items()}
        yield cells | {"seed": run.seed, "precision": run.precision, "seconds": round(run.seconds, 2)} | scores


def _get_labels(results: ResultSet) -> dict[str, Any]:
    config = results.config
    options = {name: results.settings[name] for name in config.get_options() if name in results.settings}
    labels = {"study": config.benchmark.name, "method": results.settings["method"]} | options
    labels["variant"] = re.sub(r"(?<!\S)--([\w-]+) ", r"\1=", results.variant)
    if results.run_id:
        labels["run_id"] = results.run_id
    return labels | {"split": config.split, "device": results.settings.get("device")}


def _get_values(results: ResultSet, changed: set[tuple[str, str]], reserved_names: set[str]) -> dict[str, Any]:
    """Return the stored values of the `changed` hyperparameters and of every `--param`, by column."""
    config = results.config
    values = {
        config.format_flags({name: ()})[0].removeprefix("--").replace("-", "_"): value
        for name, value in results.settings["recipe"].items()
        if (config.benchmark.name, name) in changed
    }
    values |= results.settings.get("params", {})
    return {f"param_{name}" if name in reserved_names else name: value for name, value in values.items()}


def _quote_formula(value: Any) -> Any:
    """Write text that a spreadsheet would evaluate as a formula as JSON."""
    return json.dumps(value) if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
