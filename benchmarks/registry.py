"""Every benchmark, by name. The list of commands, the report, the speed cases and the tests read this."""

from benchmarks.dmc.benchmark import BENCHMARK as DMC
from benchmarks.grid.benchmark import BENCHMARK as GRID
from benchmarks.harness.benchmark import Benchmark
from benchmarks.lqr.benchmark import BENCHMARK as LQR
from benchmarks.rl.benchmark import BENCHMARK as RL
from benchmarks.transfer.benchmark import BENCHMARK as TRANSFER

BENCHMARKS: dict[str, Benchmark] = {benchmark.name: benchmark for benchmark in (GRID, RL, LQR, DMC, TRANSFER)}
