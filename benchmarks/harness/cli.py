"""The entry point of every benchmark command."""

import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from benchmarks.harness import parser
from benchmarks.harness.benchmark import Benchmark
from benchmarks.harness.config import Config
from benchmarks.harness.errors import UsageError
from benchmarks.harness.executors import count_workers
from benchmarks.harness.options import expand_path
from benchmarks.harness.params import parse_assignments
from benchmarks.harness.runner import RunOptions, run_configs
from benchmarks.harness.summary import print_summary
from benchmarks.harness.sweep import expand_configs, parse_option
from pse_envs.validation import parse_choice

CUDA_ENSEMBLE_SIZE = 50
ENSEMBLES_PER_GPU = 2  # An ensemble takes gigabytes of GPU memory, so one for each core might not fit.


def run_command(command: Callable[[], int], interrupt_message: str = "Interrupted.") -> int:
    """Return the exit status of `command`, or 2 for invalid input and 130 after Ctrl-C, with no traceback."""
    try:
        return command()
    except (UsageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(interrupt_message, file=sys.stderr)
        return 130


def run_benchmark(benchmark: Benchmark, argv: Sequence[str] | None = None) -> int:
    """Run the command of `benchmark`.

    Args:
        benchmark: The benchmark.
        argv: The command-line arguments. By default, those of the process.

    Returns:
        The exit status: 0, or 1 if a seed failed, 2 for invalid input, and 130 after Ctrl-C.
    """
    return run_command(
        lambda: _run_benchmark(benchmark, sys.argv[1:] if argv is None else argv),
        "Interrupted. Finished seeds are saved: to resume, run the same command, with --resume for a custom method.",
    )


def _run_benchmark(benchmark: Benchmark, argv: Sequence[str]) -> int:
    for token in argv:
        if message := benchmark.rejected_flags.get(token.partition("=")[0]):
            raise UsageError(message)
    common_arguments = parser.list_common_arguments(benchmark)
    benchmark_arguments = parser.list_benchmark_arguments(benchmark)
    hyperparameter_arguments = parser.list_hyperparameter_arguments(benchmark)
    groups = [common_arguments, benchmark_arguments, hyperparameter_arguments]
    command_line = parser.parse_command_line(benchmark, groups, argv)
    tokens = command_line.common | command_line.benchmark
    tokens = benchmark.config_class.get_default_tokens(tokens) | tokens

    common = {
        name: parse_option(name, argument.option, tokens[name])[0].fields[name]
        for name, argument in common_arguments.items()
        if name in tokens and not argument.option.is_swept
    }
    split = common.get("split", "test")
    if benchmark.watch and "watch" in common:
        resolve_name(benchmark.watch)(Path(common["watch"]), split)
        return 0
    options = _make_run_options(benchmark, common)
    option_choices = {
        name: parse_option(name, argument.option, tokens[name])
        for name, argument in benchmark_arguments.items()
        if name in tokens
    }
    configs = expand_configs(
        benchmark,
        tokens.get("method", benchmark.default_methods or benchmark.method_names),
        option_choices,
        _parse_overrides(command_line.hyperparameters, hyperparameter_arguments),
        parse_assignments(tokens.get("param", [])),
        split=split,
        device=_resolve_device(common.get("device", "cpu"), is_remote=options.scheduler is not None),
    )
    given = {name: [choice.fields.get(name) for choice in choices] for name, choices in option_choices.items()}
    benchmark.config_class.check_options(given, configs)
    options = _adapt_run_options(options, common, configs)

    result_sets = run_configs(configs, options)
    print_summary(result_sets, options, prints_json="json" in common, common_tokens=command_line.common)
    return 1 if any(results.failures for results in result_sets) else 0


def _make_run_options(benchmark: Benchmark, common: Mapping[str, Any]) -> RunOptions:
    first_seed = common.get("first_seed", 0)
    seed_count = common.get("seeds", benchmark.default_seed_count)
    if first_seed + seed_count > parser.SEED_LIMIT:
        raise UsageError(f"--first-seed must be from 0 to {parser.SEED_LIMIT - seed_count}, not {first_seed}")
    if common.get("jobs") == 0:
        raise UsageError(f"--jobs must be from 1 to {parser.MAX_JOB_COUNT}, or -1 for every core, not 0")
    return RunOptions(
        seeds=range(first_seed, first_seed + seed_count),
        output_directory=expand_path(common.get("out", "results")),
        job_count=common.get("jobs", -1),
        scheduler=common.get("scheduler"),
        ensemble_size=common.get("stack", 1),
        resume="resume" in common,
        curves="curves" in common,
        save_models="save_models" in common,
        tensorboard_directory=expand_path(common["tensorboard"]) if "tensorboard" in common else None,
    )


def _adapt_run_options(options: RunOptions, common: Mapping[str, Any], configs: Sequence[Config[Any]]) -> RunOptions:
    """Check `options` against the methods, and apply the defaults for CUDA."""
    methods = [config.method for config in configs]
    if options.curves and not any(method.has_optional_curve or method.source for method in methods):
        raise UsageError("--curves needs a method that takes gradient steps")
    if options.save_models and not any(method.model_suffix for method in methods):
        raise UsageError("--save-models needs a built-in method that trains a network")
    if options.tensorboard_directory:
        if not find_spec("tensorboard"):
            raise UsageError("--tensorboard needs TensorBoard: run pip install tensorboard")
        options.tensorboard_directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=options.tensorboard_directory).close()
    cuda_configs = [config for config in configs if config.device_type == "cuda"]
    if any(config.method.is_ensemble for config in cuda_configs):
        options = replace(options, ensemble_size=common.get("stack", CUDA_ENSEMBLE_SIZE))
    if cuda_configs and options.job_count == -1 and not options.scheduler:
        options = replace(options, job_count=count_workers(-1, min(map(_count_cuda_jobs, cuda_configs))))
    return options


def _count_cuda_jobs(config: Config[Any]) -> int:
    """Return the number of jobs of `config` that the GPUs can hold at once."""
    from benchmarks.harness.gpus import count_fitting_jobs, list_gpus  # It imports PyTorch.

    if config.method.is_ensemble:
        return ENSEMBLES_PER_GPU * len(list_gpus(config.device))
    return count_fitting_jobs(config.device, config.estimate_gpu_bytes())


def _parse_overrides(tokens: Mapping[str, Any], arguments: Mapping[str, parser.Argument]) -> dict[str, list[Any]]:
    return {
        name: [choice.fields[name] for choice in parse_option(name, arguments[name].option, value)]
        for name, value in tokens.items()
    }


def _resolve_device(token: str, is_remote: bool) -> str:
    name = token.strip().lower()
    if name == "cpu":
        return name
    if is_remote and name == "auto":
        raise UsageError("--device auto cannot see a cluster's workers: with --scheduler, give --device cpu or cuda")
    try:
        if is_remote:
            return parse_choice(["cpu", "cuda"], name, "--device for a cluster's workers")
        from benchmarks.harness.device import resolve_device  # It imports PyTorch.

        return resolve_device(name)
    except ValueError as error:
        raise UsageError(error) from None
