import os

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

pytest_plugins = ["tests.benchmarks.commands"]

settings.register_profile("fast", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("fast")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["OMP_NUM_THREADS"] = "1"  # For subprocesses, since the test workers already use every core.
torch.set_num_threads(1)
threadpool_limits(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
