"""The training function of the transfer benchmark's methods."""

import io
import time
from typing import Any

import gymnasium as gym

from benchmarks.harness.context import RunContext
from benchmarks.harness.curve_callback import CurveCallback
from benchmarks.harness.device import check_finite
from benchmarks.transfer.agents import make_agent, make_pairs
from benchmarks.transfer.hyperparameters import Hyperparameters
from pse_agents import greedy_policy
from pse_envs import Policy


def train(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> Policy:
    """Collect any pairs, train the config's agent on the rest of the step budget, and return its greedy policy.

    Raises:
        DivergedError: If the weights become non-finite.
    """
    start_time = time.process_time()
    hyperparameters = run_context.config.hyperparameters
    pairs = make_pairs(hyperparameters, env, seed)
    pair_step_count = sum(len(episode["actions"]) for pair in pairs for episode in pair)
    step_count = _round_to_updates(hyperparameters.training.steps - pair_step_count, hyperparameters)
    agent = make_agent(run_context.config, env, pairs, seed)

    def report_progress(*_: Any) -> bool:
        run_context.report_progress(agent.num_timesteps / step_count)
        return True

    callback = CurveCallback(run_context, step_count) if run_context.records_curve else report_progress
    agent.learn(step_count, callback, log_interval=None)  # type: ignore[arg-type]
    check_finite(agent.policy)
    run_context.fields |= {
        "pair_steps": pair_step_count,
        "environment_steps": pair_step_count + agent.num_timesteps,
        "training_cpu_seconds": time.process_time() - start_time,
    }
    if run_context.saves_model:
        content = io.BytesIO()
        agent.save(content)
        run_context.model = content.getvalue()
    return greedy_policy(agent)


def _round_to_updates(step_count: int, hyperparameters: Hyperparameters) -> int:
    """Round down to whole rollouts, but to at least one. SB3 would round up, and so exceed the budget."""
    values = hyperparameters.to_dict()
    rollout_size = int(values["envs"] * values["rollout_steps" if hyperparameters.ppo else "train_interval"])
    return max(1, step_count // rollout_size) * rollout_size
