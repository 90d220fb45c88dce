"""The command line of a benchmark, generated from its declaration."""

from collections.abc import Sequence
from dataclasses import field, make_dataclass
from typing import Annotated, Any, NamedTuple

import tyro

from benchmarks.harness.benchmark import Benchmark
from benchmarks.harness.options import Option, format_choices, make_bounds, make_choice_option
from benchmarks.harness.sweep import list_preset_configs

MAX_SEED_COUNT = 100_000
MAX_JOB_COUNT = 1024
MAX_ENSEMBLE_SIZE = 1000
SEED_LIMIT = 2**32
REPORTED_SPLITS = ("test", "validation")
TYRO_CONFIG = (tyro.conf.FlagCreatePairsOff, tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)


class Argument(NamedTuple):
    """An option, and the description of its default for `--help`."""

    option: Option
    default: str


class CommandLine(NamedTuple):
    """The tokens that the user gave, by option name. An option that was not given is absent."""

    common: dict[str, Any]
    benchmark: dict[str, Any]
    hyperparameters: dict[str, Any]


def list_common_arguments(benchmark: Benchmark) -> dict[str, Argument]:
    """Return the options that the harness implements, leaving out those that no method of `benchmark` supports."""

    def make_integer_option(low: int, high: int, help: str) -> Option:
        return Option(help, make_bounds(low, high).make_parser(int), "INT")

    def make_text_option(metavar: str, help: str, **attributes: Any) -> Option:
        return Option(help, lambda token, _: token, metavar, **attributes)

    default_tokens = benchmark.config_class.get_default_tokens({})
    method_help = f"{benchmark.method_help} A custom method is a function of (demonstrations, env, seed)."
    method_choices = format_choices([*benchmark.method_names, "FILE.py", "MODULE:FUNCTION"])
    arguments = {
        "method": Argument(
            make_text_option(method_choices, f"What to train. {method_help}", is_swept=True),
            " ".join(benchmark.default_methods or benchmark.method_names),
        ),
        "param": Argument(
            make_text_option("NAME=VALUE", "Keyword arguments of a custom method.", is_swept=True), "the function's"
        ),
        "resume": Argument(Option("Reuse the stored seeds of a custom method with the same source code."), "off"),
        "seeds": Argument(
            make_integer_option(1, MAX_SEED_COUNT, "The number of seeds for each config."),
            str(benchmark.default_seed_count),
        ),
        "first_seed": Argument(
            make_integer_option(0, SEED_LIMIT - 1, "The first seed. Report seeds from 0, and tune on seeds from 1000."),
            "0",
        ),
        "split": Argument(
            make_choice_option(REPORTED_SPLITS, "The split to report. For tuning, validation omits the test scores."),
            "test",
        ),
        "device": Argument(make_text_option("STR", "Where to train: cpu, cuda, cuda:N or auto."), "cpu"),
        "jobs": Argument(
            make_integer_option(-1, MAX_JOB_COUNT, "The number of worker processes, each on one core."),
            "-1, one for each core",
        ),
        "scheduler": Argument(
            make_text_option("ADDRESS", "Run on the Dask cluster at this address, such as tcp://HOST:8786."),
            "this machine",
        ),
        "out": Argument(make_text_option("DIR", "The results directory. Built-in methods reuse its seeds."), "results"),
        "json": Argument(Option("Print one JSON object for each config, and nothing else, on standard output."), "off"),
        "tensorboard": Argument(make_text_option("DIR", "Log curves for TensorBoard while training."), "off"),
    }
    methods = benchmark.methods
    if any(method.has_optional_curve for method in methods):
        arguments["curves"] = Argument(Option("Also evaluate ten times during training, and plot the curves."), "off")
    if any(method.model_suffix and not method.load for method in methods):
        arguments["save_models"] = Argument(Option("Keep each seed's model beside its result."), "off")
    if any(method.is_ensemble for method in methods):
        arguments["stack"] = Argument(
            make_integer_option(1, MAX_ENSEMBLE_SIZE, "The number of seeds to train as one batched computation."),
            "1 on a CPU; 50 on CUDA, with --jobs 2",
        )
    if benchmark.watch:
        help = "Train nothing, and show this saved model on the tasks of --split in a window."
        arguments["watch"] = Argument(make_text_option("FILE", help), "off")
    return {name: _apply_default_tokens(name, argument, default_tokens) for name, argument in arguments.items()}


