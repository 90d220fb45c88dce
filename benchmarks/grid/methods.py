"""The methods of the grid benchmark, and their presets. A preset is the same on all three grids."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from benchmarks.grid.hyperparameters import (
    Auxiliary,
    ColorMixing,
    Contrastive,
    Hyperparameters,
    RandConv,
    Regression,
    Shift,
)
from benchmarks.harness.benchmark import Method
from benchmarks.jumping.config import AUGMENTATIONS

type Values = Mapping[str, Any]


class PresetKey(NamedTuple):
    """The options that select a method's default hyperparameters."""

    preset: str
    augment: str
    colored: bool


AUGMENTATION_GROUPS: dict[str, Values] = {"none": {}, "randconv": {"randconv": RandConv()}, "shift": {"shift": Shift()}}

# What all methods share. Values that are not named are the defaults in hyperparameters.py.
FAST: dict[str, Values] = {
    "none": {"steps": 800, "approach_weight": 25.0, "learning_rate": 3.5e-3, "weight_decay": 0.3},
    "randconv": {
        "padding": "valid",
        "steps": 900,
        "batch_size": 32,
        "approach_weight": 18.0,
        "learning_rate": 3e-3,
        "weight_decay": 0.1,
    },
    "shift": {},
}
FAST_COLORED_STEPS = {"none": 800, "randconv": 1800, "shift": 2000}
PAPER: Values = {
    "channels": (32, 64, 64),
    "hidden": 256,
    "steps": 8000,
    "batch_size": 256,
    "jump_share": 0.5,
    "warmup_steps": 0,
    "cooldown": 0.0,
    "epoch_decay": 0.999,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-7,
    "weight_decay": 0.0,
    "loss": "cme",
    "regress": "pair",
    "gamma": 0.999,
    "beta": 0.01,
    "projection": "relu",
    "kernel_size": 2,
    "skip": 0.1,
    "kernels": "shared",
    "eval_samples": 5,
}
PAPER_COLORED_STEPS = 16_000
# The paper's loss is weighted. The authors' commands leave the weights off, but none of them is without RandConv.
WEIGHTED: Values = {"loss": "cme-weighted"}

# Only the auxiliary loss should shape the convolutions, hence the large alpha. Adam cancels it in the later layers.
POOLED_PROJECTION: Values = {"reads": "pooled", "alpha": 300.0, "gamma": 0.9, "beta": 0.05, "temperature": 1.2}


class PaperValues(NamedTuple):
    """A method's own values in the `paper` preset, with and without an augmentation, on gray and colored tasks."""

    augmented: Values
    augmented_colored: Values
    unaugmented: Values
    unaugmented_colored: Values

    @classmethod
    def from_values(cls, **values: Any) -> PaperValues:
        """Return the same `values` for all four cases."""
        return cls(values, values, values, values)


def make_method(
    name: str, groups: Hyperparameters, paper: PaperValues, fast: Mapping[str, Values] | None = None
) -> Method:
    """Return an imitation method with all its presets.

    Args:
        name: The name of the method.
        groups: The groups that the method uses, other than the augmentation's.
        paper: The method's own values in the `paper` preset.
        fast: The method's own values in the `fast` preset, by augmentation.
    """
    presets = {}
    for augment, colored in product(AUGMENTATIONS, (False, True)):
        hyperparameters = replace(groups, **AUGMENTATION_GROUPS[augment])
        if colored and hyperparameters.randconv:
            hyperparameters = replace(hyperparameters, color_mixing=ColorMixing())
        fast_values = {**FAST[augment], **(fast[augment] if fast else {})}
        if colored:
            fast_values["steps"] = FAST_COLORED_STEPS[augment]
            method_values = paper.unaugmented_colored if augment == "none" else paper.augmented_colored
            paper_values = {**PAPER, **method_values, "steps": PAPER_COLORED_STEPS}
        else:
            paper_values = {**PAPER, **(paper.unaugmented if augment == "none" else paper.augmented)}
        presets[PresetKey("fast", augment, colored)] = hyperparameters.override(fast_values)
        presets[PresetKey("paper", augment, colored)] = hyperparameters.override(paper_values)
    return Method(
        name,
        "benchmarks.grid.train:train",
        presets,
        baseline="imitation" if groups.auxiliary else None,
        is_ensemble=True,
        has_optional_curve=True,
        model_suffix=".pt",
    )


METHODS = (
    make_method(
        "dropout-l2",
        Hyperparameters().override({"dropout": 0.3, "l2": 4.3e-4}),
        PaperValues.from_values(learning_rate=4e-3),
    ),
    Method(
        "bisim-transfer", "benchmarks.grid.oracle:train", uses_demonstrations=False, uses_device=False, is_oracle=True
    ),
    make_method(
        "imitation",
        Hyperparameters(),
        PaperValues(
            augmented={"learning_rate": 7e-3},
            augmented_colored={"learning_rate": 5e-3},
            unaugmented={"learning_rate": 3.2e-3, "l2": 1e-5},
            unaugmented_colored={"learning_rate": 6e-3, "l2": 7e-5},
        ),
    ),
    make_method(
        "bisim-l2",
        Hyperparameters(auxiliary=Auxiliary(alpha=1e-6), regression=Regression(), bisimulation=True),
        PaperValues.from_values(learning_rate=1e-4),
    ),
    make_method(
        "bisim-cme",
        Hyperparameters(auxiliary=Auxiliary(), contrastive=Contrastive(), bisimulation=True),
        PaperValues.from_values(learning_rate=4.7e-4, temperature=0.5, alpha=0.1),
        fast={"none": POOLED_PROJECTION, "randconv": {"alpha": 0.15, "beta": 0.5}, "shift": {"alpha": 0.15}},
    ),
    make_method(
        "psm-l2",
        Hyperparameters(auxiliary=Auxiliary(alpha=3e-3), regression=Regression()),
        PaperValues.from_values(learning_rate=5e-4, alpha=0.1),
    ),
    make_method(
        "pse",
        Hyperparameters(auxiliary=Auxiliary(), contrastive=Contrastive()),
        PaperValues(
            augmented={"learning_rate": 2.6e-3, "temperature": 0.5, "alpha": 5.0},
            augmented_colored={"learning_rate": 2.6e-3, "temperature": 0.5, "alpha": 5.0},
            unaugmented={"learning_rate": 3.2e-3, "l2": 1e-5, "temperature": 1.0, "alpha": 10.0, **WEIGHTED},
            unaugmented_colored={"learning_rate": 6e-3, "l2": 7e-5, "temperature": 0.5, "alpha": 5.0, **WEIGHTED},
        ),
        fast={"none": POOLED_PROJECTION, "randconv": {"alpha": 0.5, "beta": 0.5}, "shift": {}},
    ),
)
