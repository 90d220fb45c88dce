import sys

from benchmarks.grid.benchmark import BENCHMARK
from benchmarks.harness.cli import run_benchmark

if __name__ == "__main__":
    sys.exit(run_benchmark(BENCHMARK))
