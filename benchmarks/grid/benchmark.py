"""The declaration of the grid benchmark."""

from benchmarks.grid.config import GridConfig
from benchmarks.grid.methods import METHODS
from benchmarks.harness.benchmark import Benchmark
from benchmarks.jumping.config import SOLVED_PERCENT

BENCHMARK = Benchmark(
    name="grid",
    description="Imitate the expert on 18 jumping tasks, and report the percentage of the other 268 that is solved.",
    config_class=GridConfig,
    methods=METHODS,
    default_methods=("pse",),
    method_help="bisim-transfer is an oracle that reads the test tasks.",
    metric=SOLVED_PERCENT,
    make_env="benchmarks.jumping.protocol:make_training_env",
    collect_demonstrations="benchmarks.jumping.protocol:collect_demonstrations",
    evaluate="benchmarks.jumping.protocol:evaluate_policy",
    step_label="gradient step",
    plot_results="benchmarks.jumping.figures:save_figures",
    write_report="benchmarks.grid.report:write_sections",
)
