"""Hyperparameters as frozen data. Each one is also a validated command-line option."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, Self

from benchmarks.harness.options import Bounds, Option, make_choice_option

type Stage = Literal["training", "evaluation"] | None


def define_hyperparameter(
    default: Any,
    valid_values: Bounds | list[str],
    help: str,
    *,
    length: int | None = None,
    flag: str | None = None,
    affects: Stage = "training",
) -> Any:
    """Declare a hyperparameter in a group.

    Args:
        default: An int, a float, a string, or a tuple of ints.
        valid_values: The bounds of a number, or the choices of a string.
        help: The text in `--help`.
        length: The required length of a tuple, if it is fixed.
        flag: The flag, if it differs from the name of the field.
        affects: The first stage whose result depends on the value. With None, it is not part of a run's identity.

    Returns:
        A dataclass field.
    """
    if not isinstance(valid_values, Bounds):
        option = make_choice_option(valid_values, help, is_swept=True, flag=flag)
    elif isinstance(default, tuple):
        option = Option(help, valid_values.make_parser(int), "INT", is_sequence=True, length=length, flag=flag)
    else:
        metavar = type(default).__name__.upper()
        option = Option(help, valid_values.make_parser(type(default)), metavar, is_swept=True, flag=flag)
    return field(default=default, metadata={"option": option, "affects": affects})


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters of a method.

    A field of a subclass holds a group, which is a dataclass of `define_hyperparameter` fields, or None if the method
    does not use that group. Any other field describes the method's structure, and cannot be overridden.
    """

    @property
    def groups(self) -> dict[str, Any]:
        return {name: group for name, group in vars(self).items() if is_dataclass(group)}

    @property
    def definitions(self) -> dict[str, Field[Any]]:
        """The field of each hyperparameter in use, by name."""
        return {item.name: item for group in self.groups.values() for item in fields(group)}

    def to_dict(self) -> dict[str, Any]:
        """Return the value of each hyperparameter in use, by name."""
        return {name: value for group in self.groups.values() for name, value in vars(group).items()}

    def list_names(self, affects: Stage) -> list[str]:
        """Return the names of the hyperparameters that were defined with `affects`."""
        return [name for name, item in self.definitions.items() if item.metadata.get("affects", "training") == affects]

    def override(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with those of `values` that are in use."""
        groups = {
            name: replace(group, **{key: values[key] for key in values.keys() & vars(group).keys()})
            for name, group in self.groups.items()
        }
        return replace(self, **groups)
