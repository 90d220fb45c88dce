"""The hyperparameters of the grid benchmark. `methods.py` holds the presets."""

from dataclasses import dataclass

from benchmarks.harness import hyperparameters
from benchmarks.harness.hyperparameters import define_hyperparameter
from benchmarks.harness.options import BELOW_ONE, FRACTION, NON_NEGATIVE, POSITIVE, make_bounds


@dataclass(frozen=True)
class Network:
    channels: tuple[int, int, int] = define_hyperparameter(
        (16, 32, 32), make_bounds(1, 1024), "Filters of the three convolutions.", length=3
    )
    padding: str = define_hyperparameter(
        "same", ["same", "valid"], "Padding of the convolutions: TensorFlow's same, or none."
    )
    hidden: int = define_hyperparameter(128, make_bounds(1, 8192), "Size of the representation.")
    dropout: float = define_hyperparameter(0.0, BELOW_ONE, "Dropout before the action head.")


@dataclass(frozen=True)
class Training:
    steps: int = define_hyperparameter(1400, make_bounds(1, 10**8), "Gradient steps.")
    batch_size: int = define_hyperparameter(64, make_bounds(1, 8192), "Frames in each imitation batch.")
    jump_share: float = define_hyperparameter(0.25, FRACTION, "Probability that a frame of the batch is a jump frame.")
    approach_weight: float = define_hyperparameter(
        1.0, POSITIVE, "Sampling weight of a frame before the jump, relative to one after it."
    )
    learning_rate: float = define_hyperparameter(2e-3, POSITIVE, "Peak learning rate.")
    warmup_steps: int = define_hyperparameter(30, NON_NEGATIVE, "Steps over which the rate rises linearly.")
    cooldown: float = define_hyperparameter(
        0.4, FRACTION, "Final fraction of the steps, over which the rate falls linearly to 0."
    )
    epoch_decay: float = define_hyperparameter(
        1.0, FRACTION, "Factor on the rate after each epoch of frames // batch size + 1 steps."
    )
    adam_beta2: float = define_hyperparameter(0.99, BELOW_ONE, "Adam's second-moment decay.")
    adam_epsilon: float = define_hyperparameter(1e-8, POSITIVE, "Adam's epsilon.")
    weight_decay: float = define_hyperparameter(0.5, NON_NEGATIVE, "Decoupled weight decay, as in AdamW.")
    l2: float = define_hyperparameter(
        0.0, NON_NEGATIVE, "Weight on the mean over parameter tensors of half their squared norm."
    )
    precision: str = define_hyperparameter(
        "auto",
        ["auto", "float32", "bfloat16"],
        "Arithmetic of the network. auto is bfloat16 where the hardware has it.",
    )


@dataclass(frozen=True)
class Auxiliary:
    alpha: float = define_hyperparameter(3.0, NON_NEGATIVE, "Weight of the auxiliary loss.")
    gamma: float = define_hyperparameter(0.99, FRACTION, "Discount of its metric.")


@dataclass(frozen=True)
class Contrastive:
    loss: str = define_hyperparameter(
        "multi-positive",
        ["multi-positive", "cme", "cme-weighted"],
        "The contrastive loss: on the imitation batch, or CME on a pair of trajectories without or with the weights.",
    )
    temperature: float = define_hyperparameter(0.7, POSITIVE, "Temperature of the contrastive loss.")
    beta: float = define_hyperparameter(0.1, POSITIVE, "Scale of the similarity exp(-distance / beta).")
    embedding: int = define_hyperparameter(
        64, make_bounds(1, 8192), "Size of the projection that the contrastive loss reads."
    )
    projection: str = define_hyperparameter("linear", ["linear", "relu"], "Whether a ReLU follows the projection.")
    reads: str = define_hyperparameter(
        "representation",
        ["representation", "pooled"],
        "The projection's input: the representation, or the last convolution's maximum over all locations.",
    )


@dataclass(frozen=True)
class Regression:
    regress: str = define_hyperparameter(
        "batch", ["batch", "pair"], "The l2 embedding's states: the batch, or two trajectories."
    )


@dataclass(frozen=True)
class Suboptimality:
    """The PSM is that of a policy which is wrong with probability `epsilon`. Imitation stays optimal."""

    epsilon: float
    mistakes: str


@dataclass(frozen=True)
class RandConv:
    kernel_size: int = define_hyperparameter(7, make_bounds(1, 31), "Size of the RandConv kernel.")
    skip: float = define_hyperparameter(0.25, FRACTION, "Probability that RandConv is skipped.")
    kernels: str = define_hyperparameter(
        "per-sample", ["per-sample", "shared"], "A kernel for each image, or for each forward pass."
    )
    eval_samples: int = define_hyperparameter(
        0, make_bounds(0, 100), "Softmaxes averaged under RandConv in evaluation. 0 evaluates without it."
    )


@dataclass(frozen=True)
class ColorMixing:
    colors: str = define_hyperparameter(
        "mixed",
        ["mixed", "per-channel"],
        "RandConv on colored tasks mixes the colors, or convolves each channel alone with one kernel.",
    )


@dataclass(frozen=True)
class Shift:
    pad: int = define_hyperparameter(8, make_bounds(0, 60), "Largest random shift, in pixels.")


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    """The hyperparameters of an imitation method.

    Attributes:
        bisimulation: The metric is pi*-bisimulation, in place of the PSM.
    """

    network: Network = Network()
    training: Training = Training()
    auxiliary: Auxiliary | None = None
    contrastive: Contrastive | None = None
    regression: Regression | None = None
    randconv: RandConv | None = None
    color_mixing: ColorMixing | None = None
    shift: Shift | None = None
    suboptimality: Suboptimality | None = None
    bisimulation: bool = False
