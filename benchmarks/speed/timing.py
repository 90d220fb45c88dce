"""Timing a workload beside its baseline."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

ROUND_COUNT = 5
ROUND_SECONDS = 0.1
SLOW_ROUND_COUNT = 3
SLOW_CALL_SECONDS = 2


@dataclass(frozen=True)
class Work:
    """One call of `run` does `units` of the job. A workload that is too slow to wait for does a fraction of one."""

    name: str
    run: Callable[[], object]
    units: float = 1


@dataclass(frozen=True)
class Case:
    """A workload and its baseline. With `once`, each runs a single time, and memory is not traced."""

    work: Work
    baseline: Work | None = None
    note: str = ""
    once: bool = False


@dataclass(frozen=True)
class Timing:
    """Seconds are for one unit. `megabytes` is the peak that NumPy and Python, but not PyTorch or MuJoCo, added."""

    name: str
    seconds: float
    baseline: str | None
    baseline_seconds: float | None
    megabytes: float | None
    note: str

    @property
    def ratio(self) -> float | None:
        return self.baseline_seconds and self.baseline_seconds / self.seconds


def measure_case(case: Case) -> Timing:
    """Return the median over rounds. The two sides alternate, so that a drift in machine speed affects both."""
    workloads = [work for work in (case.work, case.baseline) if work]
    megabytes = None if case.once else _measure_megabytes(case.work)
    first_seconds = [_measure_seconds(work, 1) for work in workloads]
    rounds = [first_seconds]
    if not case.once:
        call_counts = [max(1, int(ROUND_SECONDS / seconds)) for seconds in first_seconds]
        round_count = ROUND_COUNT if max(first_seconds) < SLOW_CALL_SECONDS else SLOW_ROUND_COUNT
        rounds = [list(map(_measure_seconds, workloads, call_counts, strict=True)) for _ in range(round_count)]
    seconds = [median(values) / work.units for work, *values in zip(workloads, *rounds, strict=True)]
    if case.baseline:
        return Timing(case.work.name, seconds[0], case.baseline.name, seconds[1], megabytes, case.note)
    return Timing(case.work.name, seconds[0], None, None, megabytes, case.note)


def _measure_megabytes(work: Work) -> float:
    tracemalloc.start()
    work.run()  # This call also fills caches.
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def _measure_seconds(work: Work, call_count: int) -> float:
    start_time = time.perf_counter()
    for _ in range(call_count):
        work.run()
    return (time.perf_counter() - start_time) / call_count
