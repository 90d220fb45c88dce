"""Bringing the result store up to date: find the missing runs, run them, and save each one as it finishes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from benchmarks.harness.cluster import connect_cluster, run_on_cluster
from benchmarks.harness.config import Config
from benchmarks.harness.errors import CorruptFileError
from benchmarks.harness.executors import count_workers, run_locally
from benchmarks.harness.jobs import Failure, Job, RunResult
from benchmarks.harness.monitor import Monitor
from benchmarks.harness.records import verify_archive
from benchmarks.harness.results import ResultSet, StoredRun, load_results
from benchmarks.harness.store import ResultDirectory, format_directory_prefix
from benchmarks.harness.workspace import Workspace
from pse_agents.atomic_files import write_atomically


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of a command that do not affect any result. `--help` describes them."""

    seeds: range
    output_directory: Path
    job_count: int = -1
    scheduler: str | None = None
    ensemble_size: int = 1
    resume: bool = False
    curves: bool = False
    save_models: bool = False
    tensorboard_directory: Path | None = None


@dataclass(frozen=True)
class _Run:
    results: ResultSet
    directory: ResultDirectory
    seed: int


def run_configs(configs: Sequence[Config[Any]], options: RunOptions) -> list[ResultSet]:
    """Return the results of each config, after running the seeds that the store lacks.

    Args:
        configs: Distinct configs of one benchmark, which include their dependencies.
        options: Where and how to run them.
    """
    directories = [_select_directory(config, options) for config in configs]
    result_sets = [load_results(directory, options.seeds) for directory in directories]
    # In seed order, so that a method and its baseline run under the same load and stop at the same seed count.
    runs = [
        _Run(results, directory, seed)
        for seed in options.seeds
        for results, directory in zip(result_sets, directories, strict=True)
        if not _is_complete(_Run(results, directory, seed), options)
    ]
    check_runs = configs[0].benchmark.check_runs
    if check_runs and not options.scheduler:
        untrained = [run.results.config for run in runs if not _has_trained_model(run, options)]
        if untrained:
            resolve_name(check_runs)(untrained, count_workers(options.job_count, len(untrained)))
    with ExitStack() as resources:
        if runs and options.scheduler is not None:
            execute = partial(run_on_cluster, resources.enter_context(connect_cluster(options.scheduler)))
        elif runs:
            execute = partial(run_locally, count_workers(options.job_count, len(runs)))
        for directory in directories:
            directory.create()
            if source := directory.config.method.source:
                source.save(directory.path / "source.zip")
        print(f"Runs: {len(configs) * len(options.seeds) - len(runs)} already done, {len(runs)} to do", file=sys.stderr)
        if not runs:
            return result_sets
        monitor = resources.enter_context(Monitor([_get_log_directory(run, options) for run in runs]))
        for run_indices in _split_into_stages(runs, options):
            jobs = _iterate_jobs(runs, run_indices, options, monitor)
            with closing(execute(jobs, monitor.handle_message)) as finished_jobs:
                for job, job_results in finished_jobs:
                    for index, result in zip(job.run_indices, job_results, strict=True):
                        _save_result(runs[index], result, job.workspace)
                        monitor.finish_run(index, result.fields["scores"] if isinstance(result, RunResult) else {})
    return result_sets


def _select_directory(config: Config[Any], options: RunOptions) -> ResultDirectory:
    directory = ResultDirectory.locate(config, options.output_directory)
    if not config.method.source:
        return directory
    # A custom method can depend on files and environment variables that its settings do not show.
    return directory.find_latest_run() if options.resume else directory.start_run()


def _saves_model(config: Config[Any], options: RunOptions) -> bool:
    return bool(config.method.load or (options.save_models and config.method.model_suffix))


