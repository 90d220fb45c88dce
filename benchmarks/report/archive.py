"""An archive of records: compressed JSON, with one record on each line."""

import json
import lzma
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import UsageError
from benchmarks.harness.migrations import upgrade_record
from benchmarks.harness.records import FORMAT, Record, compute_digest
from benchmarks.harness.results import ResultSet
from pse_agents.atomic_files import open_atomically

ARCHIVE_NAME = "records.jsonl.xz"

type ResultKey = tuple[str, str, str]


def make_result_key(benchmark_name: str, settings: dict[str, Any], run_id: str | None) -> ResultKey:
    """Return the identity of a result set."""
    return benchmark_name, compute_digest(settings), run_id or ""


def read_archive(path: Path) -> Iterator[Record]:
    """Yield the records in `path`, with their settings in today's form.

    Raises:
        UsageError: If the file is corrupt, is not an archive, or has a newer format.
    """
    try:
        with lzma.open(path, "rt", encoding="utf-8") as lines:
            for record in map(json.loads, lines):
                if record["format"] > FORMAT:
                    raise UsageError(f"{path} has format {record['format']}, from a newer pse: upgrade to open it")
                yield upgrade_record(record)
    except lzma.LZMAError, EOFError, ValueError, LookupError, TypeError:
        raise UsageError(f"{path} is neither a results directory nor an archive from --pack, or is corrupt") from None


def write_archive(path: Path, result_sets: Sequence[ResultSet]) -> None:
    """Write every record of `result_sets` to `path` atomically."""
    with open_atomically(path) as file, lzma.open(file, "wb") as lines:
        for results in result_sets:
            for seed in results.seeds:
                record = results.runs[seed].load_record() | {"settings": results.settings}
                lines.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")


def check_archive_is_covered(path: Path, result_sets: Sequence[ResultSet]) -> None:
    """Raise `UsageError` if the archive in `path` has a run that `result_sets` lack."""
    runs = {make_result_key(item.config.benchmark.name, item.settings, item.run_id): item.runs for item in result_sets}
    lost_count = sum(
        record["seed"] not in runs.get(make_result_key(record["study"], record["settings"], record.get("run_id")), ())
        for record in read_archive(path)
    )
    if lost_count:
        raise UsageError(f"{lost_count} of the runs in {path} would be lost: add it as the last DIR, or delete it")
