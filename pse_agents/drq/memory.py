"""The limit on the data that an agent keeps on its device."""

import torch

MAX_FREE_MEMORY_FRACTION = 0.5
MAX_HOST_COPY_BYTES = 2**30


def fits_on_device(byte_count: int, device: torch.device) -> bool:
    """Return whether a copy of `byte_count` bytes should be kept on `device`.

    On an accelerator, the copy must leave memory for an update. On the CPU, it adds to the memory of the original.
    """
    if device.type == "cpu":
        return byte_count <= MAX_HOST_COPY_BYTES
    free_bytes, _ = torch.accelerator.get_memory_info(device)
    return byte_count <= MAX_FREE_MEMORY_FRACTION * free_bytes
