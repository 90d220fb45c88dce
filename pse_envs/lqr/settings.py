"""The sizes, splits and valid arguments of the LQR problem."""

import numpy as np

STATES = 20
MAX_DISTRACTORS = 1_000_000
SAMPLERS = ("uniform", "gaussian")
SPLIT_TASKS = {
    "train": (0, 1),
    "validation": tuple(range(2, 12)),
    "test": tuple(range(12, 22)),
    "all": tuple(range(22)),
}


def check_distractors(count: object) -> None:
    """Raise `ValueError` unless `count` is a valid number of distractor coordinates."""
    if not isinstance(count, int | np.integer) or not (count == 0 or STATES <= int(count) <= MAX_DISTRACTORS):
        raise ValueError(f"distractors must be 0, or an integer from {STATES} to {MAX_DISTRACTORS}, not {count!r}")
