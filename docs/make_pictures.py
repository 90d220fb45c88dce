"""Regenerate the images in docs/pictures: `python docs/make_pictures.py`."""

from pathlib import Path
from statistics import fmean
from typing import Literal

import gymnasium as gym
import numpy as np
import tyro
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.jumping.plots import compute_solve_rates
from benchmarks.report.loading import load_result_sets
from pse_envs.dmc.settings import PAPER_TASKS
from pse_envs.jumping.grids import GRID_HEIGHTS, GRID_POSITIONS

SCALE = 3
GAP = 4
FRAME_MS = 50
PAUSE_MS = 700
OUTPUT_DIRECTORY = Path(__file__).with_name("pictures")
RESULTS_DIRECTORY = Path(__file__).with_name("results")
GAIN_LABELS = {"method": "pse", "grid": "wide", "augment": "none", "preset": "fast", "colored": False}
GIFS = {
    "jumping.gif": ("pse_envs:PSE/Jumping-Wide-v0", [(20, 10), (33, 15), (45, 20)]),
    "colored-jumping.gif": ("pse_envs:PSE/ColoredJumping-Wide-v0", [(30, 10, "red"), (30, 10, "green")]),
}


def save_expert_gif(path: Path, env_id: str, tasks: list[tuple]) -> None:
    """Write to `path` an animation of the expert on the `tasks` of `env_id`, side by side."""
    envs = gym.make_vec(env_id, len(tasks), render_mode="rgb_array")
    envs.reset(options={"task": tasks})
    images = []
    done = False
    while not done:
        padded_frames = [np.pad(frame, ((1, 1), (GAP, GAP), (0, 0)), constant_values=60) for frame in envs.render()]
        images.append(Image.fromarray(np.hstack(padded_frames).repeat(SCALE, axis=0).repeat(SCALE, axis=1)))
        done = envs.step(envs.expert_action())[2].all()
    durations = [FRAME_MS] * (len(images) - 1) + [PAUSE_MS]
    images[0].save(path, save_all=True, append_images=images[1:], duration=durations, loop=0)


def save_dmc_figure(path: Path) -> None:
    """Write to `path` a grid with one frame of each DM Control task at each difficulty."""
    difficulties = ("none", "paper", "easy", "medium", "hard")
    figure = Figure(figsize=(9, 7.6), layout="constrained")
    panels = figure.subplots(len(difficulties), len(PAPER_TASKS), subplot_kw={"xticks": [], "yticks": []})
    for row, difficulty in enumerate(difficulties):
        panels[row, 0].set_ylabel(difficulty, size=12)
        for column, task in enumerate(PAPER_TASKS.values()):
            with gym.make(task.env_id, difficulty=difficulty) as env:
                panels[row, column].imshow(env.reset(seed=10 * row + column)[0])
            panels[0, column].set_title(task.name, size=11)
    figure.savefig(path, dpi=100)


def save_gain_figure(path: Path) -> None:
    """Write to `path` the solve rate of each task without PSE and with it, from the records of `GAIN_LABELS`."""
    (pse_results,) = [
        results
        for results in load_result_sets([RESULTS_DIRECTORY])
        if results.config.benchmark.name == "grid" and results.config.labels == GAIN_LABELS and not results.variant
    ]
    figure = Figure(figsize=(9, 2.75), layout="compressed")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, results, name in zip(panels, (pse_results.baseline, pse_results), ("Without", "With"), strict=True):
        rates, training_fractions = compute_solve_rates(results.iterate_field("outcomes"), "test", "white")
        cells = axes.pcolormesh(
            GRID_POSITIONS, GRID_HEIGHTS, rates, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.5
        )
        rows, columns = training_fractions.nonzero()
        markers = axes.scatter(
            columns + GRID_POSITIONS.start, rows + GRID_HEIGHTS.start, 26, "orange", linewidths=0, label="training task"
        )
        solved_percent = fmean(results.get_scores("test_solved_percent").values())
        axes.set_title(f"{name} PSE: {solved_percent:.1f}% of unseen tasks solved", size=12)
        axes.set(xlabel="obstacle position", xticks=GRID_POSITIONS[::5], yticks=GRID_HEIGHTS[::5], aspect="equal")
    panels[0].set_ylabel("floor height")
    figure.colorbar(cells, ax=panels, label="% of seeds that solve it", pad=0.02)
    description = f"Jumping task, wide grid, no augmentation, pse's fast preset, {len(pse_results.runs)} seeds"
    figure.legend([markers], [f"training task      {description}"], loc="outside lower center", frameon=False)
    figure.savefig(path, dpi=150, bbox_inches="tight")


def save_pictures(only: Literal["gain", "environments"] | None = None) -> None:
    """Regenerate the images in docs/pictures.

    Args:
        only: The images to regenerate. By default, all. Those of the environments need DM Control.
    """
    if only != "environments":
        save_gain_figure(OUTPUT_DIRECTORY / "gain.png")
    if only != "gain":
        save_dmc_figure(OUTPUT_DIRECTORY / "dmc.png")
        for name, (env_id, tasks) in GIFS.items():
            save_expert_gif(OUTPUT_DIRECTORY / name, env_id, tasks)


if __name__ == "__main__":
    tyro.cli(save_pictures)
