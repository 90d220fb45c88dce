"""Parses task files that have one task on each line, with or without a header."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.jumping.task_records import (
    COORDINATES,
    HELD_OUT_FIX,
    NUMBER,
    TASK_FORMAT,
    LineError,
    Record,
    get_role,
    has_coordinates,
    make_positional_record,
)

_DELIMITERS = "\t;,|"
_QUOTED_CELL = r'(?<![^\s,;|])"(?:[^"]|"")*"'
_COMMENT_START = r"#(?!N/A|(?:REF|DIV/0|VALUE|NUM|NULL)!|NAME\?)"  # A spreadsheet's error value is not a comment.
_ROW = re.compile(rf"(?P<content>(?:{_QUOTED_CELL}|(?!{_COMMENT_START}).)*)#?(?P<comment>.*)\n?")
_TOKEN = re.compile(r"""(?i:obstacle |floor )(?=[a-zA-Z])\w+|[^\s,;:=|"'\[\](){}]+""")
_RULE = re.compile(r"[\s,;|:+=\"-]*")  # An empty row, or the line under a Markdown header.


class _Row(NamedTuple):
    line_number: int
    content: str
    comment: str


class _Header(NamedTuple):
    names: list[str]
    delimiter: str | None


def parse_table(text: str) -> list[Record]:
    """Return the records of a delimited or aligned table.

    Raises:
        LineError: If a line is not a task, a header, a comment or a title above the tasks.
    """
    rows = _split_rows(text)
    header = _find_commented_header(rows)
    rows = [row for row in rows if not _RULE.fullmatch(row.content)]
    headers = [_parse_header(row.content) for row in rows]
    if not header and not any(headers):
        return _parse_unnamed_rows(rows)
    records = []
    for row, new_header in zip(rows, headers, strict=True):
        if new_header:
            header = new_header
        elif header:
            records.append(_parse_named_row(row, header))
        elif sum(bool(NUMBER.fullmatch(token)) for token in _TOKEN.findall(row.content)[:2]) == 2:
            raise LineError(row.line_number, "a task is above the header: move the header to the first line")
        else:
            _check_title(row.line_number, row.content)
    return records


def _split_rows(text: str) -> list[_Row]:
    rows = []
    line_number = 1
    for match in _ROW.finditer(text):
        rows.append(_Row(line_number, match["content"], match["comment"]))
        line_number += match[0].count("\n")
    return rows


def _split_cells(content: str, delimiter: str | None) -> list[str]:
    if delimiter is None or delimiter not in content:
        return _TOKEN.findall(content)
    try:
        cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return _TOKEN.findall(content)
    return [cell.strip().strip("'") for cell in cells]


def _parse_header(content: str) -> _Header | None:
    for delimiter in [*(delimiter for delimiter in _DELIMITERS if delimiter in content), None]:
        names = _split_cells(content, delimiter)
        if [name for name in names if name] == ["0", "1"]:  # The default column names of pandas.
            return _Header([COORDINATES[int(name)] if name else "" for name in names], delimiter)
        # "position=20 height=10" is a task, and "position and height" is a title.
        is_sentence = delimiter is None and not {"and", "then", "of"}.isdisjoint(names)
        if has_coordinates(names) and not is_sentence and not any(map(NUMBER.fullmatch, names)):
            return _Header(names, delimiter)
    return None


def _find_commented_header(rows: list[_Row]) -> _Header | None:
    """Return the header in a comment above the first row, as `numpy.savetxt` writes it, if it matches that row."""
    header = None
    for row in rows:
        if row.content.strip():
            return header if header and len(header.names) == len(_split_cells(row.content, header.delimiter)) else None
        header = _parse_header(row.comment) or header
    return None


def _parse_named_row(row: _Row, header: _Header) -> Record:
    names = header.names
    cells = _split_cells(row.content, header.delimiter)
    if len(cells) == 1:
        _check_title(row.line_number, cells[0])
    if header.delimiter and header.delimiter in row.content:
        while len(cells) > len(names) and not cells[-1]:
            cells.pop()
        cells += [""] * (len(names) - len(cells))
    if len(cells) == len(names) + 1 and cells[0].isdecimal() and NUMBER.fullmatch(cells[1]):
        names = ["", *names]  # A printed DataFrame has no name for its index.
    if len(cells) != len(names):
        raise LineError(row.line_number, f"expected one value for each column of the header: {', '.join(names)}")
    return Record(row.line_number, list(zip(names, cells, strict=True)))


def _check_title(line_number: int, title: str) -> None:
    if get_role(title) == "held_out":
        raise LineError(line_number, f"this line starts a list of held-out tasks: {HELD_OUT_FIX}")


def _split_groups(rows: list[_Row]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the tokens of each line, or of each bracketed group in a line."""
    for row in rows:
        for group in re.split(r"[\[\](){}]", row.content):
            if tokens := [token for token in _TOKEN.findall(group) if token.lower() not in ("-", "task")]:
                yield row.line_number, tokens


def _parse_unnamed_rows(rows: list[_Row]) -> list[Record]:
    groups: list[tuple[int, list[str]]] = []
    for line_number, tokens in _split_groups(rows):
        if any(map(NUMBER.fullmatch, tokens)):
            groups.append((line_number, tokens))
            continue
        _check_title(line_number, " ".join(tokens))
        if groups:
            raise LineError(line_number, f"{TASK_FORMAT}, or start the line with #")
    first_tokens = [tokens[0] for _, tokens in groups]
    has_index = any(first_tokens == [str(start + index) for index in range(len(groups))] for start in (0, 1))
    records = []
    for line_number, tokens in groups:
        values = tokens[1:] if has_index and len(tokens) > 2 else tokens
        if len(values) % 2 == 0 and has_coordinates(values[::2]):  # As in "height=10, position=20".
            records.append(Record(line_number, list(zip(values[::2], values[1::2], strict=True))))
        else:
            records.append(make_positional_record(line_number, values))
    return records
