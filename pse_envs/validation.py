"""Validation of the arguments that all environment families share."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray


def parse_choice(choices: Collection[str], value: object, name: str) -> str:
    """Return the item of `choices` that matches `value`, ignoring case and surrounding spaces.

    Raises:
        ValueError: If no item matches. The message refers to the argument as `name`.
    """
    for choice in choices:
        if choice.lower() == str(value).strip().lower():
            return choice
    raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


def parse_integer(value: Any, valid_values: range, name: str) -> int:
    """Return `value`, which may be an integral float or a 0-dimensional array, as an int.

    Raises:
        ValueError: If `value` is not in `valid_values`. The message refers to the argument as `name`.
    """
    if isinstance(value, np.ndarray):
        value = value[()]
    if not isinstance(value, int | float | np.number) or value not in valid_values:
        raise ValueError(f"{name} must be an integer from {valid_values[0]} to {valid_values[-1]}, not {value!r}")
    return int(value)


def check_integer(value: object, low: int, high: int, name: str) -> None:
    """Raise `ValueError` unless the argument `name` has an integer `value` from `low` to `high`, inclusive."""
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {value!r}")


def check_count(value: object, name: str) -> None:
    """Raise `ValueError` unless the argument `name` has a positive integer `value`."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be an integer of at least 1, not {value!r}")


def check_seed(value: object, name: str) -> None:
    """Raise `ValueError` unless the argument `name` has an unsigned 32-bit integer `value`."""
    check_integer(value, 0, 2**32 - 1, name)


def check_flag(value: object, name: str) -> None:
    """Raise `ValueError` unless the argument `name` has a boolean `value`."""
    if value not in (False, True):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def validate_action(action: Any, shape: tuple[int, ...] | None) -> NDArray[Any]:
    """Return the continuous `action` as an array.

    Raises:
        ValueError: If `action` is not numeric, not finite, or not of `shape`.
    """
    array = np.asarray(action)
    if array.shape != shape or array.dtype.kind not in "iuf":
        raise ValueError(f"the action must be numbers of shape {shape}, not {array.dtype} of shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("the action contains NaN or infinity")
    return array
