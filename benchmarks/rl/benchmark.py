"""The declaration of the RL benchmark."""

from benchmarks.harness.benchmark import Benchmark
from benchmarks.jumping.config import SOLVED_PERCENT
from benchmarks.rl.config import RLConfig
from benchmarks.rl.methods import METHODS

BENCHMARK = Benchmark(
    name="rl",
    description="Learn 18 jumping tasks by reinforcement, and report the percentage of the other 268 that is solved.",
    config_class=RLConfig,
    methods=METHODS,
    default_methods=("ppo", "ppo-pse"),
    default_seed_count=10,
    method_help=(
        "Stock SB3; PSE from demonstrations (-pse) or from self-collected episodes (-pse-own); or a control: "
        "a contrastive loss with no PSM (-contrastive, -contrastive-own), or behavior cloning (-bc)."
    ),
    metric=SOLVED_PERCENT,
    make_env="benchmarks.jumping.protocol:make_training_env",
    collect_demonstrations="benchmarks.jumping.protocol:collect_demonstrations",
    evaluate="benchmarks.jumping.protocol:evaluate_policy",
    version=2,
    step_label="environment step",
    rejected_flags={"--gamma": "--gamma is ambiguous: use --discount for the return, or --psm-gamma for the metric"},
    plot_results="benchmarks.jumping.figures:save_figures",
    write_report="benchmarks.rl.report:write_section",
    watch="benchmarks.rl.models:watch_model",
)
