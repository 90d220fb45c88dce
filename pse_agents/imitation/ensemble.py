"""Computing for the networks of several seeds at once. The first axis of every tensor indexes the seeds.

An ensemble of one bypasses `vmap`, whose batched kernels are slower on a CPU and round differently.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from pse_agents.precision import autocast_to


def map_seeds(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Apply `function` to each seed's slices of `tensors`, and stack the results."""
    if len(tensors[0]) == 1:
        return function(*(tensor.squeeze(0) for tensor in tensors)).unsqueeze(0)
    return vmap(function)(*tensors)


def select_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[seed, indices[seed]]` for each seed, from a (seeds, rows, ...) table and (seeds, n) indices."""
    if len(table) > 1:
        indices = indices + torch.arange(len(table), device=table.device)[:, None] * table.shape[1]
    return table.flatten(0, 1).index_select(0, indices.flatten()).unflatten(0, indices.shape)


class Ensemble[Network: nn.Module]:
    """Networks of one architecture, with parameters that one optimizer can train.

    Args:
        networks: One for each seed. Their weights share memory with `parameters`, and so follow the training.
        dtype: The precision of their arithmetic. The weights stay in float32.

    Attributes:
        parameters: The tensors to optimize, by name.
    """

    def __init__(self, networks: Sequence[Network], dtype: torch.dtype) -> None:
        self.networks = networks
        self.dtype = dtype
        self.device = next(networks[0].parameters()).device
        self.parameters: dict[str, Tensor] = dict(networks[0].named_parameters())
        if len(networks) == 1:
            return
        self.parameters = stack_module_state(list(networks))[0]
        for parameter in self.parameters.values():
            if parameter.ndim == 3:  # A linear layer's gradient is transposed, and would be copied at every step.
                parameter.data = parameter.data.mT.contiguous().mT
        for seed_index, network in enumerate(networks):
            for name, parameter in network.named_parameters():
                parameter.data = self.parameters[name].data[seed_index]
        self._template = _FunctionModule(deepcopy(networks[0]).to("meta"))

    def cast_parameter(self, name: str) -> Tensor:
        """Return the parameter `name` of every seed, in `dtype`."""
        parameter = self.parameters[name].to(self.dtype)
        return parameter.unsqueeze(0) if len(self.networks) == 1 else parameter

    def apply(self, function: Callable[..., tuple[Tensor, ...]], inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """Call `function(network, **inputs)` with each seed's network and slices of `inputs`, and stack each output."""
        if len(self.networks) == 1:
            with autocast_to(self.dtype, self.device):
                outputs = function(self.networks[0], **{name: tensor.squeeze(0) for name, tensor in inputs.items()})
            return tuple(output.unsqueeze(0) for output in outputs)

        def call_function(weights: dict[str, Tensor], seed_inputs: dict[str, Tensor]) -> Any:
            return functional_call(self._template, weights, (function, seed_inputs))

        # Autocast has no effect inside vmap.
        return vmap(call_function)({f"network.{name}": self.cast_parameter(name) for name in self.parameters}, inputs)


class _FunctionModule(nn.Module):
    """Lets `functional_call`, which calls only `forward`, run any function of `network`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, function: Callable[..., Any], inputs: dict[str, Tensor]) -> Any:
        return function(self.network, **inputs)
