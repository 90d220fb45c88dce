"""Evaluating an SB3 model on training and held-out splits while it trains."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common import logger
from stable_baselines3.common.callbacks import BaseCallback

from pse_agents.sb3.policy import GreedyPolicy, greedy_policy

MAX_MAP_SIZE = 200


class SplitScoreCallback(BaseCallback):
    """Logs `eval/<split>_solved_percent` and `eval/<split>_return` at the start, periodically, and at the end.

    If tasks start with two numbers, as the jumping task's do, TensorBoard also gets `eval/map` of the solved ones.

    Args:
        score: A function of (policy, split) that returns per-task `tasks`, `returns` and `successes` (or None) as
            attributes, such as `lambda policy, split: pse_envs.evaluate(policy, env, split)`.
        splits: The splits to evaluate. The first is marked on the map as the training split.
        every: The number of environment steps between evaluations.

    Attributes:
        history: For each evaluation, the step and the result of `score` by split.

    Raises:
        ValueError: If `every` is less than 1, or `splits` is empty.
    """

    def __init__(
        self,
        score: Callable[[GreedyPolicy, str], Any],
        splits: Sequence[str] = ("train", "validation"),
        every: int = 20_000,
    ) -> None:
        super().__init__()
        if every < 1 or not splits:
            raise ValueError(f"every must be at least 1 and splits must not be empty, not {every!r} and {splits!r}")
        self.score = score
        self.splits = [splits] if isinstance(splits, str) else list(splits)
        self.every = every
        self.history: list[tuple[int, dict[str, Any]]] = []

    def _on_training_start(self) -> None:
        self._evaluate_splits()

    def _on_step(self) -> bool:
        if self.num_timesteps // self.every > self.history[-1][0] // self.every:
            self._evaluate_splits()
        return True

    def _on_training_end(self) -> None:
        if self.history[-1][0] == self.model.num_timesteps:
            self.history.pop()  # That evaluation preceded the last update.
        self._evaluate_splits()

    def _evaluate_splits(self) -> None:
        results = {split: self.score(greedy_policy(self.model), split) for split in self.splits}
        self.history.append((self.model.num_timesteps, results))
        for split, scores in results.items():
            if scores.successes is not None:
                self.logger.record(f"eval/{split}_solved_percent", 100 * float(np.mean(scores.successes)))
            self.logger.record(f"eval/{split}_return", float(np.mean(scores.returns)))
        outputs = self.logger.output_formats
        has_tensorboard = any(isinstance(output, logger.TensorBoardOutputFormat) for output in outputs)
        if has_tensorboard and all(map(_can_plot_map, results.values())):
            figure = logger.Figure(plot_solved_map(results), close=False)
            self.logger.record("eval/map", figure, exclude=("stdout", "log", "json", "csv"))
        self.logger.dump(self.model.num_timesteps)


def plot_solved_map(results: Mapping[str, Any]) -> Figure:
    """Plot the percentage of solved tasks over the first two task coordinates.

    Args:
        results: The scores of each split. The tasks of the first split are marked.

    Returns:
        The figure.
    """
    cells = defaultdict(list)
    for scores in results.values():
        for task, success in zip(scores.tasks, scores.successes, strict=True):
            cells[tuple(task[:2])].append(100 * success)
    x_values, y_values = (_list_axis_values(coordinates) for coordinates in zip(*cells, strict=True))
    solved_percent = [[np.mean(cells.get((x, y), np.nan)) for x in x_values] for y in y_values]
    first_split, first_scores = next(iter(results.items()))
    labels = getattr(first_scores.tasks[0], "_fields", ("task[0]", "task[1]"))

    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel=labels[0], ylabel=labels[1], title=f"dots: {first_split} tasks", facecolor="0.85")
    figure.colorbar(axes.pcolormesh(x_values, y_values, solved_percent, vmin=0, vmax=100), label="% solved")
    axes.scatter(*zip(*(task[:2] for task in first_scores.tasks), strict=True), color="white", edgecolors="black")
    return figure


def _list_axis_values(values: Sequence[Any]) -> Sequence[Any]:
    """Return the distinct `values` and the integers between them, so that cells with no task appear as gaps."""
    if all(isinstance(value, int) for value in values) and max(values) - min(values) < MAX_MAP_SIZE:
        return range(min(values), max(values) + 1)
    return sorted(set(values))


def _can_plot_map(scores: Any) -> bool:
    return scores.successes is not None and all(map(_has_two_coordinates, scores.tasks))


def _has_two_coordinates(task: Any) -> bool:
    return isinstance(task, tuple | list) and len(task) >= 2 and all(isinstance(value, Real) for value in task[:2])
