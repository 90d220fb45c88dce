"""The methods of the transfer benchmark. All variants of an algorithm share its values on a task."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.harness.benchmark import Method
from benchmarks.transfer.hyperparameters import PPO, Hyperparameters, OffPolicy, Pairs, Training
from benchmarks.transfer.tasks import TASKS

# This reward scale brings the values of the three vector tasks near 1. Without it, stock PPO often fails on Acrobot.
_VECTOR_TRAINING = Training(reward_scale=0.04)
_PPO = Hyperparameters(algorithm="ppo", training=_VECTOR_TRAINING, ppo=PPO())
_PIXEL_PPO = replace(
    _PPO,
    training=Training(steps=20_480, batch_size=128, learning_rate=5e-4, hidden=128),
    ppo=PPO(epochs=4, entropy=0.01),
)
_DQN = Hyperparameters(
    algorithm="dqn",
    training=Training(batch_size=128, learning_rate=1e-3, hidden=128),
    off_policy=OffPolicy(train_interval=4, gradient_steps=4, n_step=10),
)
_SAC = Hyperparameters(
    algorithm="sac",
    training=Training(steps=18_432, envs=4, batch_size=128, learning_rate=3e-3, discount=0.95),
    off_policy=OffPolicy(),
)

PPO_PRESETS = {
    "cartpole": _PPO,
    "acrobot": _PPO,
    "pendulum": replace(_PPO, training=replace(_VECTOR_TRAINING, steps=61_440, learning_rate=3e-3, discount=0.9)),
    "minigrid-tints": _PIXEL_PPO,
    "minigrid-floors": _PIXEL_PPO,
    "minigrid-layouts": replace(_PPO, training=Training(steps=81_920, learning_rate=1e-3), ppo=PPO(entropy=0.01)),
}


def make_methods(algorithm: str, presets: Mapping[str, Hyperparameters]) -> list[Method]:
    """Return the stock `algorithm` with its `presets` by task, followed by its variants."""

    def make_method(name: str, needs_shared_dynamics: bool = False, **changes: Any) -> Method:
        method_presets = {}
        for task, preset in presets.items():
            if TASKS[task].has_shared_dynamics:
                method_presets[task] = replace(preset, **changes)
            elif not needs_shared_dynamics:
                method_presets[task] = replace(replace(preset, **changes), pairs=None)
        return Method(
            name,
            "benchmarks.transfer.train:train",
            method_presets,
            baseline=None if name == algorithm else algorithm,
            has_optional_curve=True,
            model_suffix=".zip",
        )

    return [
        make_method(algorithm),
        make_method(f"{algorithm}-contrastive", pse="contrastive", pairs=Pairs()),
        make_method(f"{algorithm}-pse", pse="default", pairs=Pairs()),
        make_method(f"{algorithm}-pse-contrastive", True, pse="both", pairs=Pairs()),
        make_method(f"{algorithm}-random-pairs", True, pse="default", pairs=Pairs(), shuffles_pairs=True),
        make_method(f"{algorithm}-no-pairs", True, pse="default"),
        make_method(f"{algorithm}-ceiling", True, has_distractors=False),
        make_method(f"{algorithm}-pse-ceiling", True, pse="default", pairs=Pairs(), has_distractors=False),
        make_method(f"{algorithm}-no-pairs-ceiling", True, pse="default", has_distractors=False),
    ]


METHODS = (
    *make_methods("ppo", PPO_PRESETS),
    *make_methods("dqn", {"cartpole": _DQN}),
    *make_methods("sac", {"pendulum": _SAC}),
)
DEFAULT_METHODS = ("ppo", "ppo-contrastive", "ppo-pse", "ppo-random-pairs", "ppo-ceiling")
