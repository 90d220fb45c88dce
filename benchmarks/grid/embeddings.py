"""UMAP of the saved networks' representations of the expert's states."""

import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.grid.config import FRAME_STACK
from benchmarks.grid.models import load_model
from benchmarks.harness.plots import format_caption, make_panels
from benchmarks.harness.results import ResultSet, StoredRun
from pse_envs import collect_demonstrations

METHOD_NAMES = ("pse", "psm-l2", "bisim-cme")
TASK_STRIDE = 7  # About 40 tasks, with every position and height among them.
MAX_PANEL_COUNT = 9
MISSING_UMAP_MESSAGE = 'Left out: the embeddings need UMAP. Run pip install ".[figures]" in a clone of pse'

type EmbeddedRun = tuple[ResultSet, StoredRun]


def select_embedded_runs(result_sets: Sequence[ResultSet]) -> list[EmbeddedRun]:
    """Return one run with a `umap` field for each result set of `METHOD_NAMES` that has one or has a saved model.

    A newly computed field is added to the run, so that an archive keeps it.
    """
    candidates = []
    for results in sorted((item for item in result_sets if item.config.method.name in METHOD_NAMES), key=_get_sort_key):
        runs = (results.runs[seed] for seed in results.seeds)
        if run := next((run for run in runs if run.model_path or "umap" in run.field_names), None):
            candidates.append((results, run))
    selected = []
    for results, run in candidates[:MAX_PANEL_COUNT]:
        if "umap" not in run.field_names:
            if not find_spec("umap"):
                print(MISSING_UMAP_MESSAGE, file=sys.stderr)
                continue
            assert run.model_path
            try:
                results.runs[run.seed] = run.add_fields({"umap": _project_representations(run.model_path)})
            except ValueError as error:
                print(f"{error}: its embedding is left out", file=sys.stderr)
                continue
        selected.append((results, results.runs[run.seed]))
    return selected


def plot_embeddings(runs: Sequence[EmbeddedRun]) -> Figure:
    """Return a scatter plot for each of `runs`, colored by the distance to the obstacle."""
    figure, panels = make_panels(len(runs), 3, 3.2, 3.2)
    for axes, (results, run) in zip(panels, runs, strict=True):
        points = run.load_record()["umap"]
        markers = axes.scatter(points["x"], points["y"], 7, points["gap"], cmap="viridis", lw=0)
        title = format_caption(results, results.config.grid, results.config.preset, f"seed {run.seed}", width=26)
        axes.set(title=title, xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
    figure.colorbar(markers, ax=panels, label="pixels to the obstacle (below 0: past it)")
    return figure


def _get_sort_key(results: ResultSet) -> tuple[bool, str, str, str, int]:
    config = results.config
    is_variant = bool(results.variant or config.epsilon)
    return is_variant, config.preset, config.grid, config.augment, METHOD_NAMES.index(config.method.name)


def _project_representations(model_path: Path) -> dict[str, list[float]]:
    policy, env = load_model(model_path)
    episodes = collect_demonstrations(env, "all", frame_stack=FRAME_STACK)[::TASK_STRIDE]
    representations = policy.compute_representations(np.concatenate([item["observations"] for item in episodes]))
    with warnings.catch_warnings(action="ignore"):  # UMAP warns about threads and about a disconnected graph.
        from umap import UMAP

        x, y = UMAP(random_state=0).fit_transform(representations).astype(float).round(2).T.tolist()
    # The expert moves one pixel at every step.
    gaps = [episode["task"].position - step for episode in episodes for step in range(len(episode["actions"]))]
    return {"x": x, "y": y, "gap": gaps}
