"""The `pse_...` parameters of the agents, with their defaults and valid ranges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import index
from typing import Any

from torch import Tensor

CHOICES = {
    "metric": ("psm", "identity"),
    "loss": ("multi-positive", "cme"),
    "augment": ("auto", "none", "shift", "randconv"),
}
MAX_BATCH_SIZE = 8192


@dataclass(frozen=True)
class PSEOptions:
    """The validated values of an agent's `pse_...` attributes, without the prefix. `PSEMixin.__init__` describes them.

    Raises:
        ValueError: If a value is outside its range.
    """

    coef: float = 1.0
    metric: str = "psm"
    loss: str = "multi-positive"
    augment: str | Callable[[Tensor], Tensor] = "auto"
    pad: int | None = None
    batch_size: int = 64
    every: int = 1
    rare_share: float = 0.25
    gamma: float = 0.9
    beta: float | None = None
    temperature: float = 0.7
    embedding: int = 64
    shrinkage: float = 1.0
    filter: bool = True

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not (name == "augment" and callable(value)):
                object.__setattr__(self, name, str(value).strip().lower())
                self._check_value(name, choices.__contains__, f"one of {', '.join(choices)}")
        self._check_value("coef", lambda value: 0 <= value < math.inf, "0 or more")
        self._check_value(
            "pad", lambda value: value is None or 0 <= index(value) < 1024, "an integer from 0 to 1023, or None"
        )
        self._check_value(
            "batch_size", lambda value: 4 <= index(value) <= MAX_BATCH_SIZE, f"an integer from 4 to {MAX_BATCH_SIZE}"
        )
        self._check_value("every", lambda value: index(value) >= 1, "an integer, at least 1")
        self._check_value("rare_share", lambda value: 0 <= value < 1, "at least 0 and below 1")
        self._check_value("gamma", lambda value: 0 <= value <= 1, "from 0 to 1")
        self._check_value("beta", lambda value: value is None or value > 0, "above 0, or None")
        self._check_value("temperature", lambda value: value > 0, "above 0")
        self._check_value("embedding", lambda value: 1 <= index(value) <= 8192, "an integer from 1 to 8192")
        self._check_value("shrinkage", lambda value: 0 <= value <= 1, "from 0 to 1")
        self._check_value("filter", lambda value: value in (False, True), "True or False")

    def _check_value(self, name: str, predicate: Callable[[Any], bool], requirement: str) -> None:
        value = getattr(self, name)
        try:
            is_valid = predicate(value)
        except TypeError:
            is_valid = False
        if not is_valid:
            raise ValueError(f"pse_{name} must be {requirement}, not {value!r}")
