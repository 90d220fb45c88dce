"""The declaration of the transfer benchmark."""

from benchmarks.harness.benchmark import Benchmark, Metric
from benchmarks.transfer.config import TransferConfig
from benchmarks.transfer.hyperparameters import Hyperparameters
from benchmarks.transfer.methods import DEFAULT_METHODS, METHODS

BENCHMARK = Benchmark(
    name="transfer",
    description="Learn a third-party environment under two distractors, and report the return under 30 others.",
    config_class=TransferConfig,
    methods=METHODS,
    default_methods=DEFAULT_METHODS,
    default_seed_count=3,
    method_help=(
        "Stock SB3; the PSE agent with replayed pairs and its defaults (-pse), with only the contrastive loss "
        "(-contrastive), with both (-pse-contrastive), with shuffled pairs (-random-pairs), or with none (-no-pairs). "
        "A -ceiling method has no distractors."
    ),
    custom_hyperparameters=Hyperparameters(),
    # Minigrid's returns are below 1, and Pendulum's are in the hundreds.
    metric=Metric("return", "Return on the {split} tasks", decimals=0, is_logarithmic=True),
    make_env="benchmarks.transfer.protocol:make_training_env",
    evaluate="benchmarks.transfer.protocol:evaluate_policy",
    step_label="environment step",
    write_report="benchmarks.transfer.report:write_section",
)
