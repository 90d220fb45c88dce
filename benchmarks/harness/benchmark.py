"""Benchmarks and methods as data.

Functions are named by "module:function" strings, so that only the process that calls one imports its libraries.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from benchmarks.harness.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from benchmarks.harness.config import Config
    from benchmarks.harness.snapshot import SourceSnapshot


@dataclass(frozen=True, eq=False)
class Method:
    """A way to train a policy.

    Attributes:
        name: The value of `--method`.
        train: A function of `(demonstrations, env, seed)` that returns a policy. If it has a parameter named `device`
            or `run_context`, it gets the device or the `RunContext`.
        hyperparameters: The defaults, or a mapping from each `Config.preset_key` to its defaults.
        baseline: The name of the same method without the auxiliary loss.
        dependency: The name of a method whose saved model this one needs, as `RunContext.dependency_model`.
        uses_demonstrations: If False, `demonstrations` is None.
        uses_device: If False, `--device` does not apply.
        is_ensemble: `train` takes a list with one item per seed for each of `demonstrations`, `env`, `seed` and
            `run_context`, and returns a list of policies. An exception in place of a policy fails that seed alone.
        is_oracle: The method reads the held-out tasks, and is labeled as an oracle.
        has_optional_curve: The method records a learning curve only if `RunContext.records_curve` is set.
        model_suffix: The file suffix of `RunContext.model`, if the method can save one.
        load: A function of `(model, run_context)` that restores the policy. A method that has one always saves its
            model, gets a `RunContext.workspace`, and is not trained again when only the evaluation settings change.
        source: The source code of a custom method.
    """

    name: str
    train: str
    hyperparameters: Hyperparameters | Mapping[Any, Hyperparameters] = field(default_factory=Hyperparameters)
    baseline: str | None = None
    dependency: str | None = None
    uses_demonstrations: bool = True
    uses_device: bool = True
    is_ensemble: bool = False
    is_oracle: bool = False
    has_optional_curve: bool = False
    model_suffix: str | None = None
    load: str | None = None
    source: SourceSnapshot | None = None

    def get_preset(self, preset_key: Hashable) -> Hyperparameters | None:
        """Return the default hyperparameters under `preset_key`, or None if the method has no such preset."""
        if isinstance(self.hyperparameters, Hyperparameters):
            return self.hyperparameters
        return self.hyperparameters.get(preset_key)


@dataclass(frozen=True)
class Metric:
    """What a benchmark measures on each split.

    Attributes:
        name: The scores of a record are named `<split>_<name>`.
        description: A title, in which `{split}` stands for the name of the split.
        decimals: The number of decimal places in tables.
        is_logarithmic: Values span orders of magnitude, so those below 1 get two significant digits.
        null_is_infinite: A null score means an infinite one. That run is left out of the statistics of every split.
        limits: The range of a plot's axis.
        is_lower_better: The metric is a cost or an error.
    """

    name: str
    description: str
    decimals: int = 1
    is_logarithmic: bool = False
    null_is_infinite: bool = False
    limits: tuple[float, float] | None = None
    is_lower_better: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes a higher value the better one."""
        return -1 if self.is_lower_better else 1

    def get_format(self, magnitude: float) -> str:
        """Return the format specification for values near `magnitude`."""
        return ".2g" if self.is_logarithmic and abs(magnitude) < 1 else f"z.{self.decimals}f"


@dataclass(frozen=True, eq=False, kw_only=True)
class Benchmark:
    """A set of tasks, the methods that train on them, and a metric.

    Attributes:
        name: The command is `python -m benchmarks.<name>`, and its results are stored in `<out>/<name>`.
        description: One sentence for `--help`.
        config_class: Declares the benchmark's options and published figures.
        methods: The built-in methods, in the order of the report's tables.
        metric: The measured quantity.
        make_env: A function of `(config, seed)` that returns the training environment.
        evaluate: A function of `(policy, config, seed)` that returns the `scores` of a record, and any other fields.
        collect_demonstrations: A function of `(env, config, seed)`, or None if the benchmark has no expert.
        default_methods: The default of `--method`. If empty, every method runs.
        default_seed_count: The default of `--seeds`.
        method_help: Describes the built-in methods in `--help`.
        custom_hyperparameters: The hyperparameters that also apply to a custom method, as in `Method`.
        version: Raise this when a change of code alters results, so that stored ones are not reused.
        step_label: What the x axis of a learning curve counts.
        rejected_flags: Flags that users might expect, each with the error message that names the right one.
        check_runs: A function of `(configs, worker_count)`, with a config for each run, called before local runs start.
        plot_results: A function of `(result_sets, output_directory)` that saves figures and yields their paths.
        write_report: A function of `(page, result_sets)` that adds one split's section to the report.
        watch: A function of `(model_path, split)` that implements `--watch`.
    """

    name: str
    description: str
    config_class: type[Config[Any]]
    methods: Sequence[Method]
    metric: Metric
    make_env: str
    evaluate: str
    collect_demonstrations: str | None = None
    default_methods: Sequence[str] = ()
    default_seed_count: int = 100
    method_help: str = ""
    custom_hyperparameters: Hyperparameters | Mapping[Any, Hyperparameters] = field(default_factory=Hyperparameters)
    version: int = 1
    step_label: str = "step"
    rejected_flags: Mapping[str, str] = field(default_factory=dict)
    check_runs: str | None = None
    plot_results: str = "benchmarks.harness.figures:save_learning_curves"
    write_report: str = "benchmarks.report.sections:write_default_section"
    watch: str | None = None

    @property
    def method_names(self) -> list[str]:
        return [method.name for method in self.methods]

    def get_method(self, name: str) -> Method:
        """Return the built-in method called `name`.

        Raises:
            KeyError: If there is none.
        """
        return {method.name: method for method in self.methods}[name]

    def make_config(self, method: str, **values: Any) -> Any:
        """Return a config of this benchmark.

        Args:
            method: The name of a built-in method.
            **values: Fields of `config_class`, in place of their defaults.

        Raises:
            KeyError: If there is no such method.
        """
        return self.config_class(benchmark=self, method=self.get_method(method), **values)

    def restore_config(self, settings: Mapping[str, Any]) -> Any:
        """Return the config that stored `settings` describe. Values that differ from today's preset are its overrides.

        A method that is not built in, such as a custom one, gets a `Method` that cannot be trained.
        """
        name = settings["method"]
        is_built_in = name in self.method_names and "source_digest" not in settings
        stored_fields = [item.name for item in fields(self.config_class) if item.name in settings]
        values = {key: _convert_lists(settings[key]) for key in stored_fields}
        values["method"] = self.get_method(name) if is_built_in else Method(name, "", self.custom_hyperparameters)
        values["overrides"] = {key: _convert_lists(value) for key, value in settings["recipe"].items()}
        config = self.config_class(benchmark=self, **values)
        return replace(config, overrides=config.changes)


def _convert_lists(value: Any) -> Any:
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value
