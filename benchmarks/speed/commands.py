"""The benchmark commands, from the start of the process to its end."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.registry import BENCHMARKS
from benchmarks.speed.timing import Case, Work

SEED_COUNT = 24


def iterate_cases() -> Iterator[Case]:
    """Yield the cases of this section."""
    for name in BENCHMARKS:
        yield Case(Work(f"benchmarks.{name} --help", partial(_run_benchmark, name, "--help")))
    with tempfile.TemporaryDirectory() as directory:
        run_oracle = partial(_run_benchmark, "grid", "--method", "bisim-transfer", "--out", directory)
        run_oracle()
        yield Case(Work("benchmarks.grid: 100 stored seeds", run_oracle))

        serial, parallel = (
            partial(_run_benchmark, "grid", "--seeds", str(SEED_COUNT), "--jobs", jobs, "--out", f"{directory}/{jobs}")
            for jobs in "12"
        )
        yield Case(
            Work(f"benchmarks.grid: {SEED_COUNT} seeds, --jobs 2", parallel), Work("--jobs 1", serial), once=True
        )


def _run_benchmark(name: str, *argv: str) -> None:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *argv], check=True, capture_output=True)
