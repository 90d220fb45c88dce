"""The distances between all states of a few trajectories, computed once for lookup."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DistanceTable:
    """Indexes states as `Trajectories` does. Trajectories with equal signals share their rows.

    Args:
        signals: For each trajectory, the values that `metric` reads at each step, such as the actions.
        metric: Maps two signals to the distances between their steps.

    Attributes:
        rows: The row and column of each state in `distances`.
        distances: The float32 distances between the steps of the distinct signals.
    """

    def __init__(self, signals: Sequence[NDArray[Any]], metric: Callable[[Any, Any], NDArray[Any]]) -> None:
        signals_by_key = {signal.tobytes(): signal for signal in signals}
        unique_signals = list(signals_by_key.values())
        first_rows = dict(zip(signals_by_key, np.cumsum([0, *map(len, unique_signals[:-1])]), strict=True))
        self.rows = np.concatenate([first_rows[signal.tobytes()] + np.arange(len(signal)) for signal in signals])
        self.distances = np.block([[metric(x, y).astype(np.float32) for y in unique_signals] for x in unique_signals])
