"""Shrinking the weights through which a policy's networks read distractor coordinates."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor, nn
from torch.nn import functional as F

from pse_agents.data.trajectories import index_arrays, list_arrays, map_observations
from pse_agents.distractors import Mask
from pse_agents.sb3.layouts import get_subspaces

MIN_PROBE_ROW_COUNT = 32
PROBE_ROWS_PER_CATEGORY = 16


class InputShrinkage:
    """The columns of the linear layers of `policy` that read distractor coordinates.

    It covers actors, critics and target networks.

    Args:
        policy: The policy.
        masks: The distractor coordinates of each key, in the shape of its observations. None stands for an observation
            that is not a Dict.

    Attributes:
        distractor_count: The number of distractor coordinates.

    Raises:
        ValueError: If a network mixes distractors with other coordinates before its first linear layer, or the
            weight of that layer is parametrized.
    """

    def __init__(self, policy: BasePolicy, masks: Mapping[str | None, Mask]) -> None:
        self.distractor_count = sum(int(mask.sum()) for mask in masks.values())
        self._policy = policy
        self._columns = _find_distractor_columns(policy, masks) if self.distractor_count else {}
        optimizers = [getattr(module, "optimizer", None) for module in policy.modules()]
        self._optimizers = {optimizer for optimizer in optimizers if optimizer is not None}

    def shrink_all(self, strength: float) -> None:
        """Multiply the columns of every network by 1 - `strength`."""
        _multiply_weights(self._compute_factors(strength))

    def fold_columns(self, observations: Any, strength: float) -> None:
        """Shrink as `shrink_all` does, and change the other weights so that the outputs on `observations` stay.

        This is exact if, in the batch `observations`, the distractors are an affine function of the other coordinates.
        """

        def fold_layer(layer: nn.Linear, args: tuple[Tensor, ...]) -> None:
            mask = self._columns[layer]
            inputs = args[0].reshape(-1, layer.in_features).double()
            regressors = F.pad(inputs * ~mask, (0, 1), value=float(layer.bias is not None))
            solution = torch.linalg.pinv(regressors, rtol=1e-6) @ (inputs * mask) @ layer.weight.T.double()
            changes[layer] = strength * solution.T.to(layer.weight)

        changes: dict[nn.Linear, Tensor] = {}
        _inspect_inputs(self._policy, self._columns, fold_layer, observations)
        for layer, change in changes.items():
            layer.weight.detach().add_(change[:, :-1])
            if layer.bias is not None:
                layer.bias.detach().add_(change[:, -1])
        self.shrink_all(strength)

    @contextmanager
    def shrink_after_steps(self, strength: float) -> Iterator[None]:
        """Within the block, multiply the columns by 1 - `strength` after each step of their optimizer.

        Their gradients get the same factor, so that large distractors do not take up the norm that SB3 clips to.
        """
        factors = self._compute_factors(strength)
        with ExitStack() as hooks:
            for optimizer in self._optimizers:
                parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
                own_factors = {weight: factors[weight] for weight in parameters if weight in factors}
                hooks.enter_context(optimizer.register_step_post_hook(partial(_multiply_weights, own_factors)))
                for weight, factor in own_factors.items():
                    if weight.requires_grad:
                        hooks.enter_context(weight.register_hook(factor.mul))
            yield

    def _compute_factors(self, strength: float) -> dict[Tensor, Tensor]:
        return {layer.weight: 1 - strength * mask.to(layer.weight) for layer, mask in self._columns.items()}


def _multiply_weights(factors: Mapping[Tensor, Tensor], *_: Any) -> None:
    for weight, factor in factors.items():
        weight.detach().mul_(factor)


def _find_distractor_columns(policy: BasePolicy, masks: Mapping[str | None, Mask]) -> dict[nn.Linear, Tensor]:
    """Return the input columns of each linear layer that change with the coordinates `masks`.

    Each such column is set to zero before its layer runs, so later layers show only the paths that bypass it.
    """
    reads_distractors: dict[nn.Linear, Tensor] = {}
    reads_state: dict[nn.Linear, Tensor] = {}

    def inspect_input(layer: nn.Linear, args: tuple[Tensor, ...]) -> Tensor:
        reference, *variants = args[0].reshape(3, -1, layer.in_features)
        for columns, variant in zip((reads_distractors, reads_state), variants, strict=True):
            has_changed = ~torch.isclose(variant, reference, rtol=1e-4, atol=1e-5).all(dim=0)
            columns[layer] = has_changed | columns.get(layer, False)
        return args[0].masked_fill(reads_distractors[layer], 0)

    layers = {name: module for name, module in policy.named_modules() if isinstance(module, nn.Linear)}
    _inspect_inputs(policy, layers.values(), inspect_input, _make_probe_batch(policy.observation_space, masks))
    for name, layer in layers.items():
        if layer not in reads_distractors or not reads_distractors[layer].any():
            continue
        if not isinstance(layer.weight, nn.Parameter):
            raise ValueError(
                f"shrinkage cannot change policy.{name}.weight, which is computed from other parameters: remove the "
                "parametrization of that layer, or pass pse_shrinkage=0"
            )
        if (reads_distractors[layer] & reads_state[layer]).any():
            raise ValueError(
                f"shrinkage needs an nn.Linear that reads each distractor coordinate on its own, but the inputs of "
                f"policy.{name} mix them with other coordinates: start the features extractor with an nn.Linear, "
                "or pass pse_shrinkage=0"
            )
    return {layer: columns for layer, columns in reads_distractors.items() if columns.any()}


def _make_probe_batch(space: spaces.Space[Any], masks: Mapping[str | None, Mask]) -> Any:
    """Return random observations, then those with new distractors, then those with a new state."""
    subspaces = index_arrays(get_subspaces(deepcopy(space)))
    # Every category of a discrete distractor has a column, and must occur.
    category_counts = [
        spaces.flatdim(subspaces[key])
        for key, mask in masks.items()
        if mask.any() and isinstance(subspaces[key], spaces.Discrete | spaces.MultiDiscrete)
    ]
    row_count = max(MIN_PROBE_ROW_COUNT, PROBE_ROWS_PER_CATEGORY * max(category_counts, default=0))
    rng = np.random.default_rng(0)
    batch = {}
    for key, subspace in subspaces.items():
        if subspace.dtype.kind == "f":  # The bounds can be near the largest float.
            samples = rng.random((2 * row_count, *subspace.shape), np.float32)
        else:
            subspace.seed(0)
            samples = np.array([subspace.sample() for _ in range(2 * row_count)])
        reference, other = np.split(samples, 2)
        mask = masks.get(key, False)
        batch[key] = np.concatenate([reference, np.where(mask, other, reference), np.where(mask, reference, other)])
    return batch.get(None, batch)


def _inspect_inputs(
    policy: BasePolicy, layers: Iterable[nn.Linear], hook: Callable[..., Any], observations: Any
) -> None:
    """Run the networks of `policy` on a batch of `observations`, with `hook` as a forward pre-hook of `layers`."""
    was_training = policy.training
    policy.set_training_mode(False)
    with ExitStack() as hooks, torch.no_grad():
        hooks.callback(policy.set_training_mode, was_training)
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(hook))
        _run_networks(policy, observations)


def _run_networks(policy: BasePolicy, observations: Any) -> None:
    """Run each actor, critic and target network of `policy`, without drawing random numbers."""
    tensors = obs_as_tensor(observations, policy.device)
    row_count = len(list_arrays(observations)[0])
    for network in policy.modules():
        if not isinstance(network, BaseModel) or any(isinstance(child, BaseModel) for child in network.children()):
            continue
        if isinstance(network, BasePolicy):
            network.predict(map_observations(np.copy, observations), deterministic=True)
        else:
            network(tensors, torch.zeros(row_count, spaces.flatdim(policy.action_space), device=policy.device))
        if predict_values := getattr(network, "predict_values", None):
            predict_values(tensors)