def _is_complete(run: _Run, options: RunOptions) -> bool:
    config = run.results.config
    stored_run = run.results.runs.get(run.seed)
    if not stored_run:
        return False
    if options.curves and config.method.has_optional_curve and "curve" not in stored_run.field_names:
        return False
    if _saves_model(config, options):
        try:
            verify_archive(run.directory.get_model_path(run.seed))
        except FileNotFoundError:
            return False
        except CorruptFileError as error:
            print(f"{error}: that seed must run again", file=sys.stderr)
            return False
    return True


def _get_workspace(run: _Run, options: RunOptions) -> Workspace | None:
    config = run.results.config
    return Workspace(config, options.output_directory.resolve(), run.seed) if config.method.load else None


def _has_trained_model(run: _Run, options: RunOptions) -> bool:
    workspace = _get_workspace(run, options)
    return bool(workspace and workspace.find_trained_model())


def _get_log_directory(run: _Run, options: RunOptions) -> Path | None:
    if options.tensorboard_directory is None:
        return None
    return options.tensorboard_directory / run.directory.get_file(run.seed, "").relative_to(options.output_directory)


def _split_into_stages(runs: Sequence[_Run], options: RunOptions) -> list[list[int]]:
    """Return the run indices of each stage. Stages run in order, each in new local workers.

    A run follows its dependency, and any run that trains the same model. A custom method has its own stage, so that
    global state that it changes cannot affect another method.
    """
    stages: dict[tuple[str, bool, bool], list[int]] = {}
    training_keys = set()
    for index, run in enumerate(runs):
        method = run.results.config.method
        workspace = _get_workspace(run, options)
        is_repeated = bool(workspace and workspace.key in training_keys)
        if workspace:
            training_keys.add(workspace.key)
        custom_name = f"{method.name} {method.source.digest}" if method.source else ""
        stages.setdefault((custom_name, bool(method.dependency), is_repeated), []).append(index)
    return [stages[key] for key in sorted(stages)]


def _iterate_jobs(runs: Sequence[_Run], run_indices: list[int], options: RunOptions, monitor: Monitor) -> Iterator[Job]:
    """Yield jobs one at a time, since the dependency models of all of them may not fit in memory."""
    indices_by_config: dict[ResultSet, list[int]] = {}
    for index in run_indices:
        indices_by_config.setdefault(runs[index].results, []).append(index)
    batches = [
        batch
        for results, indices in indices_by_config.items()
        for batch in batched(indices, options.ensemble_size if results.config.method.is_ensemble else 1, strict=False)
    ]
    for batch in sorted(batches):
        run = runs[batch[0]]
        config = run.results.config
        dependency_model = None
        if config.dependency:
            try:
                directory = ResultDirectory.locate(config.dependency, options.output_directory)
                dependency_model = directory.read_model(run.seed)
            except CorruptFileError, OSError:
                _save_result(
                    run, Failure(f"it depends on {config.method.dependency}, which has no model for this seed")
                )
                monitor.finish_run(batch[0], {})
                continue
        yield Job(
            config,
            [runs[index].seed for index in batch],
            batch,
            records_curve=options.curves or options.tensorboard_directory is not None,
            saves_model=_saves_model(config, options),
            dependency_model=dependency_model,
            workspace=_get_workspace(run, options),
        )


def _save_result(run: _Run, result: RunResult | Failure, workspace: Workspace | None = None) -> None:
    log_path = run.directory.get_file(run.seed, ".failed.txt")
    incomplete_run = run.results.runs.pop(run.seed, None)
    if isinstance(result, Failure):
        run.results.failures[run.seed] = result.reason
        write_atomically(log_path, (result.traceback or result.reason).encode(errors="replace"))
        label = format_directory_prefix(run.results.config)
        print(f"{label}, seed {run.seed} failed: {result.reason} (see {log_path})", file=sys.stderr)
        return
    # A seed that runs again for its model keeps the learning curve that it had.
    fields = incomplete_run.load_record() | result.fields if incomplete_run else result.fields
    run.results.runs[run.seed] = StoredRun(run.directory.save(run.seed, fields, result.model))
    log_path.unlink(missing_ok=True)
    if workspace:
        workspace.remove()
