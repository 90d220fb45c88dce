"""The device, dtype and threads of a process that trains a network."""

from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from pse_envs.validation import parse_choice


class DivergedError(ArithmeticError):
    """Training reached NaN or infinity."""


def check_finite(network: torch.nn.Module) -> None:
    """Raise `DivergedError` unless every parameter of `network` is finite."""
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise DivergedError("the weights are not finite")


def configure_torch() -> None:
    """Make this process's arithmetic deterministic and fast. Call it at the start of every run."""
    # Threads change the order of sums, so a result would otherwise depend on --jobs.
    torch.set_num_threads(1)
    _get_threadpools().limit(limits=1, user_api="blas")
    torch.backends.cudnn.deterministic = True
    # Adam's moments for inactive units decay into denormal numbers, which are slow.
    torch.set_flush_denormal(True)
    # Freeing one large block makes glibc keep smaller ones, instead of faulting every tensor in again at each step.
    np.empty(30 * 2**20, np.uint8)


@cache
def _get_threadpools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, and the controller sees only loaded libraries.

    return ThreadpoolController()


def resolve_device(name: str) -> str:
    """Return the device of this machine that `name` spells. "auto" is CUDA if there is a CUDA device.

    Raises:
        ValueError: If this machine has no such device.
    """
    cuda_devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "auto":
        return "cuda" if cuda_devices else "cpu"
    if name.startswith("cuda") and not cuda_devices:
        raise ValueError(f"--device {name}: PyTorch finds no CUDA device on this machine. Use --device cpu")
    return parse_choice(["cpu", "cuda", *cuda_devices] if cuda_devices else ["cpu"], name, "--device")


def resolve_dtype(name: str, device: str) -> torch.dtype:
    """Return the dtype called `name`. "auto" is bfloat16 only where `device` has it, since emulation is slow."""
    if name != "auto":
        return getattr(torch, name)
    if device == "cpu":
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    else:
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def resolve_dtype_name(name: str, device: str) -> str:
    """Return the name of `resolve_dtype(name, device)`, as a record stores it."""
    return str(resolve_dtype(name, device)).removeprefix("torch.")
