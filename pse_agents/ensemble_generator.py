"""Random numbers for several seeds at once, computed by tensor operations on any device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# The constants of SplitMix64 (Steele et al. 2014), as signed integers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
MANTISSA_BITS = 24


class EnsembleGenerator:
    """One SplitMix64 stream for each seed. A stream depends on its seed alone, and not on the device or the others.

    A `torch.Generator` would need one call for each seed, and gives other numbers on each kind of device.

    Args:
        seeds: A non-negative integer for each stream.
        device: The device of the results.

    Attributes:
        states: The (seeds, 1) state of each stream.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device | str = "cpu") -> None:
        states = np.stack([np.random.SeedSequence(seed).generate_state(1, np.uint64) for seed in seeds])
        self.states = torch.as_tensor(states.view(np.int64), device=device)

    def __len__(self) -> int:
        return len(self.states)

    def sample_uniform(self, *shape: int) -> Tensor:
        """Return float32 values from 0 up to but excluding 1, of shape (seeds, *shape)."""
        counters = torch.arange(1, math.prod(shape) + 1, device=self.states.device)
        bits = self.states + counters * INCREMENT
        self.states.copy_(bits[:, -1:])
        for shift, multiplier in MIXING_ROUNDS:
            bits = _shift_right(bits, shift).bitwise_xor_(bits).mul_(multiplier)
        # SplitMix64's final shift by 31 bits does not change the leading ones.
        return _shift_right(bits, 64 - MANTISSA_BITS).float().mul_(2.0**-MANTISSA_BITS).view(len(self), *shape)

    def sample_integers(self, high: int, *shape: int) -> Tensor:
        """Return integers from 0 to `high` - 1, of shape (seeds, *shape). `high` must be far below 2**24."""
        return self.sample_uniform(*shape).mul_(high).long()


def _shift_right(bits: Tensor, shift: int) -> Tensor:
    """Return the logical shift of the signed `bits`."""
    return (bits >> shift).bitwise_and_(2 ** (64 - shift) - 1)
