"""The declaration of the LQR benchmark."""

from benchmarks.harness.benchmark import Benchmark, Metric
from benchmarks.lqr.config import LQRConfig
from benchmarks.lqr.methods import METHODS

BENCHMARK = Benchmark(
    name="lqr",
    description="Learn to control 2 LQR tasks with distractors, and report the cost above the optimum on 10 others.",
    config_class=LQRConfig,
    methods=METHODS,
    metric=Metric(
        "error",
        "Cost on the {split} tasks minus the optimal cost",
        decimals=2,
        is_logarithmic=True,
        null_is_infinite=True,
        is_lower_better=True,
    ),
    make_env="benchmarks.lqr.protocol:make_training_env",
    collect_demonstrations="benchmarks.lqr.protocol:collect_demonstrations",
    evaluate="benchmarks.lqr.protocol:evaluate_policy",
    step_label="gradient step",
    plot_results="benchmarks.lqr.plots:save_figures",
    write_report="benchmarks.lqr.report:write_sections",
)