def list_benchmark_arguments(benchmark: Benchmark) -> dict[str, Argument]:
    """Return the options of the benchmark's config class."""
    config_class = benchmark.config_class
    default_tokens = config_class.get_default_tokens({})
    return {
        name: _apply_default_tokens(name, Argument(option, _format_value(getattr(config_class, name))), default_tokens)
        for name, option in config_class.get_options().items()
    }


def list_hyperparameter_arguments(benchmark: Benchmark) -> dict[str, Argument]:
    """Return an option for each hyperparameter that any preset uses."""
    options = {}
    defaults: dict[str, dict[str, None]] = {}
    first_users: dict[str, str] = {}
    for config in list_preset_configs(benchmark):
        definitions = config.hyperparameters.definitions
        for name, value in config.hyperparameters.to_dict().items():
            if "option" in definitions[name].metadata:
                options[name] = definitions[name].metadata["option"]
                first_users.setdefault(name, config.method.name)
                defaults.setdefault(name, {})[_format_value(value)] = None
    arguments = {}
    for name, option in options.items():
        default, *other_defaults = defaults[name]
        if other_defaults:
            default += f" for {first_users[name]}, and it varies with the method or preset"
        arguments[name] = Argument(option, default)
    return arguments


def parse_command_line(
    benchmark: Benchmark, argument_groups: Sequence[dict[str, Argument]], argv: Sequence[str]
) -> CommandLine:
    """Split `argv` by option.

    Args:
        benchmark: The benchmark.
        argument_groups: The common options, the benchmark's options and the hyperparameters.
        argv: The arguments after the name of the program.

    Raises:
        SystemExit: After `--help`, or with status 2 for an unknown flag or a missing value.
    """
    common, options, hyperparameters = (
        make_dataclass("Group", [_make_field(name, argument) for name, argument in group.items()])
        for group in argument_groups
    )
    groups = [
        ("common", Annotated[common, tyro.conf.arg(help="Several values of an option run every combination.")]),
        ("benchmark", Annotated[options, tyro.conf.arg(help="The tasks and the preset.")]),
        ("hyperparameter", Annotated[hyperparameters, tyro.conf.arg(help="Each applies to the methods that use it.")]),
    ]
    parsed: Any = tyro.cli(
        make_dataclass("Command", groups),
        prog=f"python -m benchmarks.{benchmark.name}",
        description=benchmark.description,
        args=argv,
        config=TYRO_CONFIG,
    )
    return CommandLine(
        *(
            {name: value for name, value in vars(group).items() if value not in (None, False, [])}
            for group in vars(parsed).values()
        )
    )


def _apply_default_tokens(name: str, argument: Argument, default_tokens: dict[str, Any]) -> Argument:
    if name not in default_tokens:
        return argument
    return argument._replace(default=_format_value(default_tokens[name]))


def _format_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    if value is None:
        return "not set"
    return "off" if value is False else str(value)


def _make_field(name: str, argument: Argument) -> tuple[str, Any, Any]:
    option = argument.option
    takes_several = option.is_swept or option.is_sequence
    metavar = f"{option.metavar} ..." if takes_several else option.metavar
    annotation = tyro.conf.arg(
        name=option.get_flag(name).removeprefix("--"),
        help=option.help,
        metavar=metavar if option.parse else None,
        help_behavior_hint=f"(default: {argument.default})",
    )
    if name == "param":
        return name, Annotated[list[list[str]], annotation, tyro.conf.UseAppendAction], field(default_factory=list)
    if option.parse is None:
        return name, Annotated[bool, annotation], False
    if takes_several:
        return name, Annotated[tuple[str, ...] | None, annotation], None
    return name, Annotated[str | None, annotation], None
