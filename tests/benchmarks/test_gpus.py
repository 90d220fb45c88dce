"""The assignment of workers to GPUs, on a mock of PyTorch's device queries."""

import os

import pytest
import torch

from benchmarks.harness import cli, gpus
from benchmarks.harness.runner import RunOptions
from benchmarks.registry import DMC, GRID


@pytest.fixture
def selected_devices(monkeypatch):
    """Mock 64 cores and two GPUs with 24 and 40 GiB free, and return the arguments of `set_device`."""
    selected_devices = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: ((24, 40)[index] * 2**30, 40 * 2**30))
    monkeypatch.setattr(torch.cuda, "set_device", selected_devices.append)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(gpus, "iterate_egl_devices", list)
    monkeypatch.setattr(os, "environ", {})
    return selected_devices


@pytest.mark.parametrize(("device", "expected"), [("cuda", [0, 1, 0, 1]), ("cuda:1", [1, 1, 1, 1])])
def test_workers_alternate_between_gpus(selected_devices, device, expected):
    for worker_index in range(4):
        gpus.select_gpu(device, worker_index)
    assert selected_devices == expected


@pytest.mark.parametrize(
    ("environment", "egl_devices", "expected"),
    [
        ({}, [0, 1], "1"),
        ({"CUDA_VISIBLE_DEVICES": "2, 5"}, range(8), "5"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, [0, 1], "1"),
        ({"MUJOCO_EGL_DEVICE_ID": "0"}, [0, 1], "0"),
        ({}, [0], None),
    ],
)
def test_worker_renders_on_its_gpu(selected_devices, monkeypatch, environment, egl_devices, expected):
    os.environ.update(environment)
    monkeypatch.setattr(gpus, "iterate_egl_devices", lambda: iter(egl_devices))
    gpus.select_gpu("cuda", 1)
    assert os.environ.get("MUJOCO_EGL_DEVICE_ID") == expected


def count_default_jobs(*configs):
    return cli._adapt_run_options(RunOptions(seeds=range(1), output_directory=None), {}, configs).job_count


def test_default_job_count_fits_gpu_memory(selected_devices):
    drq, drq_pse = (DMC.make_config(method, preset="paper", device="cuda") for method in ("drq", "drq-pse"))
    frame_bytes = 84 * 84 * 3
    assert drq.estimate_gpu_bytes() > 100_000 * frame_bytes
    assert drq_pse.estimate_gpu_bytes() - drq.estimate_gpu_bytes() == 500 * 2 * 125 * frame_bytes
    assert count_default_jobs(drq) == 4
    assert count_default_jobs(drq, drq_pse) == 2
    assert count_default_jobs(GRID.make_config("pse", device="cuda")) == 4
    assert count_default_jobs(GRID.make_config("pse")) == -1
