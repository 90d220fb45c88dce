"""The report's sections on the grid benchmark: imitation, colors, a suboptimal policy, and the metrics."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from benchmarks.grid import published
from benchmarks.grid.embeddings import plot_embeddings, select_embedded_runs
from benchmarks.grid.illustrations import plot_metric_matrices, plot_randconv_on_colors
from benchmarks.grid.plots import plot_color_bars, plot_epsilon_curves
from benchmarks.harness.results import ResultSet, group_results
from benchmarks.harness.statistics import compare_with_summary
from benchmarks.harness.tables import escape_markdown, format_estimate
from benchmarks.jumping.config import AUGMENTATIONS, SOLVED_PERCENT
from benchmarks.jumping.plots import plot_solve_maps
from benchmarks.jumping.report import make_measurements, write_grid_tables
from benchmarks.report.page import Page
from benchmarks.report.sections import Measurement, get_rank, write_heading, write_overview
from pse_envs.jumping.grids import GRIDS

MAX_MAPS_PER_FIGURE = 18
PRESET_TITLES = {"paper": "the paper preset", "fast": "the fast preset", None: "methods with no preset"}
ABLATIONS = {
    "bisim-l2": ("π*-bisimulation", "l2 embedding"),
    "bisim-cme": ("π*-bisimulation", "contrastive embedding"),
    "psm-l2": ("PSM", "l2 embedding"),
    "pse": ("PSM", "contrastive embedding"),
}

METRICS_TEXT = """\
Distances between the expert's states in two tasks. Dark is near. True similarity is an equal distance to the obstacle.
The PSM is 0 between such states, and between states that have both jumped. π\\*-bisimulation is 0 at equal time steps,
even where one state must jump and the other must not."""


def write_sections(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add a section for each preset on gray and on colored tasks, and one for suboptimal policies."""
    result_sets = sorted(result_sets, key=_get_sort_key)
    split = result_sets[0].config.split
    optimal = [results for results in result_sets if not results.config.epsilon]
    groups = group_results(optimal, lambda config: (config.colored, config.labels.get("preset")))
    for colored in (False, True):
        for preset in PRESET_TITLES:
            if (colored, preset) in groups:
                _write_preset_section(page, groups[colored, preset], preset)
    if any(colored for colored, _ in groups):
        page.add_text("RandConv mixes the channels, so the same color can call for either action:")
        page.add_figure(plot_randconv_on_colors(), "randconv colors", "Red and green obstacles under RandConv")
    if suboptimal := [results for results in result_sets if results.config.epsilon]:
        write_heading(page, "PSM from a suboptimal policy", suboptimal[0], "Imitation stays optimal.")
        write_grid_tables(page, suboptimal, _measure_results)
        page.add_figure(plot_epsilon_curves(suboptimal, optimal), f"epsilon {split}", "Tasks solved against epsilon")
    if split == "test":
        _write_metrics_section(page, result_sets)


def _get_sort_key(results: ResultSet) -> Any:
    config = results.config
    return (
        get_rank(config.augment, AUGMENTATIONS),
        get_rank(config.method.name, config.benchmark.method_names),
        (config.preset, config.labels.get("mistakes", ""), config.epsilon),
        get_rank(config.grid, GRIDS),
        results.variant,
    )


def _write_preset_section(page: Page, result_sets: Sequence[ResultSet], preset: str | None) -> None:
    config = result_sets[0].config
    remarks = []
    if preset == "fast":
        remarks.append("These are not the paper's hyperparameters, and its figures are shown only for comparison.")
    remarks.extend(dict.fromkeys(item.config.notes[0] for item in result_sets if item.config.method.is_oracle))
    topic = "Colors" if config.colored else "Imitation"
    write_heading(page, f"{topic}: {PRESET_TITLES[preset]}", result_sets[0], *remarks)
    write_grid_tables(page, result_sets, _measure_results)
    name = f"{'colors' if config.colored else ''} {preset or ''} {config.split}"
    if config.colored:
        page.add_figure(plot_color_bars(result_sets), name, "Red and green tasks solved")
    else:
        _write_ablation_tables(page, result_sets)
    for grid, group in group_results(result_sets, lambda config: config.grid).items():
        for batch in batched(group, MAX_MAPS_PER_FIGURE // max(1, len(config.subsets)), strict=False):
            page.add_figure(plot_solve_maps(batch), f"map {name} {grid}", f"Solve rates on the {grid} grid")


def _measure_results(results: ResultSet) -> list[Measurement]:
    config = results.config
    labels = {"preset": config.preset} if config.epsilon else {}
    return make_measurements(results, config.title, {"minus the paper": _compare_with_paper(results)}, **labels)


def _compare_with_paper(results: ResultSet) -> str:
    """Return the difference from the paper, for a rerun of the paper's own experiment."""
    config = results.config
    summary = published.get_summary(config.method.name, config.augment, config.grid)
    is_rerun = config.labels.get("preset") == "paper" and not (config.epsilon or config.colored or config.changes)
    if not (summary and is_rerun and config.split == "test"):
        return ""
    values = list(results.get_scores("test_solved_percent").values())
    return format_estimate(compare_with_summary(values, *summary, published.SEED_COUNT), SOLVED_PERCENT, is_signed=True)


def _write_ablation_tables(page: Page, result_sets: Sequence[ResultSet]) -> None:
    """Add the paper's table of metric by embedding, wherever all four of its methods have run."""
    unchanged = [results for results in result_sets if not results.variant]
    for (grid, augment), group in group_results(unchanged, lambda config: (config.grid, config.augment)).items():
        methods = {results.config.method.name: results for results in group}
        if methods.keys() >= ABLATIONS.keys():
            page.add_text(f"Metric by embedding, on the {escape_markdown(grid)} grid with augmentation `{augment}`:")
            cells = ABLATIONS.items()
            measurements = [Measurement(methods[name], {"metric": metric}, loss) for name, (metric, loss) in cells]
            write_overview(page, measurements, subject=f"{grid} grid, {augment}")


def _write_metrics_section(page: Page, result_sets: Sequence[ResultSet]) -> None:
    page.add_text(f"### Metrics and embeddings\n\n{METRICS_TEXT}")
    page.add_figure(plot_metric_matrices(), "metrics", "Four distances between the states of two tasks")
    if runs := select_embedded_runs(result_sets):
        page.add_text("UMAP of the representations of the expert's states, in training and test tasks:")
        page.add_figure(plot_embeddings(runs), "embeddings", "UMAP of the representations")
    else:
        page.add_text("To see the embeddings, run with `--save-models`, and install the `figures` extra.")
