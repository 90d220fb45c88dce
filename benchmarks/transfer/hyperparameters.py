"""The hyperparameters of the transfer benchmark. `methods.py` holds the presets."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.harness import hyperparameters
from benchmarks.harness.hyperparameters import define_hyperparameter
from benchmarks.harness.options import FRACTION, NON_NEGATIVE, POSITIVE, make_bounds
from pse_envs.pairs import DEFAULT_STEP_COUNT


@dataclass(frozen=True)
class Evaluation:
    episodes: int = define_hyperparameter(
        30, make_bounds(1, 100_000), "Episodes in each split, rounded up to an equal number for each task."
    )


@dataclass(frozen=True)
class Training:
    steps: int = define_hyperparameter(40_960, make_bounds(4, 10**9), "Environment steps, those of the pairs included.")
    envs: int = define_hyperparameter(8, make_bounds(1, 1024), "Parallel environments.")
    batch_size: int = define_hyperparameter(256, make_bounds(2, 8192), "Transitions in each gradient step.")
    learning_rate: float = define_hyperparameter(2e-3, POSITIVE, "Adam's initial rate, which falls linearly to 0.")
    discount: float = define_hyperparameter(0.99, FRACTION, "Discount of the returns.")
    reward_scale: float = define_hyperparameter(1.0, POSITIVE, "Factor on the rewards in training.")
    hidden: int = define_hyperparameter(
        64, make_bounds(1, 8192), "Width of the two hidden layers, or of the CNN's output."
    )


@dataclass(frozen=True)
class PPO:
    rollout_steps: int = define_hyperparameter(
        128, make_bounds(2, 8192), "PPO: steps of each environment between updates."
    )
    epochs: int = define_hyperparameter(8, make_bounds(1, 100), "PPO: passes over each rollout.")
    entropy: float = define_hyperparameter(0.0, NON_NEGATIVE, "PPO: weight of the entropy bonus.")


@dataclass(frozen=True)
class OffPolicy:
    train_interval: int = define_hyperparameter(
        1, make_bounds(1, 8192), "DQN and SAC: steps of each environment between updates."
    )
    gradient_steps: int = define_hyperparameter(1, make_bounds(1, 8192), "DQN and SAC: gradient steps in an update.")
    n_step: int = define_hyperparameter(3, make_bounds(1, 100), "DQN and SAC: steps of reward in each target.")


@dataclass(frozen=True)
class Pairs:
    pair_steps: int = define_hyperparameter(
        DEFAULT_STEP_COUNT, make_bounds(2, 10**7), "Environment steps for the pairs, up to half of --steps."
    )


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    """The hyperparameters of an agent.

    Attributes:
        pse: "default" is the PSE agent with its default options, "contrastive" has only the contrastive loss, and
            "both" adds that loss to the defaults.
        shuffles_pairs: Whether the second episodes' observations are shuffled, as a control.
        has_distractors: If False, all tasks are the plain environment.
    """

    evaluation: Evaluation = Evaluation()
    training: Training | None = None
    ppo: PPO | None = None
    off_policy: OffPolicy | None = None
    pairs: Pairs | None = None
    algorithm: Literal["ppo", "dqn", "sac"] | None = None
    pse: Literal["default", "contrastive", "both"] | None = None
    shuffles_pairs: bool = False
    has_distractors: bool = True
