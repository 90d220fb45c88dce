"""A complete toy benchmark, whose methods guess a number from their seed."""

import sys
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from benchmarks.harness import hyperparameters
from benchmarks.harness.benchmark import Benchmark, Method, Metric
from benchmarks.harness.cli import run_benchmark
from benchmarks.harness.config import Config
from benchmarks.harness.options import POSITIVE, Option

TARGETS = {"train": 1.0, "validation": 2.0, "test": 3.0}


@dataclass(frozen=True)
class Scaling:
    factor: float = hyperparameters.define_hyperparameter(2.0, POSITIVE, "The factor on the guess.")


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    scaling: Scaling = Scaling()


@dataclass(frozen=True, kw_only=True)
class BanditConfig(Config):
    offset: float = Option("Added to every target.", POSITIVE.make_parser(float), is_swept=True).as_field(1.0)


def make_env(config, seed):
    return gym.make("CartPole-v1")


def evaluate(policy, config, seed):
    guess = float(policy(np.zeros((1, 4)))[0])
    return {"scores": {f"{split}_error": abs(TARGETS[split] + config.offset - guess) for split in config.splits}}


def train(demonstrations, env, seed, run_context):
    guess = seed * run_context.config.hyperparameters.to_dict().get("factor", 1)
    run_context.add_curve_point(1, loss=guess)
    return lambda observations: np.full(len(observations), guess)


MODULE = "tests.benchmarks.bandit"
METHODS = [Method("plain", f"{MODULE}:train"), Method("scaled", f"{MODULE}:train", Hyperparameters(), "plain")]
BENCHMARK = Benchmark(
    name="bandit", description="Guess a number.", config_class=BanditConfig, methods=METHODS,
    metric=Metric("error", "Error on the {split} task"), make_env=f"{MODULE}:make_env", evaluate=f"{MODULE}:evaluate",
)  # fmt: skip

if __name__ == "__main__":
    sys.exit(run_benchmark(BENCHMARK))
