"""The hyperparameters of the RL benchmark. `methods.py` holds the presets."""

from dataclasses import dataclass

from benchmarks.harness import hyperparameters
from benchmarks.harness.hyperparameters import define_hyperparameter
from benchmarks.harness.options import BELOW_ONE, FRACTION, NON_NEGATIVE, POSITIVE, Bounds, make_bounds


@dataclass(frozen=True)
class Network:
    channels: tuple[int, int, int] = define_hyperparameter(
        (16, 32, 32), make_bounds(1, 1024), "Filters of the three convolutions.", length=3
    )
    hidden: int = define_hyperparameter(
        128, make_bounds(1, 8192), "Size of the representation, which the heads read directly."
    )
    precision: str = define_hyperparameter(
        "auto",
        ["auto", "float32", "bfloat16"],
        "Arithmetic of the encoder. auto is bfloat16 where the hardware has it.",
    )


@dataclass(frozen=True)
class Training:
    steps: int = define_hyperparameter(
        400_000, make_bounds(1, 10**9), "Environment steps, over all parallel environments."
    )
    envs: int = define_hyperparameter(32, make_bounds(1, 1024), "Parallel environments.")
    batch_size: int = define_hyperparameter(128, make_bounds(2, 8192), "Transitions in each gradient step.")
    learning_rate: float = define_hyperparameter(1e-3, POSITIVE, "Adam's peak learning rate.")
    cooldown: float = define_hyperparameter(
        0.4, FRACTION, "Final fraction of the steps, over which the rate falls linearly to 0."
    )
    weight_decay: float = define_hyperparameter(0.3, NON_NEGATIVE, "Decoupled weight decay, as in AdamW.")
    discount: float = define_hyperparameter(0.99, FRACTION, "Discount of the returns.")
    jump_prior: float = define_hyperparameter(
        0.025,
        Bounds("between 0 and 1", lambda value: 0 < value < 1),
        "The probability of jumping in PPO's untrained policy, and among DQN's random actions.",
    )


@dataclass(frozen=True)
class Curriculum:
    shaping: float = define_hyperparameter(
        0.01, FRACTION, "Factor in training on all rewards except the 100 of a success."
    )
    reward_scale: float = define_hyperparameter(0.02, POSITIVE, "Factor on the rewards in training.")
    noop_share: float = define_hyperparameter(
        0.8, BELOW_ONE, "Fraction of training episodes that start after some steps to the right."
    )
    noop_steps: int = define_hyperparameter(35, make_bounds(0, 55), "The maximum number of steps of such a start.")
    retry: float = define_hyperparameter(0.9, FRACTION, "Probability that a failed training task is repeated next.")


@dataclass(frozen=True)
class PPO:
    rollout_steps: int = define_hyperparameter(
        64, make_bounds(2, 8192), "PPO: steps of each environment between updates."
    )
    epochs: int = define_hyperparameter(2, make_bounds(1, 100), "PPO: passes over each rollout.")
    gae_lambda: float = define_hyperparameter(1.0, FRACTION, "PPO: the lambda of generalized advantage estimation.")
    entropy: float = define_hyperparameter(0.0, NON_NEGATIVE, "PPO: weight of the entropy bonus.")


@dataclass(frozen=True)
class DQN:
    buffer_size: int = define_hyperparameter(20_000, make_bounds(1024, 10**7), "DQN: transitions kept.")
    n_step: int = define_hyperparameter(45, make_bounds(1, 100), "DQN: steps of reward in each target.")
    target_interval: int = define_hyperparameter(
        2048, make_bounds(1024, 10**7), "DQN: environment steps between target updates."
    )
    first_epsilon: float = define_hyperparameter(1.0, FRACTION, "DQN: probability of a random action at the start.")
    last_epsilon: float = define_hyperparameter(0.1, FRACTION, "DQN: probability of a random action from half way on.")


@dataclass(frozen=True)
class Auxiliary:
    coef: float = define_hyperparameter(1.0, NON_NEGATIVE, "Weight of the auxiliary loss.")
    aux_batch_size: int = define_hyperparameter(40, make_bounds(4, 8192), "States in each auxiliary batch.")
    every: int = define_hyperparameter(2, make_bounds(1, 100), "Gradient steps for each one with the auxiliary loss.")
    rare_share: float = define_hyperparameter(
        0.25, BELOW_ONE, "Minimum fraction of an auxiliary batch that shows the rarest action."
    )


@dataclass(frozen=True)
class Contrastive:
    loss: str = define_hyperparameter("multi-positive", ["multi-positive", "cme"], "The contrastive loss.")
    temperature: float = define_hyperparameter(0.7, POSITIVE, "Temperature of the contrastive loss.")


@dataclass(frozen=True)
class Metric:
    gamma: float = define_hyperparameter(0.9, FRACTION, "Discount of the PSM.", flag="--psm-gamma")


@dataclass(frozen=True)
class Shift:
    pad: int = define_hyperparameter(4, make_bounds(0, 60), "Largest random shift, in pixels.")


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    """The hyperparameters of an agent. Its auxiliary loss is behavior cloning if it has no `contrastive` group."""

    network: Network = Network()
    training: Training = Training()
    curriculum: Curriculum = Curriculum()
    ppo: PPO | None = None
    dqn: DQN | None = None
    auxiliary: Auxiliary | None = None
    contrastive: Contrastive | None = None
    metric: Metric | None = None
    shift: Shift | None = None
