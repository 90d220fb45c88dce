"""Live output while jobs run: progress on standard error, and curves for TensorBoard."""

import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich import progress
from rich.console import Console

from benchmarks.harness.context import CurvePoint, Progress

TERMINAL_INTERVAL_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 10


class Monitor:
    """A context manager that shows the progress of all runs: a bar on a terminal, and periodic lines in a log.

    Args:
        log_directories: The TensorBoard directory of each run, or None for a run that is not logged.
    """

    def __init__(self, log_directories: Sequence[Path | None]) -> None:
        self._log_directories = log_directories
        self._writers: dict[int, Any] = {}
        self._last_steps: dict[int, int] = {}
        self._lock = threading.Lock()  # Dask delivers messages on another thread.
        self._fractions = np.zeros(len(log_directories))
        self._console = Console(stderr=True, soft_wrap=True)
        self._bar = progress.Progress(
            progress.BarColumn(24), "{task.description}", console=self._console, disable=not self._console.is_terminal
        )
        self._task = self._bar.add_task("starting", total=1)
        self._is_finished = threading.Event()
        self._thread = threading.Thread(target=self._refresh_periodically, daemon=True)
        self._start_time = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        self._thread.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._is_finished.set()
        self._thread.join()
        if error_type is None:
            self._refresh()
        self._bar.stop()
        with self._lock:
            for writer in self._writers.values():
                writer.close()

    def handle_message(self, message: Progress | CurvePoint) -> None:
        """Show or log a message from a worker."""
        with self._lock:
            is_running = self._fractions[message.run_index] < 1
            if isinstance(message, CurvePoint):
                self._write_point(message)
            elif is_running:
                self._fractions[message.run_index] = min(message.fraction, 0.999)

    def finish_run(self, run_index: int, scores: dict[str, float | None]) -> None:
        """Mark a run as finished, and log its final `scores`."""
        values = {f"final/{name}": value for name, value in scores.items() if value is not None}
        with self._lock:
            self._fractions[run_index] = 1
            self._write_point(CurvePoint(run_index, self._last_steps.get(run_index, 0), values))
            if writer := self._writers.pop(run_index, None):
                writer.close()

    def _write_point(self, point: CurvePoint) -> None:
        directory = self._log_directories[point.run_index]
        if directory is None:
            return
        from tensorboard.summary import Writer

        if point.run_index not in self._writers:
            self._writers[point.run_index] = Writer(str(directory))
        for name, value in point.values.items():
            self._writers[point.run_index].add_scalar(name, value, point.step)
        self._writers[point.run_index].flush()
        self._last_steps[point.run_index] = point.step

    def _refresh_periodically(self) -> None:
        interval = TERMINAL_INTERVAL_SECONDS if self._console.is_terminal else LOG_INTERVAL_SECONDS
        while not self._is_finished.wait(interval):
            self._refresh()

    def _refresh(self) -> None:
        fraction = float(self._fractions.mean())
        elapsed_seconds = time.monotonic() - self._start_time
        run_counts = f"{(self._fractions == 1).sum()}/{len(self._fractions)}"
        text = f"{fraction:4.0%}  {run_counts} runs  {timedelta(seconds=round(elapsed_seconds))} elapsed"
        if 0 < fraction < 1:
            text += f", about {timedelta(seconds=round(elapsed_seconds * (1 - fraction) / fraction))} left"
        self._bar.update(self._task, completed=fraction, description=text)
        if not self._console.is_terminal:
            self._console.out(text, highlight=False)
