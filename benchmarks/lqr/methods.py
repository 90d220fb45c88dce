"""The methods of the LQR benchmark."""

from benchmarks.harness.benchmark import Method
from benchmarks.lqr.hyperparameters import (
    Alignment,
    Hyperparameters,
    Layers,
    Optimization,
    Pairing,
    Sparsity,
    Weighting,
)


def make_method(name: str, function: str, hyperparameters: Hyperparameters) -> Method:
    """Return the method that `function` of `train.py` trains. Those that use pairs collect their own episodes."""
    return Method(
        name,
        f"benchmarks.lqr.train:{function}",
        hyperparameters,
        baseline="overparametrized" if hyperparameters.pairing else None,
        uses_demonstrations=False,
        uses_device=False,
        has_optional_curve=hyperparameters.optimization is not None,
    )


METHODS = (
    make_method("do-nothing", "make_zero_policy", Hyperparameters()),
    make_method("overparametrized", "train_two_layers", Hyperparameters(Optimization(), Layers())),
    make_method("ipo", "train_ipo", Hyperparameters(Optimization(steps=1000, learning_rate=5e-4))),
    make_method("l1", "train_two_layers", Hyperparameters(Optimization(), Layers(), Sparsity())),
    make_method(
        "pse", "train_two_layers", Hyperparameters(Optimization(), Layers(), pairing=Pairing(), alignment=Alignment())
    ),
    make_method("pse-weighting", "train_weighting", Hyperparameters(pairing=Pairing(), weighting=Weighting())),
)
