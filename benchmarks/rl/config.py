"""The options of the RL benchmark."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.options import make_choice_option
from benchmarks.jumping.config import AUGMENTATIONS, JumpingConfig
from benchmarks.rl.hyperparameters import Hyperparameters


@dataclass(frozen=True, kw_only=True)
class RLConfig(JumpingConfig[Hyperparameters]):
    """A config of the RL benchmark."""

    augment: str = make_choice_option(
        AUGMENTATIONS,
        "The augmentation of auxiliary batches. Rollouts are never augmented.",
        is_swept=True,
        preset_values=AUGMENTATIONS,
    ).as_field("shift")

    def __post_init__(self) -> None:
        if not self.method.baseline:  # Such a method has no auxiliary batches.
            object.__setattr__(self, "augment", "none")

    @property
    def preset_key(self) -> Hashable:
        return self.augment

    @property
    def labels(self) -> dict[str, Any]:
        return {"method": self.method.name, "grid": self.grid, "augment": self.augment, "colored": self.colored}

    @property
    def caption(self) -> str:
        return self.method.name if self.augment == "none" else f"{self.method.name} + {self.augment}"
