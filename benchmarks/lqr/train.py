"""The training functions of the LQR benchmark's methods. Each returns a linear policy."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from benchmarks.harness.context import RunContext, get_curve_steps
from benchmarks.lqr.controllers import (
    Array,
    StepCallback,
    TrainingTasks,
    fit_ipo_gain,
    fit_two_layer_gain,
    fit_weighted_gain,
)
from benchmarks.lqr.pairs import Pairs, find_pairs
from benchmarks.lqr.protocol import LinearPolicy, collect_episodes

# A run that overflows is counted as unstable.
ignore_overflow = np.errstate(over="ignore", invalid="ignore")


def make_zero_policy(demonstrations: None, env: gym.Env, seed: int) -> LinearPolicy:
    """Return the policy that never acts."""
    return LinearPolicy(np.zeros((gym.spaces.flatdim(env.action_space), gym.spaces.flatdim(env.observation_space))))


@ignore_overflow
def train_two_layers(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> LinearPolicy:
    """Fit K = K2 K1 by gradient descent, with the L1 penalty or the PSE loss if the method has one."""
    hyperparameters = run_context.config.hyperparameters
    pairs = _collect_pairs(run_context) if hyperparameters.pairing else None
    tasks = _get_training_tasks(env)
    return LinearPolicy(fit_two_layer_gain(tasks, hyperparameters, pairs, _make_step_callback(run_context)))


@ignore_overflow
def train_ipo(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> LinearPolicy:
    """Fit the gain by invariant policy optimization."""
    optimization = run_context.config.hyperparameters.optimization
    return LinearPolicy(fit_ipo_gain(_get_training_tasks(env), optimization, _make_step_callback(run_context)))


@ignore_overflow
def train_weighting(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> LinearPolicy:
    """Regress on the expert's actions, and penalize the coordinates that differ within pairs."""
    return LinearPolicy(fit_weighted_gain(_collect_pairs(run_context), run_context.config.hyperparameters.weighting))


def _make_step_callback(context: RunContext) -> StepCallback:
    step_count = context.config.hyperparameters.optimization.steps
    curve_steps = get_curve_steps(step_count) if context.records_curve else set()

    def handle_step(step: int, compute_gain: Callable[[], Array]) -> None:
        context.report_progress(step / step_count)
        if step in curve_steps:
            context.add_curve_point(step, LinearPolicy(compute_gain()))

    return handle_step


def _get_training_tasks(env: gym.Env) -> TrainingTasks:
    problem = env.get_wrapper_attr("problem")
    return TrainingTasks(problem.dynamics, list(map(problem.observation_matrix, env.get_wrapper_attr("tasks"))))


def _collect_pairs(context: RunContext) -> Pairs:
    pairing = context.config.hyperparameters.pairing
    rng = np.random.default_rng(context.seed)
    return find_pairs(collect_episodes(context.config, context.seed, pairing, rng), pairing, rng)
