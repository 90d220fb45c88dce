"""Atomic file replacement, for every stored artifact."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an exception.

    Readers see the previous file or the complete new one, even if this process is killed or another one writes too.
    """
    temporary_path = path.with_name(f".{path.name[:64]}.{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` with `content`, as `open_atomically` does."""
    with open_atomically(path) as file:
        file.write(content)
