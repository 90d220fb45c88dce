"""The hyperparameters of the LQR benchmark. `methods.py` holds the presets."""

from dataclasses import dataclass

from benchmarks.harness import hyperparameters
from benchmarks.harness.hyperparameters import define_hyperparameter
from benchmarks.harness.options import FRACTION, NON_NEGATIVE, POSITIVE, make_bounds


@dataclass(frozen=True)
class Optimization:
    steps: int = define_hyperparameter(300, make_bounds(1, 10**7), "Gradient steps. In ipo, each task takes this many.")
    learning_rate: float = define_hyperparameter(1e-3, POSITIVE, "The optimizer's rate.")
    optimizer: str = define_hyperparameter("adam", ["adam", "sgd"], "Adam, or plain gradient descent.")


@dataclass(frozen=True)
class Layers:
    width: int = define_hyperparameter(200, make_bounds(1, 2048), "Rows of K1, in K = K2 K1.")
    init_scale: float = define_hyperparameter(1e-3, POSITIVE, "Factor on the orthogonal initial weights.")


@dataclass(frozen=True)
class Sparsity:
    l1: float = define_hyperparameter(1.0, NON_NEGATIVE, "Weight on the sum of the weights' absolute values.")


@dataclass(frozen=True)
class Pairing:
    episodes: int = define_hyperparameter(32, make_bounds(1, 256), "Expert episodes in each training task.")
    episode_steps: int = define_hyperparameter(10, make_bounds(1, 100), "Steps of each episode.")
    gamma: float = define_hyperparameter(0.99, FRACTION, "Discount of the PSM.")
    starts: str = define_hyperparameter(
        "shared", ["shared", "independent"], "Whether the two tasks have the same start states."
    )
    pairs: str = define_hyperparameter(
        "psm",
        ["psm", "fitted", "random"],
        "Nearest neighbors by PSM; observations fitted to the expert's actions; or, as a control, random pairs.",
    )


@dataclass(frozen=True)
class Alignment:
    alpha: float = define_hyperparameter(
        1e7, NON_NEGATIVE, "Weight on the mean squared norm of K1 (o_x - o_y) over pairs."
    )


@dataclass(frozen=True)
class Weighting:
    floor: float = define_hyperparameter(
        1e-6, POSITIVE, "pse-weighting: added to each coordinate's variance within pairs."
    )


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    """The hyperparameters of a method that fits a linear controller."""

    optimization: Optimization | None = None
    layers: Layers | None = None
    sparsity: Sparsity | None = None
    pairing: Pairing | None = None
    alignment: Alignment | None = None
    weighting: Weighting | None = None
