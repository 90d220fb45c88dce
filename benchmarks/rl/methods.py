"""The methods of the RL benchmark. An algorithm has the same values with and without an auxiliary loss."""

from dataclasses import replace

from benchmarks.harness.benchmark import Method
from benchmarks.jumping.config import AUGMENTATIONS
from benchmarks.rl.hyperparameters import DQN, PPO, Auxiliary, Contrastive, Hyperparameters, Metric, Shift, Training

TRAIN = "benchmarks.rl.train:train"


def make_methods(algorithm: str, stock: Hyperparameters, auxiliary: Auxiliary) -> list[Method]:
    """Return the stock `algorithm`, followed by its variants with an `auxiliary` loss."""
    cloning = replace(stock, auxiliary=auxiliary)
    contrastive = replace(cloning, contrastive=Contrastive())
    pse = replace(contrastive, metric=Metric())

    def make_variant(suffix: str, hyperparameters: Hyperparameters, uses_demonstrations: bool) -> Method:
        presets = dict.fromkeys(AUGMENTATIONS, hyperparameters) | {"shift": replace(hyperparameters, shift=Shift())}
        return Method(
            f"{algorithm}-{suffix}",
            TRAIN,
            presets,
            baseline=algorithm,
            uses_demonstrations=uses_demonstrations,
            model_suffix=".zip",
        )

    return [
        Method(algorithm, TRAIN, stock, uses_demonstrations=False, model_suffix=".zip"),
        make_variant("pse", pse, uses_demonstrations=True),
        make_variant("pse-own", pse, uses_demonstrations=False),
        make_variant("contrastive", contrastive, uses_demonstrations=True),
        make_variant("contrastive-own", contrastive, uses_demonstrations=False),
        make_variant("bc", cloning, uses_demonstrations=True),
    ]


METHODS = (
    *make_methods("ppo", Hyperparameters(ppo=PPO()), Auxiliary()),
    *make_methods(
        "dqn",
        Hyperparameters(
            training=Training(steps=250_000, batch_size=96, learning_rate=5e-4, jump_prior=0.05), dqn=DQN()
        ),
        Auxiliary(coef=0.1, aux_batch_size=32, every=1),
    ),
)
