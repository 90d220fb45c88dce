"""The result store: a directory for each config, with one record for each seed."""

import json
import re
import tempfile
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from benchmarks.harness.config import Config
from benchmarks.harness.errors import CorruptFileError, UsageError
from benchmarks.harness.migrations import list_released_settings
from benchmarks.harness.records import FORMAT, Record, compute_digest, read_record, verify_archive, write_record
from pse_agents.atomic_files import write_atomically


def format_directory_prefix(config: Config[Any]) -> str:
    """Return the readable part of the name of a config's directory."""
    parts = [name if value is True else str(value) for name, value in config.labels.items() if value is not False]
    return "-".join(re.sub(r"[^\w.-]", "_", part)[:40] for part in parts)


@dataclass(frozen=True)
class ResultDirectory:
    """The stored runs of one config.

    Attributes:
        run_id: Tells apart the commands that ran a custom method with the same settings.
    """

    config: Config[Any]
    path: Path
    run_id: str | None = None

    @classmethod
    def list_candidates(cls, config: Config[Any], output_directory: Path) -> list[Self]:
        """Return today's directory for `config`, followed by those that release 0.2.0 may have used for it."""
        name = config.benchmark.name
        prefix = format_directory_prefix(config)
        released_settings = list_released_settings(name, config.settings, config.hyperparameters.to_dict())
        return [
            cls(config, output_directory / name / f"{prefix}-{compute_digest(settings)[:10]}")
            for settings in (config.settings, *released_settings)
        ]

    @classmethod
    def locate(cls, config: Config[Any], output_directory: Path) -> Self:
        """Return the first of `list_candidates` that has records, or else today's."""
        candidates = cls.list_candidates(config, output_directory)
        return next((directory for directory in candidates if directory.has_records), candidates[0])

    @property
    def has_records(self) -> bool:
        return any(self.path.glob("seed-*.json"))

    def start_run(self) -> Self:
        """Return a new directory for the same config, so that no stored seed is reused or replaced."""
        return self._add_run_id(f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}")

    def find_latest_run(self) -> Self:
        """Return the newest directory from `start_run` that has records, or this one if there is none."""
        paths = self.path.parent.glob(f"{self.path.name}-{'[0-9]' * 8}T*-????/")
        runs = (self._add_run_id(path.name.removeprefix(f"{self.path.name}-")) for path in sorted(paths, reverse=True))
        return next((run for run in runs if run.has_records), self)

    def _add_run_id(self, run_id: str) -> Self:
        return type(self)(self.config, self.path.with_name(f"{self.path.name}-{run_id}"), run_id)

    def get_file(self, seed: int, suffix: str = ".json") -> Path:
        """Return the path of a seed's record, or of its file with `suffix`."""
        return self.path / f"seed-{seed:04d}{suffix}"

    def create(self) -> None:
        """Create the directory.

        Raises:
            UsageError: If files cannot be written in it.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            output_directory = self.path.parent.parent
            message = f"cannot save results in {output_directory} ({error.strerror}): choose another --out"
            raise UsageError(message) from None

    def load_record(self, seed: int) -> Record | None:
        """Return the record of `seed`, or None if there is none.

        Raises:
            CorruptFileError: If the file is corrupt, or belongs to another run.
        """
        path = self.get_file(seed)
        if not path.exists():
            return None
        record = read_record(path)
        if record["seed"] != seed or compute_digest(record["settings"]) != compute_digest(self.config.settings):
            raise CorruptFileError(f"{path} is corrupt (it holds another run's result)")
        return record

    def get_model_path(self, seed: int) -> Path:
        """Return the path of a seed's model."""
        assert self.config.method.model_suffix
        return self.get_file(seed, self.config.method.model_suffix)

    def read_model(self, seed: int) -> bytes:
        """Return the content of a seed's model file.

        Raises:
            CorruptFileError: If the file is corrupt.
            OSError: If it cannot be read.
        """
        verify_archive(self.get_model_path(seed))
        return self.get_model_path(seed).read_bytes()

    def save(self, seed: int, fields: dict[str, Any], model: bytes | None = None) -> Record:
        """Store a seed's `fields` and `model`, and return the record that `load_record` will return."""
        self.path.mkdir(parents=True, exist_ok=True)
        if model is not None:
            write_atomically(self.get_model_path(seed), model)
        header = {"format": FORMAT, "study": self.config.benchmark.name, "settings": self.config.settings, "seed": seed}
        if self.run_id:
            header["run_id"] = self.run_id
        record: Record = json.loads(json.dumps(header | fields | header))
        write_record(self.get_file(seed), record)
        return record
