"""The report's figures of the method itself, which need no results."""

import gymnasium as gym
import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.grid.methods import PAPER
from benchmarks.grid.oracle import GAMMA, compute_state_metric
from benchmarks.harness.plots import make_panels
from pse_agents import policy_similarity_metric, rand_conv
from pse_envs import collect_demonstrations, get_jumping_id

POSITIONS = (25, 45)
HEIGHT = 10
KERNEL_COUNT = 6


def plot_metric_matrices() -> Figure:
    """Return four distances between the expert's states in two tasks."""
    env = gym.make(get_jumping_id("wide"), obs_type="index", train_tasks=[(position, HEIGHT) for position in POSITIONS])
    x, y = collect_demonstrations(env)
    automaton = env.get_wrapper_attr("automaton")
    exact = compute_state_metric(automaton, (x["task"], y["task"]))
    classes_x, classes_y = (exact.classes[episode["observations"]] for episode in (x, y))
    gap_x, gap_y = (episode["task"].position - automaton.x[episode["observations"]] for episode in (x, y))
    matrices = {
        "true similarity": (np.abs(gap_x[:, None] - gap_y), "difference in distance to the obstacle"),
        "PSM": (policy_similarity_metric(x["actions"], y["actions"], GAMMA), "distance"),
        "bisimulation": (exact.distances[classes_x[:, None], classes_y], "distance"),
        "π*-bisimulation": (policy_similarity_metric(x["rewards"], y["rewards"], GAMMA), "distance"),
    }
    figure, panels = make_panels(len(matrices), 2, 3.9, 3.5)
    for axes, (title, (matrix, unit)) in zip(panels, matrices.items(), strict=True):
        figure.colorbar(axes.imshow(matrix, origin="lower", cmap="viridis"), label=unit, shrink=0.85)
        jumps = axes.scatter(y["actions"].argmax(), x["actions"].argmax(), 70, "none", edgecolors="white", lw=1.5)
        axes.set(title=title, ylabel=f"step, obstacle at {POSITIONS[0]}", xlabel=f"step, obstacle at {POSITIONS[1]}")
    figure.legend([jumps], ["the two states that must jump"], loc="outside lower center", facecolor="0.7")
    return figure


def plot_randconv_on_colors() -> Figure:
    """Return a red and a green task under several of the paper's RandConv kernels."""
    env = gym.make(get_jumping_id("wide", colored=True))
    frames = np.array([env.reset(options={"task": (25, 15, color)})[0] for color in ("red", "green")])
    images = torch.tensor(frames).permute(0, 3, 1, 2) / 255
    generator = torch.Generator().manual_seed(0)
    views = [
        rand_conv(images, PAPER["kernel_size"], skip=0, per_sample=False, generator=generator)
        for _ in range(KERNEL_COUNT)
    ]
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    columns = figure.subplots(2, 1 + KERNEL_COUNT, subplot_kw={"xticks": [], "yticks": []}).T
    for index, (column, view) in enumerate(zip(columns, [images, *views], strict=True)):
        column[0].set_title(f"kernel {index}" if index else "original")
        for axes, image in zip(column, (0.5 + view / (2 * view.abs().max())) if index else view, strict=True):
            axes.imshow(image.permute(1, 2, 0).numpy())
    for axes, label in zip(columns[0], ("red: jump", "green: walk on"), strict=True):
        axes.set_ylabel(label)
    return figure
