"""Command-line options, and the parsers of their values."""

import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import UsageError
from pse_envs.validation import parse_choice

PATH_PATTERN = r"(?i)/|\.(py|txt|csv|json)\b"

type Parser = Callable[[str, str], Any]
"""Maps a token and the flag to a value. It raises ValueError with a message that names the flag."""


@dataclass(frozen=True)
class Option:
    """A command-line option.

    Attributes:
        help: The text in `--help`.
        parse: The parser of one value, or None for a flag that takes no value.
        metavar: The placeholder for a value in `--help`.
        is_swept: The option takes several values, and each one gives a config.
        is_sequence: The option takes several values, which form one tuple.
        length: The required length of that tuple, if it is fixed.
        flag: The flag, if it differs from the name of the field.
        preset_values: All valid values of an option that is part of `Config.preset_key`.
    """

    help: str
    parse: Parser | None = None
    metavar: str = "STR"
    is_swept: bool = False
    is_sequence: bool = False
    length: int | None = None
    flag: str | None = None
    preset_values: Sequence[Any] = ()

    def get_flag(self, name: str) -> str:
        """Return the flag of this option on a field called `name`."""
        return self.flag or "--" + name.replace("_", "-")

    def as_field(self, default: Any) -> Any:
        """Return a dataclass field that declares this option."""
        return field(default=default, metadata={"option": self})


@dataclass(frozen=True)
class Bounds:
    """The valid values of a number, as a description and as a predicate."""

    description: str
    contains: Callable[[float], bool]

    def parse_number(self, number_type: type, token: str, flag: str) -> Any:
        """Return `token` as a `number_type` within the bounds.

        Raises:
            ValueError: If it is not one.
        """
        try:
            value = float(token)
        except ValueError:
            raise ValueError(f"{flag} must be a number, not {token!r}") from None
        if not self.contains(value):
            raise ValueError(f"{flag} must be {self.description}, not {token}")
        if number_type is int and not value.is_integer():
            raise ValueError(f"{flag} must be an integer, not {token}")
        return number_type(value)

    def make_parser(self, number_type: type) -> Parser:
        """Return a parser of `int` or `float` values within the bounds."""
        return partial(self.parse_number, number_type)


def make_bounds(low: float, high: float) -> Bounds:
    """Return the bounds of the closed interval from `low` to `high`."""
    return Bounds(f"from {low} to {high}", lambda value: low <= value <= high)


POSITIVE = Bounds("above 0", lambda value: 0 < value < math.inf)
NON_NEGATIVE = Bounds("0 or more", lambda value: 0 <= value < math.inf)
BELOW_ONE = Bounds("at least 0 and below 1", lambda value: 0 <= value < 1)
FRACTION = make_bounds(0, 1)


def make_choice_option(choices: Collection[str], help: str, **attributes: Any) -> Option:
    """Return an option that takes one of `choices`, in any letter case. `attributes` are those of `Option`."""
    return Option(help, partial(parse_choice, choices), format_choices(choices), **attributes)


def format_choices(choices: Collection[str]) -> str:
    """Return the metavar that lists `choices`."""
    return "{" + ",".join(choices) + "}"


def split_tokens(values: Sequence[str], flag: str) -> list[str]:
    """Split `values` at spaces and commas, except for paths, with or without `:function` after them.

    Raises:
        UsageError: If a value looks like a number with a decimal comma or a thousands separator.
    """
    tokens = []
    for value in map(str.strip, values):
        check_commas(value, flag)
        parts = re.sub(r":\s+", ":", value).replace(",", " ").split()
        is_missing_path = len(parts) > 1 and re.search(PATH_PATTERN, parts[-1]) and not _is_file(parts[-1])
        tokens += [value] if is_missing_path or _is_file(value) else parts
    return tokens or [""]


def check_commas(value: str, flag: str) -> None:
    """Raise `UsageError` if `value` looks like a number with a decimal comma or a thousands separator."""
    if re.fullmatch(r"0,\d+|\d{1,3}(,\d{3})*,0\d\d(,\d{3})*", value.strip()):
        raise UsageError(
            f"{flag} {value} is ambiguous: use a decimal point, no thousands separator, and a space between two values"
        )


def expand_path(token: str | Path) -> Path:
    """Return `token` with any home directory expanded. Unlike `Path.expanduser`, it accepts "~unknown-user"."""
    return Path(os.path.expanduser(token))  # noqa: PTH111


def _is_file(token: str) -> bool:
    return any(expand_path(name).is_file() for name in (token, token.rpartition(":")[0]))
