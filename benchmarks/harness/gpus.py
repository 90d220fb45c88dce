"""How many workers the GPUs of this machine can hold, and which GPU each worker uses."""

import os

import torch

from pse_envs.dmc.egl_probe import iterate_egl_devices
from pse_envs.dmc.gl import import_triton

MAX_FREE_MEMORY_FRACTION = 0.9


def list_gpus(device: str) -> list[int]:
    """Return the index of the GPU that `device` names, or of every GPU if it is "cuda"."""
    _, _, index = device.partition(":")
    return [int(index)] if index else list(range(torch.cuda.device_count()))


def count_fitting_jobs(device: str, bytes_per_job: int) -> int:
    """Return the number of jobs that fit the free memory of the GPUs of `device`, with at least one on each GPU."""
    gpus = list_gpus(device)
    free_bytes = min(torch.cuda.mem_get_info(index)[0] for index in gpus)
    return len(gpus) * max(1, int(MAX_FREE_MEMORY_FRACTION * free_bytes / bytes_per_job))


def select_gpu(device: str, worker_index: int) -> None:
    """Make this process train and render on the GPU of `device` that `worker_index` gets in round-robin order.

    A `MUJOCO_EGL_DEVICE_ID` that the user has set is kept.
    """
    gpus = list_gpus(device)
    index = gpus[worker_index % len(gpus)]
    torch.cuda.set_device(index)
    # EGL ignores CUDA_VISIBLE_DEVICES, and it lists no GPU at all where the driver has no graphics libraries.
    visible_names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    name = visible_names[index].strip() if index < len(visible_names) else ""
    egl_index = int(name) if name.isdecimal() else index
    import_triton()  # It must precede the first use of EGL.
    if egl_index in iterate_egl_devices():
        os.environ.setdefault("MUJOCO_EGL_DEVICE_ID", str(egl_index))
