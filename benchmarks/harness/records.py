"""Reading and verifying stored files: JSON records, and the ZIP archives that hold models and checkpoints."""

import hashlib
import json
import zipfile
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import CorruptFileError, UsageError
from benchmarks.harness.migrations import upgrade_record
from pse_agents.atomic_files import write_atomically

FORMAT = 1

type Record = dict[str, Any]


def compute_digest(value: Any) -> str:
    """Return the SHA-256 digest of the JSON form of `value`, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_record(path: Path, record: Record) -> None:
    """Write `record` atomically, with its checksum."""
    write_atomically(path, json.dumps(record | {"checksum": compute_digest(record)}).encode() + b"\n")


def read_record(path: Path) -> Record:
    """Return the verified record in `path`, with its settings in today's form.

    Raises:
        CorruptFileError: If the file is not a record, or does not match its checksum.
        UsageError: If it has a newer format.
    """
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        raise CorruptFileError(f"{path} is corrupt (not valid JSON)") from None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise CorruptFileError(f"{path} is corrupt (not a result)")
    if record["format"] > FORMAT:
        raise UsageError(f"{path} has format {record['format']}, from a newer pse: upgrade, or choose another --out")
    if record.pop("checksum", None) != compute_digest(record):
        raise CorruptFileError(f"{path} is corrupt (its checksum does not match)")
    return upgrade_record(record)


def verify_archive(path: Path) -> None:
    """Check the CRC of every member of a ZIP archive. PyTorch and SB3 both save in that format.

    Raises:
        CorruptFileError: If the file is not an intact ZIP archive.
        OSError: If it cannot be opened.
    """
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                is_intact = bool(archive.namelist()) and archive.testzip() is None
        except Exception:  # A corrupt header can select any decompressor, and each has its own exceptions.
            is_intact = False
    if not is_intact:
        raise CorruptFileError(f"{path} is corrupt, or is not a saved model or checkpoint")
