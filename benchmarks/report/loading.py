"""Loading stored results from directories and archives, grouped by config."""

import glob
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import CorruptFileError, UsageError
from benchmarks.harness.migrations import upgrade_custom_settings
from benchmarks.harness.params import format_param
from benchmarks.harness.records import Record, compute_digest, read_record
from benchmarks.harness.results import ResultSet, StoredRun
from benchmarks.registry import BENCHMARKS
from benchmarks.report.archive import ARCHIVE_NAME, ResultKey, make_result_key, read_archive

type Header = tuple[str, dict[str, Any], str | None]
"""The benchmark's name, the settings and the run id of a record."""


def load_result_sets(sources: Sequence[Path]) -> list[ResultSet]:
    """Return the results in `sources`, each with its variant and its baseline.

    Args:
        sources: Results directories and archives. If several have the same run, the first counts.

    Raises:
        UsageError: If a source is missing or unreadable, or if there are no results.
    """
    found: dict[ResultKey, ResultSet] = {}
    for source in sources:
        if not source.exists():
            raise UsageError(f"there is no {source}: give a results directory, such as the --out of a benchmark")
        for header, run in _read_source(source):
            key = make_result_key(*header)
            if key not in found:
                found[key] = _make_result_set(*header)
            _add_run(found[key], run)
    if not found:
        raise UsageError(f"{', '.join(map(str, sources))} holds no results: run a benchmark with it as --out first")
    result_sets = [found[key] for key in sorted(found)]
    _assign_variants(result_sets)
    _assign_baselines(result_sets)
    return result_sets


def get_changes(results: ResultSet) -> dict[str, Any]:
    """Return the stored hyperparameters that today's preset lacks or gives another value."""
    config = results.config
    stored = results.settings["recipe"]
    changes = {name: value for name, value in config.changes.items() if name in stored}
    return changes | {name: value for name, value in stored.items() if name not in config.settings["recipe"]}


def _read_source(source: Path) -> Iterator[tuple[Header, StoredRun]]:
    names = glob.iglob("**/seed-*.json", root_dir=source, recursive=True)  # noqa: PTH207  It follows links.
    paths = sorted(source / name for name in names if re.fullmatch(r"seed-\d+", Path(name).stem))
    for _, directory_paths in groupby(paths, lambda path: path.parent):
        yield from _read_directory(directory_paths)
    archive_path = source / ARCHIVE_NAME if source.is_dir() else source
    if archive_path.is_file():
        for record in read_archive(archive_path):
            yield _get_header(record), StoredRun(record)


def _read_directory(paths: Iterable[Path]) -> Iterator[tuple[Header, StoredRun]]:
    runs: list[tuple[Header, StoredRun]] = []
    files_read = set()
    for path in paths:
        try:
            record = read_record(path)
        except (CorruptFileError, OSError) as error:
            print(f"{error}: it is left out", file=sys.stderr)
            continue
        files_read.update(record.get("files_read", {}).items())
        header = _get_header(record)
        if runs and runs[-1][0] == header:
            header = runs[-1][0]  # Equal headers share their memory.
        model_path = path.with_suffix(".pt")
        runs.append((header, StoredRun(record, model_path if model_path.exists() else None)))
    for (benchmark_name, settings, run_id), run in runs:
        yield (benchmark_name, upgrade_custom_settings(settings, list(files_read)), run_id), run


def _get_header(record: Record) -> Header:
    return record["study"], record["settings"], record.get("run_id")


def _make_result_set(benchmark_name: str, settings: dict[str, Any], run_id: str | None) -> ResultSet:
    try:
        return ResultSet(BENCHMARKS[benchmark_name].restore_config(settings), settings, run_id=run_id)
    except KeyError, TypeError, AttributeError:
        raise UsageError(
            f"a result of {settings.get('method')} on {benchmark_name} is from a newer pse, or from a benchmark that "
            f"is not registered. The registry has {', '.join(BENCHMARKS)}"
        ) from None


def _add_run(results: ResultSet, run: StoredRun) -> None:
    first = results.runs.setdefault(run.seed, run)
    if first is not run and first.scores == run.scores:  # The same run, which may have a curve or a model only here.
        first.model_path = first.model_path or run.model_path
        results.runs[run.seed] = first.add_fields(run.load_record())


def _assign_variants(result_sets: Sequence[ResultSet]) -> None:
    """Name what sets each result set apart. A device or a run id is named only if nothing else does that."""
    devices = {(compute_digest(item.settings | {"device": None}), item.settings.get("device")) for item in result_sets}
    device_counts = Counter(digest for digest, _ in devices)
    run_counts = Counter(compute_digest(results.settings) for results in result_sets)
    for results in result_sets:
        config = results.config
        settings = results.settings
        parts = config.format_flags(get_changes(results))
        parts += [format_param(name, value) for name, value in settings.get("params", {}).items()]
        if device_counts[compute_digest(settings | {"device": None})] > 1 and settings["device"] != "cpu":
            parts.append(f"--device {settings['device']}")
        if settings["recipe_version"] != config.benchmark.version:
            parts.append(f"(benchmark version {settings['recipe_version']})")
        elif config.settings["recipe"].keys() - settings["recipe"].keys():
            parts.append("(another release's hyperparameters)")
        if digest := settings.get("source_digest"):
            parts.append(f"(source {digest[:7]})")
        if files := settings.get("files"):
            parts.append(f"({Path(files[0][0]).name if len(files) == 1 else 'files'} {compute_digest(files)[:7]})")
        if tasks := settings.get("train_tasks"):
            parts.append(f"({len(tasks)} training cells, {compute_digest(tasks)[:7]})")
        if results.run_id and run_counts[compute_digest(settings)] > 1:
            parts.append(f"(run {results.run_id})")
        results.variant = " ".join(parts)


def _assign_baselines(result_sets: Sequence[ResultSet]) -> None:
    def get_key(config: Any, results: ResultSet) -> tuple[str, str, int]:
        return config.benchmark.name, compute_digest(config.settings), results.settings["recipe_version"]

    result_sets_by_key = {get_key(results.config, results): results for results in result_sets}
    for results in result_sets:
        if baseline := results.config.baseline:
            results.baseline = result_sets_by_key.get(get_key(baseline, results))
