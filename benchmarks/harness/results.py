"""The results of one config, in the form that tables and plots read."""

import pickle
import sys
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.harness.config import Config
from benchmarks.harness.errors import CorruptFileError
from benchmarks.harness.records import Record
from benchmarks.harness.store import ResultDirectory


class StoredRun:
    """One seed's record. All but its summary is kept compressed, since a parsed record takes about 90 kB.

    Args:
        record: The record.
        model_path: The PyTorch model that was saved beside it.
    """

    __slots__ = ("_content", "field_names", "model_path", "precision", "scores", "seconds", "seed")

    def __init__(self, record: Record, model_path: Path | None = None) -> None:
        self.seed: int = record["seed"]
        self.scores: dict[str, Any] = {sys.intern(name): value for name, value in record["scores"].items()}
        self.seconds: float = record["seconds"]
        self.precision: str | None = record.get("precision")
        self.field_names = tuple(map(sys.intern, record))
        self.model_path = model_path
        self._content = zlib.compress(pickle.dumps(record), 1)

    def load_record(self) -> Record:
        """Return the complete record."""
        record: Record = pickle.loads(zlib.decompress(self._content))
        return record

    def add_fields(self, fields: Record) -> StoredRun:
        """Return this run with those of `fields` that its record lacks."""
        record = self.load_record()
        return StoredRun(record | fields | record, self.model_path)


@dataclass(eq=False)
class ResultSet:
    """The finished and the failed seeds of one config.

    Attributes:
        settings: The settings as they are stored.
        runs: The finished runs, by seed.
        failures: The reason for each failure, by seed.
        directory: Where a benchmark command stores the runs. A report has none.
        run_id: Tells apart the commands that ran a custom method with the same settings.
        variant: What sets these results apart from those that the config's labels alone would give today.
        baseline: The results of the config's baseline.
    """

    config: Any
    settings: dict[str, Any]
    runs: dict[int, StoredRun] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    directory: ResultDirectory | None = None
    run_id: str | None = None
    variant: str = ""
    baseline: ResultSet | None = None

    @property
    def seeds(self) -> list[int]:
        return sorted(self.runs)

    def get_scores(self, name: str) -> dict[int, float]:
        """Return a score by seed, in seed order. Null scores are left out, as `Metric.null_is_infinite` describes."""
        runs = [self.runs[seed] for seed in self.seeds]
        if self.config.benchmark.metric.null_is_infinite:
            runs = [run for run in runs if None not in run.scores.values()]
        return {run.seed: run.scores[name] for run in runs if run.scores[name] is not None}

    def iterate_field(self, name: str) -> Iterator[Any]:
        """Yield the field `name` of each record that has it, in seed order."""
        for seed in self.seeds:
            if name in self.runs[seed].field_names:
                yield self.runs[seed].load_record()[name]

    def has_field(self, name: str) -> bool:
        """Return whether any record has the field `name`."""
        return any(name in run.field_names for run in self.runs.values())

    def format_label(self, *parts: str) -> str:
        """Return `parts` followed by the variant."""
        return " ".join(filter(None, (*parts, self.variant)))


def load_results(directory: ResultDirectory, seeds: range) -> ResultSet:
    """Return the stored runs of `seeds`. A corrupt record is named on standard error, and counts as missing."""
    results = ResultSet(directory.config, directory.config.settings, directory=directory)
    for seed in seeds:
        try:
            if record := directory.load_record(seed):
                results.runs[seed] = StoredRun(record)
        except CorruptFileError as error:
            print(f"{error}: that seed must run again", file=sys.stderr)
    return results


def group_results[KeyT: Hashable](
    result_sets: Iterable[ResultSet], get_key: Callable[[Any], KeyT]
) -> dict[KeyT, list[ResultSet]]:
    """Group `result_sets` by `get_key` of their configs, in order of first appearance."""
    groups: dict[KeyT, list[ResultSet]] = {}
    for results in result_sets:
        config: Config[Any] = results.config
        groups.setdefault(get_key(config), []).append(results)
    return groups
