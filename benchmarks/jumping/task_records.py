"""The records of a task file: the meaning of field names, and the validation of field values."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pse_envs.jumping.grids import parse_cells

COORDINATES = ("position", "height")
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?")
TASK_FORMAT = "list only training tasks, each as a position and a height, such as 20, 10"
HELD_OUT_FIX = "list only the training tasks; all other tasks form the test split"

_SPLIT_PATTERN = "(is|in|for)?({})(tasks?|set|split|grid|cells|data)?"
# Each pattern matches a whole name, in lower case and without punctuation or a unit in brackets.
_ROLE_PATTERNS = {
    "position": "(task)?(obstacle)?x?(positions?|pos)x?|obstaclex?",
    "height": "(task)?(floor)?heights?|floory?",
    "color": "(task|obstacle)?colou?rs?",
    "split": "(data)?split(name)?|subset|partition",
    "train": _SPLIT_PATTERN.format("train|training|seen"),
    "held_out": _SPLIT_PATTERN.format("test|testing|val|valid|validation|dev|eval|evaluation|heldout|holdout|unseen"),
    "enabled": "(is)?(use|used|included?|enabled?|active|selected|keep)",
    "disabled": "(is)?(skip|excluded?|disabled?|ignored?)",
    "index": r"|unnamed\d+|index|idx|id|row|no|task(id|index)?",
}
_TRUE_VALUES = ("1", "1.0", "true", "yes", "y", "x")
_FALSE_VALUES = ("0", "0.0", "false", "no", "n", "")


class Record(NamedTuple):
    """One task as (name, value) fields, and its line in the file, counted from 1."""

    line_number: int
    fields: Sequence[tuple[str, str]]


class LineError(ValueError):
    """An error in the line `line_number` of a task file."""

    def __init__(self, line_number: int, message: str) -> None:
        super().__init__(message)
        self.line_number = line_number


def get_role(name: str) -> str | None:
    """Return the meaning of a column name, key or label, such as "position" or "held_out", or None if it has none."""
    normalized_name = re.sub(r"(?<=\w)\s*[(\[].*[)\]]|[\W_]", "", name.lower())
    return next((role for role, pattern in _ROLE_PATTERNS.items() if re.fullmatch(pattern, normalized_name)), None)


def has_coordinates(names: Iterable[str]) -> bool:
    """Return True if `names` has a name for the position and a name for the height."""
    return set(map(get_role, names)).issuperset(COORDINATES)


def make_positional_record(line_number: int, values: Sequence[str]) -> Record:
    """Return the record of unnamed `values`: a position, a height and an optional color.

    Raises:
        LineError: If `values` has another form.
    """
    if len(values) < 2 or not all(map(NUMBER.fullmatch, values[:2])):
        raise LineError(line_number, TASK_FORMAT)
    if len(values) > 3 or any(map(NUMBER.fullmatch, values[2:])):
        raise LineError(line_number, f"{TASK_FORMAT}, or add a header that names the columns position and height")
    third_name = "split" if get_role(values[-1]) in ("train", "held_out") else "color"
    return Record(line_number, list(zip((*COORDINATES, third_name), values, strict=False)))


def check_training_field(line_number: int, name: str, value: str) -> None:
    """Check that the field `name` with `value` is consistent with a white training task.

    Raises:
        LineError: If the field gives another color, or can mean that the task is not for training.
    """
    role = get_role(name)
    if role == "color" and value.lower() not in ("white", ""):
        raise LineError(line_number, f"the color is {value!r}, but these tasks are white: remove the color")
    if (
        get_role(value) == "held_out"
        or (role == "split" and get_role(value) != "train")
        or (role in ("train", "enabled") and value.lower() not in _TRUE_VALUES)
        or (role in ("held_out", "disabled") and value.lower() not in _FALSE_VALUES)
    ):
        raise LineError(line_number, f"{name!r} is {value!r}, which does not mark a training task: {HELD_OUT_FIX}")


def parse_record(record: Record) -> tuple[int, int]:
    """Return the (position, height) of `record`.

    Raises:
        LineError: If a coordinate is missing, repeated or invalid, or `record` is not a white training task.
    """
    for name, value in record.fields:
        check_training_field(record.line_number, name, value)
    task = [_parse_coordinate(record, coordinate) for coordinate in COORDINATES]
    try:
        return parse_cells([task])[0]
    except ValueError as error:
        raise LineError(record.line_number, str(error)) from None


def _parse_coordinate(record: Record, coordinate: str) -> float:
    values = [value for name, value in record.fields if get_role(name) == coordinate]
    if len(values) != 1:
        names = ", ".join(repr(name) for name, _ in record.fields)
        raise LineError(record.line_number, f"exactly one of the fields {names} must be named {coordinate!r}")
    if not NUMBER.fullmatch(values[0]):
        raise LineError(record.line_number, f"the {coordinate} must be an integer, not {values[0]!r}")
    number = float(values[0].replace(",", "."))
    return int(number) if number.is_integer() else number
