"""What a benchmark command prints when its runs have finished."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

from benchmarks.harness.config import Config, format_labels
from benchmarks.harness.params import format_param
from benchmarks.harness.records import compute_digest
from benchmarks.harness.results import ResultSet, load_results
from benchmarks.harness.runner import RunOptions
from benchmarks.harness.statistics import summarize_values
from benchmarks.harness.store import ResultDirectory, format_directory_prefix
from benchmarks.harness.tables import Table, format_interval, format_mean, format_spread

REPEATED_OPTIONS = ("split", "seeds", "first_seed", "device", "scheduler", "out")
"""The common options that the suggested command for a baseline repeats."""


def print_summary(
    result_sets: Sequence[ResultSet], options: RunOptions, prints_json: bool, common_tokens: Mapping[str, Any]
) -> None:
    """Print the table, save the figures, and name the failed seeds.

    Args:
        result_sets: The results of the command's configs.
        options: The options that they ran with.
        prints_json: Print a JSON line for each config on standard output, and all else on standard error.
        common_tokens: The common options as the user gave them.
    """
    if prints_json:
        for results in result_sets:
            print(format_json_line(results), flush=True)
    print_line = partial(print, file=sys.stderr if prints_json else sys.stdout)
    rows, missing_baselines = _add_baselines(result_sets, options)
    print_line(f"\n{format_results(rows)}\n")
    if missing_baselines:
        commands = (_format_command(config, common_tokens) for config in missing_baselines)
        print_line("To compare with the same training without PSE, run:", *commands, sep="\n  ")
    varying_names = _list_varying_names(result_sets)
    for results in result_sets:
        results.variant = _format_variant(results.config, varying_names)
    if finished := [results for results in result_sets if results.runs]:
        for path in resolve_name(finished[0].config.benchmark.plot_results)(finished, options.output_directory):
            print_line(f"Saved {path}")
    for results in result_sets:
        if results.failures:
            seeds = ", ".join(map(str, sorted(results.failures)))
            label = format_directory_prefix(results.config)
            print_line(f"FAILED, and left out of the table above: {label}, seed {seeds}")


def format_json_line(results: ResultSet) -> str:
    """Return the settings, the finished and the failed seeds, and each score as a list in the order of `seeds`."""
    assert results.directory
    seeds = {"seeds": results.seeds, "failed_seeds": sorted(results.failures)}
    scores = {name: [results.runs[seed].scores[name] for seed in results.seeds] for name in results.config.score_names}
    return json.dumps(results.settings | seeds | scores | {"folder": str(results.directory.path)})


def format_results(result_sets: Sequence[ResultSet]) -> str:
    """Return the title, the table and the numbered notes for results of one benchmark and split."""
    first = result_sets[0].config
    swept_names = [name for name, option in first.get_options().items() if option.is_swept]
    varying_names = _list_varying_names(result_sets)
    notes: dict[str, int] = {}
    rows = []
    for results in result_sets:
        config = results.config
        marks = "".join(f"[{notes.setdefault(note, len(notes) + 1)}]" for note in _list_notes(config, varying_names))
        values = config.settings["recipe"] | dict(config.params)
        for subset in ("", *config.subsets):
            row = {"method": config.method.name} | {name: str(config.labels.get(name, "")) for name in swept_names}
            cells = {"tasks": subset or ("all" if config.subsets else "")}
            cells |= _format_scores(results, subset, result_sets) | {"notes": marks}
            for name in varying_names:
                row[f"param_{name}" if name in row or name in cells else name] = str(values.get(name, ""))
            rows.append(row | cells)
    settings = {name: value for results in result_sets for name, value in results.settings.items()}
    fixed_names = [name for name in first.get_options() if name in settings and name not in swept_names]
    title = first.benchmark.metric.description.format(split=first.split)
    if description := format_labels({name: settings[name] for name in fixed_names}):
        title += f" ({description})"
    note_lines = "\n".join(f"[{number}] {note}" for note, number in notes.items())
    return "\n\n".join(filter(None, [title, Table.from_mappings(rows).format_text(), note_lines]))


def _list_varying_names(result_sets: Sequence[ResultSet]) -> list[str]:
    """Return the hyperparameters and the `--param` names that the user gave more than one value."""
    values: dict[str, set[str]] = {}
    for results in result_sets:
        config = results.config
        overrides = {name: value for name, value in config.overrides.items() if name in config.settings["recipe"]}
        for name, value in (overrides | dict(config.params)).items():
            values.setdefault(name, set()).add(repr(value))
    return [name for name, distinct_values in values.items() if len(distinct_values) > 1]


def _format_variant(config: Config[Any], varying_names: Sequence[str]) -> str:
    """Return what tells `config` apart from the other configs of a sweep, for a figure."""
    tokens = config.format_flags(
        {name: value for name, value in config.settings["recipe"].items() if name in varying_names}
    )
    tokens += [format_param(name, value) for name, value in config.params.items() if name in varying_names]
    if config.changes.keys() - varying_names:
        tokens.append("(modified)")
    return " ".join(tokens)


def _list_notes(config: Config[Any], varying_names: Sequence[str]) -> list[str]:
    notes = list(config.notes)
    if source := config.method.source:
        notes.append(f"Custom method: {source.path}, source {source.digest[:7]}.")
    tokens = config.format_flags({name: value for name, value in config.changes.items() if name not in varying_names})
    for name, value in config.params.items():
        if name not in varying_names:
            tokens += ["--param", format_param(name, value)]
    if tokens:
        notes.append(f"With {shlex.join(tokens)}")
    return notes


def _format_scores(results: ResultSet, subset: str, result_sets: Sequence[ResultSet]) -> dict[str, str]:
    config = results.config
    metric = config.benchmark.metric
    values = list(results.get_scores(config.get_score_name(config.split, subset)).values())
    summary = summarize_values(values) if values else None
    seconds = [run.seconds for run in results.runs.values()]
    return {
        "seeds": str(len(values)),
        "mean (sd)": format_spread(summary, metric) if summary else "-",
        "95% CI": format_interval(summary, metric) if summary else "",
        "train": format_mean(list(results.get_scores(config.get_score_name("train", subset)).values()), metric),
        **config.format_extra_columns(results, result_sets),
        "s a seed": f"{fmean(seconds):.1f}" if seconds else "",
        "the paper": (config.split == "test" and config.get_published_figure(subset)) or "",
    }


def _add_baselines(result_sets: Sequence[ResultSet], options: RunOptions) -> tuple[list[ResultSet], list[Config[Any]]]:
    """Return the results with each baseline after the last row that it belongs to, and the incomplete baselines."""
    requested = {compute_digest(results.settings): results for results in result_sets}
    baselines = {results: results.config.baseline for results in result_sets if results.config.baseline}
    last_users = {compute_digest(baseline.settings): results for results, baseline in baselines.items()}
    rows = []
    missing_baselines = []
    for digest, results in requested.items():
        if digest not in last_users:
            rows.append(results)
        baseline = baselines.get(results)
        if not baseline or last_users[baseline_digest := compute_digest(baseline.settings)] is not results:
            continue
        if baseline_digest in requested:
            rows.append(requested[baseline_digest])
            continue
        stored = load_results(ResultDirectory.locate(baseline, options.output_directory), options.seeds)
        if stored.runs:
            rows.append(stored)
        if len(stored.runs) < len(options.seeds):
            missing_baselines.append(baseline)
    return rows, missing_baselines


def _format_command(config: Config[Any], common_tokens: Mapping[str, Any]) -> str:
    """Return the command that runs `config` on the same seeds, into the same directory."""
    tokens = ["python", "-m", f"benchmarks.{config.benchmark.name}", "--method", config.method.name]
    for name, option in config.get_options().items():
        if option.parse is None and getattr(config, name):
            tokens.append(option.get_flag(name))
        elif name in config.tokens and name in config.settings:
            tokens += [option.get_flag(name), config.tokens[name]]
    for name in REPEATED_OPTIONS:
        if name in common_tokens:
            tokens += ["--" + name.replace("_", "-"), common_tokens[name]]
    return shlex.join(tokens + config.format_flags(config.changes))
