"""The training function of the grid benchmark's imitation methods."""

from collections.abc import Sequence

import gymnasium as gym
import torch
from torch import Tensor

from benchmarks.grid.imitation import make_policy, train_networks
from benchmarks.grid.models import serialize_model
from benchmarks.harness.context import RunContext, get_curve_steps
from benchmarks.harness.device import DivergedError, check_finite, resolve_dtype_name
from pse_agents.networks import ConvPolicy
from pse_envs import Demonstration, Policy


def train(
    demonstrations: Sequence[Sequence[Demonstration]],
    envs: Sequence[gym.Env],
    seeds: Sequence[int],
    device: str,
    run_context: Sequence[RunContext],
) -> list[Policy | DivergedError]:
    """Train an ensemble, and return the policy of each seed, or the error of one that diverged."""
    hyperparameters = run_context[0].config.hyperparameters
    step_count = hyperparameters.training.steps
    curve_steps = get_curve_steps(step_count)
    recent_losses: list[Tensor] = []

    def handle_step(step: int, losses: Tensor, networks: Sequence[ConvPolicy]) -> None:
        for context in run_context:
            context.report_progress(step / step_count)
        if not run_context[0].records_curve:
            return
        recent_losses.append(losses)
        if step in curve_steps:
            mean_losses = torch.stack(recent_losses).double().mean(0).tolist()
            recent_losses.clear()
            for context, network, loss in zip(run_context, networks, mean_losses, strict=True):
                context.add_curve_point(step, make_policy(network, hyperparameters, context.seed, device), loss=loss)

    networks = train_networks(demonstrations, hyperparameters, seeds, device, handle_step)
    return list(map(_finish_network, networks, run_context, strict=True))


def _finish_network(network: ConvPolicy, context: RunContext) -> Policy | DivergedError:
    config = context.config
    try:
        check_finite(network)
    except DivergedError as error:
        return error
    context.fields["precision"] = resolve_dtype_name(config.hyperparameters.training.precision, config.device)
    if context.saves_model:
        context.model = serialize_model(network, config.settings, context.seed)
    return make_policy(network, config.hyperparameters, context.seed, config.device)
