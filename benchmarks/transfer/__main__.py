import sys

from benchmarks.harness.cli import run_benchmark
from benchmarks.transfer.benchmark import BENCHMARK

if __name__ == "__main__":
    sys.exit(run_benchmark(BENCHMARK))
