"""`--param NAME=VALUE`: the keyword arguments of a custom method."""

import ast
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from itertools import product
from typing import Any

from benchmarks.harness.custom import CustomMethod
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import check_commas

RESERVED_NAMES = ("device", "run_context")
CONSTANTS = {"true": True, "false": False, "none": None, "null": None}


def parse_assignments(occurrences: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """Return the values given for each name, as text.

    Args:
        occurrences: The tokens after each `--param`. A token with no `NAME=` is another value of the previous name.

    Raises:
        UsageError: If a value has no name.
    """
    assignments: dict[str, list[str]] = {}
    for tokens in occurrences:
        name = None
        for token in tokens or [""]:
            if match := re.fullmatch(r"\s*([^\W\d][\w-]*)\s*=(.*)", token, re.DOTALL):
                name = match[1].replace("-", "_")
                token = match[2]
            if name is None:
                raise UsageError(f"--param takes NAME=VALUE, not {token!r}")
            check_commas(token, f"--param {name}")
            assignments.setdefault(name, []).extend(_split_values(token))
    return assignments


def check_assignments(assignments: Mapping[str, list[str]], custom_methods: Sequence[CustomMethod]) -> None:
    """Raise `UsageError` if a name is not a parameter of any of `custom_methods`."""
    for name in assignments:
        if name in RESERVED_NAMES:
            raise UsageError(f"--param {name}: the harness sets that parameter. For the device, use --device")
        if not custom_methods:
            raise UsageError(f"--param {name} needs a custom method, such as --method FILE.py")
        if not any(_find_parameter(custom, name) for custom in custom_methods):
            names = dict.fromkeys(item.name for custom in custom_methods for item in _list_settable_parameters(custom))
            raise UsageError(f"--param {name} is not a parameter of the method, which has {', '.join(names) or 'none'}")


def expand_params(assignments: Mapping[str, list[str]], custom: CustomMethod) -> list[dict[str, Any]]:
    """Return every combination of the values that apply to `custom`.

    Raises:
        UsageError: If a required parameter has no value, or a value has the wrong type.
    """
    for item in _list_settable_parameters(custom):
        if item.default is Parameter.empty and item.name not in assignments:
            raise UsageError(f"{custom.method.name} needs --param {item.name}=VALUE")
    values = {
        name: [_parse_value(text, name, parameter) for text in texts]
        for name, texts in sorted(assignments.items())
        if (parameter := _find_parameter(custom, name))
    }
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def format_param(name: str, value: Any) -> str:
    """Return the `NAME=VALUE` token for a value."""
    return f"{name}={value if isinstance(value, str) else json.dumps(value)}"


def _split_values(text: str) -> list[str]:
    """Split `text` at the commas that are outside quotes and brackets."""
    values = [""]
    depth = 0
    for part in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (part in "([{") - (part in ")]}")
        if part == "," and depth == 0:
            values.append("")
        else:
            values[-1] += part
    return [value.strip() for value in values if value.strip()] or [""]


def _list_settable_parameters(custom: CustomMethod) -> list[Parameter]:
    kinds = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return [item for item in custom.parameters if item.kind in kinds and item.name not in RESERVED_NAMES]


def _find_parameter(custom: CustomMethod, name: str) -> Parameter | None:
    named = [item for item in _list_settable_parameters(custom) if item.name == name]
    variadic = [item for item in custom.parameters if item.kind is Parameter.VAR_KEYWORD]
    return next(iter(named + variadic), None)


def _parse_value(text: str, name: str, parameter: Parameter) -> Any:
    """Return `text` as the type of the parameter's annotation or default, or else as the literal that it spells."""
    is_annotated = parameter.annotation is not Parameter.empty
    type_name = parameter.annotation if is_annotated else type(parameter.default).__name__
    value = _parse_literal(text)
    if value is None and (type_name.endswith(" | None") or parameter.default is None):
        return None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    match type_name.removesuffix(" | None"):
        case "str":
            return value if isinstance(value, str) else text
        case "bool" if value in (True, False):
            return bool(value)
        case "float" if is_number:
            return float(value)
        case "int" if is_number and float(value).is_integer():
            return int(value)
        case "int" if is_number and not is_annotated:  # A default such as 0 does not rule out 0.5.
            return value
        case "bool" | "float" | "int" if is_annotated or value is not None:
            raise UsageError(f"--param {name} must be of type {type_name}, not {text!r}")
    return value


def _parse_literal(text: str) -> Any:
    if text.lower() in CONSTANTS:
        return CONSTANTS[text.lower()]
    if text.lower() in ("inf", "-inf"):
        return -math.inf if text.startswith("-") else math.inf
    with suppress(ValueError, SyntaxError, TypeError):
        value = ast.literal_eval(text)
        json.dumps(value, sort_keys=True)  # A record must be able to store it.
        return value
    return text
