"""The options of a benchmark on the jumping task."""

from dataclasses import dataclass
from typing import Any

from benchmarks.harness.benchmark import Metric
from benchmarks.harness.config import Config
from benchmarks.harness.hyperparameters import Hyperparameters
from benchmarks.harness.options import Option, expand_path, format_choices
from benchmarks.jumping.task_files import read_task_file
from pse_envs import get_jumping_id
from pse_envs.jumping.grids import COLORS, GRIDS

AUGMENTATIONS = ("none", "randconv", "shift")
SOLVED_PERCENT = Metric("solved_percent", "% of {split} tasks solved", limits=(-3, 103))


def parse_grid(token: str, flag: str) -> dict[str, Any]:
    """Return the fields of a config for a value of `--grid`.

    Raises:
        ValueError: If `token` is neither a built-in grid nor a valid task file.
    """
    if token.lower() in GRIDS:
        return {"grid": token.lower()}
    path = expand_path(token)
    if not path.is_file():
        raise ValueError(f"unknown {flag} {token!r}: choose from {', '.join(GRIDS)}, or name a file of training tasks")
    return {"grid": f"./{path.name}" if path.name.lower() in GRIDS else path.name, "train_tasks": read_task_file(path)}


@dataclass(frozen=True, kw_only=True)
class JumpingConfig[HyperparametersT: Hyperparameters](Config[HyperparametersT]):
    """A config on the jumping task.

    Attributes:
        train_tasks: The (position, height) of each training task, if `grid` names a file.
    """

    grid: str = Option(
        "The 18 training tasks. Each seed samples its own random grid. A file lists positions and heights.",
        parse_grid,
        format_choices([*GRIDS, "FILE"]),
        is_swept=True,
    ).as_field("wide")
    colored: bool = Option(
        "Use red obstacles, to jump over, and green ones, to walk into.", preset_values=(False, True)
    ).as_field(False)
    train_tasks: tuple[tuple[int, int], ...] | None = None

    @property
    def env_id(self) -> str:
        return get_jumping_id("wide" if self.train_tasks else self.grid, self.colored)

    @property
    def conditions(self) -> dict[str, Any]:
        conditions = super().conditions | {"env_id": self.env_id}
        if self.train_tasks:
            conditions["train_tasks"] = self.train_tasks
        return conditions

    @property
    def subsets(self) -> tuple[str, ...]:
        return COLORS if self.colored else ()

    @property
    def frame_stack(self) -> int:
        """The number of frames in an observation of the policy."""
        return 1

    @property
    def obs_type(self) -> str:
        """The environment's `obs_type`."""
        return "pixels"
