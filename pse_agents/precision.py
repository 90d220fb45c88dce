"""Mixed precision: float32 weights with arithmetic in a narrower dtype."""

import torch


def autocast_to(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    """Return a context manager in which layers compute in `dtype`, whatever autocast is active around it.

    Args:
        dtype: A 16-bit dtype enables autocast, and a wider one disables it.
        device: The device of the tensors.
    """
    return torch.autocast(device.type, dtype, enabled=dtype.itemsize < 4)
