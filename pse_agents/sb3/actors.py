"""Finding the part of an SB3 policy that chooses actions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn


class Actor(NamedTuple):
    """The part of a policy that the PSE loss trains.

    Attributes:
        forward: A forward pass on a batch of observation tensors, which calls `head` and draws no random numbers.
        head: The action head. The loss reads its input.
        optimizer: The optimizer of the layers before `head`.
    """

    forward: Callable[[Any], Any]
    head: nn.Module
    optimizer: torch.optim.Optimizer


def find_actor(policy: Any) -> Actor:
    """Return the actor of a policy that is built as those of PPO, DQN, QRDQN, SAC or TD3 are.

    Raises:
        TypeError: If `policy` is recurrent, or has another structure.
    """
    if hasattr(policy, "lstm_actor"):
        raise TypeError(
            f"{type(policy).__name__} is recurrent, and PSEMixin embeds single observations: "
            "use a feedforward policy, with VecFrameStack for memory"
        )
    if hasattr(policy, "action_net"):
        return Actor(policy.get_distribution, policy.action_net, policy.optimizer)
    if hasattr(policy, "q_net"):
        return Actor(policy.q_net, policy.q_net.q_net[-1], policy.optimizer)
    if hasattr(policy, "quantile_net"):
        return Actor(policy.quantile_net, policy.quantile_net.quantile_net[-1], policy.optimizer)
    if not hasattr(policy, "actor"):
        raise TypeError(f"PSEMixin cannot find the actor of {type(policy).__name__}: override get_actor")
    if hasattr(policy.actor, "get_action_dist_params"):
        return Actor(policy.actor.get_action_dist_params, policy.actor.mu, policy.actor.optimizer)
    return Actor(policy.actor, policy.actor.mu[-2], policy.actor.optimizer)  # The last module is a tanh.
