"""The training function of the RL benchmark's methods."""

from collections.abc import Sequence

import gymnasium as gym

from benchmarks.harness.context import RunContext
from benchmarks.harness.curve_callback import CurveCallback
from benchmarks.harness.device import resolve_dtype_name
from benchmarks.rl.agents import make_agent
from benchmarks.rl.models import serialize_model
from pse_agents import greedy_policy
from pse_envs import Demonstration, Policy


def train(demonstrations: Sequence[Demonstration] | None, env: gym.Env, seed: int, run_context: RunContext) -> Policy:
    """Train the config's agent, and return its greedy policy.

    Raises:
        DivergedError: If the weights become non-finite.
    """
    config = run_context.config
    step_count = config.hyperparameters.training.steps
    agent = make_agent(config, demonstrations, env, seed)
    agent.learn(step_count, CurveCallback(run_context, step_count), log_interval=None)  # type: ignore[arg-type]
    agent.action_space = env.action_space  # DQN's own has the exploration prior.
    run_context.fields["precision"] = resolve_dtype_name(config.hyperparameters.network.precision, config.device)
    if run_context.saves_model:
        run_context.model = serialize_model(agent, config, seed)
    return greedy_policy(agent)
