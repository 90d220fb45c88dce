"""Parses task files in JSON, JSON Lines or Python literal syntax.

All three are valid Python syntax, and `ast` gives the line of each value, which `json` does not. Nothing is executed.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from textwrap import dedent

from benchmarks.jumping.task_records import (
    COORDINATES,
    HELD_OUT_FIX,
    TASK_FORMAT,
    LineError,
    Record,
    check_training_field,
    get_role,
    has_coordinates,
    make_positional_record,
)

type _Fields = list[tuple[str, ast.expr]]

_LITERAL_START = re.compile(r"(?:\s|#.*)*+(?:\w+\s*=\s*)?(?:[\[({]|[\w.]+\()")
_METADATA_KEYS = ("schema", "meta", "metadata")


def parse_literals(text: str) -> list[Record]:
    """Return the records of the lists and objects in `text`, or an empty list if `text` has another syntax.

    Raises:
        LineError: If a value is not a task, or the structure is ambiguous.
    """
    if not _LITERAL_START.match(text):
        return []
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # JSON's "\/" is no Python escape.
            statements = ast.parse(dedent(text).lstrip(" \t")).body
    except SyntaxError, RecursionError, MemoryError:
        return []
    records: list[Record] = []
    variables: _Fields = []
    for statement in statements:
        match statement:
            case ast.Expr(value):
                records += _parse_node(value)
            case ast.Assign([ast.Name(name)], value):
                variables.append((name, value))
            case _:
                return []
    if variables:
        records += _parse_object(variables[0][1].lineno, variables)
    return records


def _unwrap_call(node: ast.expr) -> ast.expr:
    """Return the argument of a conversion such as `np.int64(20)` or `array([...])`, or else `node`."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [argument]) if re.fullmatch(
            r"array|tensor|str_|(u?int|float)\d+", name
        ):
            return argument
    return node


def _get_fields(node: ast.expr) -> _Fields | None:
    """Return the named values of an object, the indexed values of a list, or None for a scalar."""
    match _unwrap_call(node):
        case ast.Dict(keys, values):
            return [(_get_text(key) if key else "**", value) for key, value in zip(keys, values, strict=True)]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [(str(index), item) for index, item in enumerate(items)]
        case ast.Call(ast.Name("Task" | "dict"), arguments, keywords):
            positional_fields = zip((*COORDINATES, "color"), arguments, strict=False)
            return [*positional_fields, *((keyword.arg or "**", keyword.value) for keyword in keywords)]
    return None


def _get_text(node: ast.expr) -> str:
    match _unwrap_call(node):
        case ast.Constant(None) | ast.Name("null" | "NaN"):
            return ""
        case ast.Constant(value):
            return str(value).strip()
    return ast.unparse(node)


def _make_record(line_number: int, fields: _Fields) -> Record:
    return Record(line_number, [(name, _get_text(value)) for name, value in fields])


def _parse_node(node: ast.expr) -> Iterator[Record]:
    fields = _get_fields(node)
    if fields is None:
        raise LineError(node.lineno, TASK_FORMAT)
    if isinstance(_unwrap_call(node), ast.Dict | ast.Call):
        yield from _parse_object(node.lineno, fields)
    elif fields and _get_fields(fields[0][1]) is None:
        yield make_positional_record(node.lineno, [_get_text(item) for _, item in fields])
    elif fields and has_coordinates(_get_items(fields[0][1])):
        yield from _parse_rows(fields[0][1], fields[1:])
    else:
        for _, item in fields:
            yield from _parse_node(item)


def _get_items(node: ast.expr) -> list[str]:
    return [_get_text(item) for _, item in _get_fields(node) or []]


def _parse_object(line_number: int, fields: _Fields) -> Iterator[Record]:
    containers = [(key, value) for key, value in fields if _get_fields(value) and key not in _METADATA_KEYS]
    values_by_key = dict(containers)
    if len(values_by_key) < len(containers):
        raise LineError(line_number, "this object repeats a key: merge the values of that key")
    if has_coordinates(values_by_key):
        yield from _parse_columns(line_number, fields)
    elif not containers or has_coordinates(key for key, _ in fields):
        yield _make_record(line_number, fields)
    else:
        for key, value in fields:
            if _get_fields(value) is None:
                check_training_field(value.lineno, key, _get_text(value))
        if values_by_key.keys() >= {"columns", "data"}:
            yield from _parse_rows(values_by_key["columns"], _get_fields(values_by_key["data"]) or [])
        else:
            yield from _parse_nested_tasks(containers)


def _parse_nested_tasks(containers: _Fields) -> Iterator[Record]:
    """Parse an object that has one list of tasks, or one task for each key."""
    for key, value in containers:
        if get_role(key) == "held_out":
            raise LineError(value.lineno, f"the key {key!r} has held-out tasks: {HELD_OUT_FIX}")
    for key, value in containers:
        records = list(_parse_node(value))
        if len(containers) > 1 and len(records) > 1:
            keys = ", ".join(repr(key) for key, _ in containers)
            raise LineError(value.lineno, f"{key!r} is one of several lists ({keys}): keep only the training tasks")
        yield from records


def _parse_rows(header: ast.expr, rows: _Fields) -> Iterator[Record]:
    names = _get_items(header)
    for _, row in rows:
        values = _get_items(row)
        if len(values) != len(names):
            raise LineError(row.lineno, f"expected one value for each column: {', '.join(names)}")
        yield Record(row.lineno, list(zip(names, values, strict=True)))


def _parse_columns(line_number: int, fields: _Fields) -> Iterator[Record]:
    """Parse an object that has a list, or an object keyed by row, for each column. A scalar applies to all rows."""
    columns = [(key, value, dict(_get_fields(value) or [])) for key, value in fields if key not in _METADATA_KEYS]
    row_keys = next(cells.keys() for key, _, cells in columns if get_role(key) == "position" and cells)
    for key, value, cells in columns:
        if get_role(key) in COORDINATES and key.lower().endswith("s"):
            raise LineError(
                value.lineno,
                f"{key!r} can be a column or an axis of a grid: name the columns position and height, or list pairs",
            )
        if cells and cells.keys() != row_keys:
            raise LineError(value.lineno, f"the column {key!r} must have one value for each position")
    for row_key in row_keys:
        row = [(key, cells.get(row_key, value)) for key, value, cells in columns]
        for key, cell in row:
            check_training_field(cell.lineno, key, _get_text(cell))
        yield _make_record(next((cell.lineno for key, cell in row if get_role(key) == "position"), line_number), row)
