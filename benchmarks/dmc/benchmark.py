"""The declaration of the DM Control benchmark."""

from benchmarks.dmc.config import DMCConfig
from benchmarks.dmc.methods import CUSTOM_PRESETS, METHODS
from benchmarks.harness.benchmark import Benchmark, Metric

BENCHMARK = Benchmark(
    name="dmc",
    description="Learn control from pixels in front of a few videos, and report the return in front of unseen ones.",
    config_class=DMCConfig,
    methods=METHODS,
    method_help=(
        "The fast preset has the teacher and the students, and the others have the RL agents. The teacher or an agent "
        "also runs if another method needs its model. -pse adds the paper's loss, and -filter pse's own image filter. "
        "-time is a control that aligns time steps in place of the PSM. drq-ceiling has no distractors."
    ),
    custom_hyperparameters=CUSTOM_PRESETS,
    metric=Metric("return", "Return on the {split} videos", decimals=0, limits=(0, 1000)),
    make_env="benchmarks.dmc.protocol:make_training_env",
    evaluate="benchmarks.dmc.protocol:evaluate_policy",
    step_label="control step",
    check_runs="benchmarks.dmc.estimate:check_runs",
    plot_results="benchmarks.dmc.plots:save_figures",
    write_report="benchmarks.dmc.report:write_sections",
)
