"""The options of the grid benchmark."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from benchmarks.grid import published
from benchmarks.grid.hyperparameters import Hyperparameters, Suboptimality
from benchmarks.grid.methods import PresetKey
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import FRACTION, Option, make_choice_option
from benchmarks.jumping.config import AUGMENTATIONS, JumpingConfig

FRAME_STACK = 2
PRESETS = ("fast", "paper")
MAX_SUBOPTIMAL_TASKS = 100  # Each task has its own mistakes, and so its own rows in the distance table.


@dataclass(frozen=True, kw_only=True)
class GridConfig(JumpingConfig[Hyperparameters]):
    """A config of the grid benchmark. The oracle and custom methods ignore the options declared here."""

    augment: str = make_choice_option(
        AUGMENTATIONS, "The image augmentation.", is_swept=True, preset_values=AUGMENTATIONS
    ).as_field("randconv")
    preset: str = make_choice_option(
        PRESETS,
        "fast takes seconds a seed. paper has the paper's hyperparameters, and takes minutes.",
        preset_values=PRESETS,
    ).as_field("fast")
    epsilon: float = Option(
        "Take the PSM from a policy that is wrong with this probability. Imitation stays optimal.",
        FRACTION.make_parser(float),
        "FLOAT",
        is_swept=True,
    ).as_field(0.0)
    mistakes: str = make_choice_option(
        ("sampled", "expected"),
        "With --epsilon: compare wrong actions, sampled once for each seed, or the policy's probabilities.",
        is_swept=True,
    ).as_field("sampled")

    def __post_init__(self) -> None:
        if not self.has_preset:
            object.__setattr__(self, "augment", "none")
        defaults = super().default_hyperparameters
        if not (self.has_preset and defaults.auxiliary) or defaults.bisimulation:
            object.__setattr__(self, "epsilon", 0.0)

    @classmethod
    def check_options(cls, given: Mapping[str, Sequence[Any]], configs: Sequence[Self]) -> None:
        suboptimal_configs = [config for config in configs if config.epsilon]
        if not suboptimal_configs and any(given.get("epsilon", ())):
            raise UsageError("--epsilon would change nothing: it needs --method pse or psm-l2")
        if not suboptimal_configs and "expected" in given.get("mistakes", ()):
            raise UsageError("--mistakes would change nothing: it needs an --epsilon above 0")
        if any(len(config.train_tasks or ()) > MAX_SUBOPTIMAL_TASKS for config in suboptimal_configs):
            raise UsageError(f"--epsilon works on grids of at most {MAX_SUBOPTIMAL_TASKS} training tasks")

    @property
    def has_preset(self) -> bool:
        return isinstance(self.method.hyperparameters, Mapping)

    @property
    def preset_key(self) -> Hashable:
        return PresetKey(self.preset, self.augment, self.colored)

    @property
    def default_hyperparameters(self) -> Hyperparameters:
        defaults = super().default_hyperparameters
        return replace(defaults, suboptimality=Suboptimality(self.epsilon, self.mistakes)) if self.epsilon else defaults

    @property
    def labels(self) -> dict[str, Any]:
        labels: dict[str, Any] = {"method": self.method.name, "grid": self.grid, "augment": self.augment}
        if self.has_preset:
            labels["preset"] = self.preset
        if self.epsilon:
            labels |= {"epsilon": self.epsilon, "mistakes": self.mistakes}
        return labels | {"colored": self.colored}

    @property
    def title(self) -> str:
        """The method's name, with its epsilon if it has one."""
        return f"{self.method.name} (epsilon {self.epsilon:g}, {self.mistakes})" if self.epsilon else self.method.name

    @property
    def caption(self) -> str:
        return self.title if self.augment == "none" else f"{self.title} + {self.augment}"

    @property
    def frame_stack(self) -> int:
        return 1 if self.method.is_oracle else FRAME_STACK

    @property
    def obs_type(self) -> str:
        return "index" if self.method.is_oracle else "pixels"

    @property
    def notes(self) -> list[str]:
        if not self.has_preset:
            return super().notes
        if self.preset == "fast" or self.changes:
            return ["These are not the paper's hyperparameters."]
        if not published.get_summary(self.method.name, self.augment, "wide"):
            return ["The paper has no such row: these are its nearest hyperparameters."]
        return []

    def get_published_figure(self, subset: str = "") -> str | None:
        color = subset if self.colored else "white"
        return published.format_figure(self.method.name, self.augment, self.grid, color, self.epsilon)
