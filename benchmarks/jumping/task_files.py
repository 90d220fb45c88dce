"""Reads a custom file of training tasks for the jumping benchmarks."""

from pathlib import Path

from benchmarks.jumping.task_literals import parse_literals
from benchmarks.jumping.task_records import LineError, parse_record
from benchmarks.jumping.task_tables import parse_table
from pse_envs.jumping.grids import parse_cells

MAX_FILE_BYTES = 10**6


def read_task_file(path: Path) -> tuple[tuple[int, int], ...]:
    """Read the training tasks that a file lists.

    Args:
        path: A UTF-8 file with a table (CSV, TSV or aligned text), JSON, JSON Lines or Python literals.

    Returns:
        The unique (position, height) pairs, sorted.

    Raises:
        ValueError: If the file is unreadable, invalid or ambiguous. The message names the file and the line.
    """
    text = _read_text(path)
    try:
        records = parse_literals(text) or parse_table(text)
        tasks = {parse_record(record) for record in records}
    except LineError as error:
        line = text.split("\n")[error.line_number - 1].strip()
        raise ValueError(f"{path}, line {error.line_number} ({line[:60]!r}): {error}") from None
    if len(tasks) < 2:
        raise ValueError(f"{path} must list at least 2 tasks, each a position and a height on a line, such as 20, 10")
    try:
        return parse_cells(sorted(tasks))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes for a task file")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8 CSV") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
