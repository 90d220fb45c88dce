"""What a training function can ask of the harness while it runs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pse_envs import Policy

PROGRESS_INTERVAL_SECONDS = 0.25
CURVE_POINT_COUNT = 10


def get_curve_steps(step_count: int) -> set[int]:
    """Return the one-based steps, evenly spaced up to `step_count`, at which a learning curve has its points."""
    return {step_count * point // CURVE_POINT_COUNT for point in range(1, CURVE_POINT_COUNT + 1)}


class Progress(NamedTuple):
    """A message from a worker: the completed fraction of a run."""

    run_index: int
    fraction: float


class CurvePoint(NamedTuple):
    """A message from a worker: the values of a run at one step."""

    run_index: int
    step: int
    values: dict[str, float]


type MessageSender = Callable[[Progress | CurvePoint], None]


@dataclass
class RunContext:
    """One seed of one config. A training function gets it if it has a parameter named `run_context`.

    Attributes:
        records_curve: Whether the user asked for learning curves, with `--curves` or `--tensorboard`.
        saves_model: Whether the function must set `model`.
        dependency_model: The saved model of `Method.dependency` for this seed.
        workspace: A directory for checkpoints, if the method has `Method.load`. It may not exist yet.
        fields: JSON values to add to the record.
        model: The content of the model file, which must be a ZIP archive.
        evaluation_seconds: The time spent in `evaluate` so far.
    """

    config: Any
    seed: int
    run_index: int = 0
    send_message: MessageSender = lambda _: None
    records_curve: bool = False
    saves_model: bool = False
    dependency_model: bytes | None = None
    workspace: Path | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    model: bytes | None = None
    evaluation_seconds: float = 0
    _next_progress_time: float = 0

    def report_progress(self, fraction: float) -> None:
        """Update the command's progress bar.

        Args:
            fraction: The completed fraction of the training, from 0 to 1.
        """
        if time.monotonic() >= self._next_progress_time:
            self._next_progress_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS
            self.send_message(Progress(self.run_index, float(fraction)))

    def log_scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Log to TensorBoard, if the command has `--tensorboard`. Nothing is stored in the record.

        Args:
            step: The position on the x axis.
            values: The scalars, by tag.
        """
        self.send_message(CurvePoint(self.run_index, int(step), {name: float(x) for name, x in values.items()}))

    def add_curve_point(self, step: int, policy: Policy | None = None, **values: float) -> None:
        """Append a point to the record's learning curve, and log it.

        Args:
            step: The position on the x axis.
            policy: If given, its scores on the evaluated splits are part of the point. They are not returned.
            **values: Other values, such as `loss`. Every point of a run must have the same names.

        Raises:
            ValueError: If the point is empty, or if the names differ from those of the earlier points.
        """
        point = {name: float(value) for name, value in values.items()}
        if policy is not None:
            point |= self._evaluate(policy)["scores"]
        if not point:
            raise ValueError("a curve point needs a policy or a value, such as loss=0.5")
        curve = self.fields.setdefault("curve", {name: [] for name in ("step", *point)})
        if curve.keys() != {"step", *point}:
            raise ValueError(f"every curve point must have the values {list(curve)[1:]}, not {list(point)}")
        for name, value in ({"step": int(step)} | point).items():
            curve[name].append(value)
        self.log_scalars(step, {name: value for name, value in point.items() if value is not None})

    def finish(self, policy: Policy) -> dict[str, Any]:
        """Evaluate the final `policy`, and return the fields of the record. Only the harness calls this."""
        if not callable(policy):
            raise TypeError(
                f"{self.config.method.name} must return a function from observations to actions, not {policy!r}"
            )
        evaluation = self._evaluate(policy)
        return evaluation | self.fields | {"scoring_seconds": self.evaluation_seconds}

    def _evaluate(self, policy: Policy) -> dict[str, Any]:
        start_time = time.perf_counter()
        evaluation: dict[str, Any] = resolve_name(self.config.benchmark.evaluate)(policy, self.config, self.seed)
        self.evaluation_seconds += time.perf_counter() - start_time
        return evaluation
