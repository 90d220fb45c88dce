"""Training that outlives a command: checkpoint directories, and models that other evaluation settings can reuse."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from benchmarks.harness.config import Config
from benchmarks.harness.errors import CorruptFileError
from benchmarks.harness.records import compute_digest, read_record
from benchmarks.harness.store import ResultDirectory, format_directory_prefix

SUFFIX = ".unfinished"
TRAINING_FIELDS = ("curve", "filter", "precision", "training_seconds")


@dataclass(frozen=True)
class TrainedModel:
    """A stored model, and the fields of its record that describe its training."""

    content: bytes
    fields: dict[str, Any]


@dataclass(frozen=True)
class Workspace:
    """The stored training state of one seed. Configs that differ only in their evaluation settings share it."""

    config: Config[Any]
    output_directory: Path
    seed: int

    @property
    def key(self) -> str:
        """Identifies the training settings and the seed."""
        return f"{self._compute_training_digest(self.config.settings)[:16]}-{self.seed}"

    @property
    def path(self) -> Path:
        """The directory for checkpoints. A new one goes beside the results of the default evaluation settings."""
        defaults = self.config.default_hyperparameters.to_dict()
        default_values = {name: defaults[name] for name in self.config.hyperparameters.list_names("evaluation")}
        default_config = replace(self.config, split="test", overrides={**self.config.overrides, **default_values})
        paths = [
            directory.get_file(self.seed, SUFFIX)
            for config in (default_config, self.config)
            for directory in ResultDirectory.list_candidates(config, self.output_directory)
        ]
        return next(filter(Path.exists, paths), paths[0])

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the workspace for the duration of the block. Wait while another process holds it."""
        lock = self._make_lock()
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another process that is training {self.path}", file=sys.stderr)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def remove(self) -> None:
        """Delete the checkpoints, unless another process is using them."""
        path = self.path
        if path.exists():
            with suppress(Timeout), self._make_lock().acquire(blocking=False):
                shutil.rmtree(path, ignore_errors=True)

    def find_trained_model(self) -> TrainedModel | None:
        """Return an intact stored model with the same training settings and seed, if there is one."""
        expected_digest = self._compute_training_digest(self.config.settings)
        parent = self.output_directory / self.config.benchmark.name
        for path in sorted(parent.glob(f"{format_directory_prefix(self.config)}-*/")):
            directory = ResultDirectory(self.config, path)
            with suppress(CorruptFileError, OSError):
                record = read_record(directory.get_file(self.seed))
                if record["seed"] == self.seed and self._compute_training_digest(record["settings"]) == expected_digest:
                    fields = {name: record[name] for name in TRAINING_FIELDS if name in record}
                    return TrainedModel(directory.read_model(self.seed), fields)
        return None

    def _compute_training_digest(self, settings: dict[str, Any]) -> str:
        evaluation_names = self.config.hyperparameters.list_names("evaluation")
        values = {name: value for name, value in settings["recipe"].items() if name not in evaluation_names}
        return compute_digest(settings | {"split": None, "recipe": values})

    def _make_lock(self) -> FileLock:
        return FileLock(self.output_directory / ".locks" / self.key)
