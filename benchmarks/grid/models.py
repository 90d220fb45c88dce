"""Saved models of the grid benchmark. A file holds weights and plain settings, so opening one runs no pickled code."""

import io
import pickle
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from benchmarks.grid.benchmark import BENCHMARK
from benchmarks.grid.config import FRAME_STACK
from benchmarks.grid.imitation import make_network, make_policy
from benchmarks.harness.migrations import upgrade_settings
from benchmarks.harness.records import verify_archive
from pse_agents.imitation import GreedyPolicy
from pse_agents.networks import ConvPolicy

MODEL_FORMAT = 1


def serialize_model(network: ConvPolicy, settings: dict[str, Any], seed: int) -> bytes:
    """Return the content of a model file."""
    content = io.BytesIO()
    torch.save({"format": MODEL_FORMAT, "settings": settings, "seed": seed, "weights": network.state_dict()}, content)
    return content.getvalue()


def load_model(path: str | Path, render_mode: str | None = None) -> tuple[GreedyPolicy, gym.Env]:
    """Load a file from `--save-models`.

    Args:
        path: The `.pt` file.
        render_mode: The render mode of the environment.

    Returns:
        The policy, which runs on the CPU and reads stacks of 2 frames, and its training environment.

    Raises:
        ValueError: If the file is corrupt, is not such a model, or has a newer format.
    """
    path = Path(path).expanduser()
    verify_archive(path)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        version, settings, seed, weights = (saved[key] for key in ("format", "settings", "seed", "weights"))
    except pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError, ValueError:
        raise ValueError(f"{path} is not a .pt file from --save-models") from None
    if version > MODEL_FORMAT:
        raise ValueError(f"{path} has format {version}, from a newer pse: upgrade to open it")

    config = BENCHMARK.restore_config(upgrade_settings(BENCHMARK.name, settings))
    env = gym.make(settings["env_id"], split_seed=seed, train_tasks=config.train_tasks, render_mode=render_mode)
    height, width, channel_count = env.observation_space.shape or ()
    network = make_network(config.hyperparameters, (height, width, FRAME_STACK * channel_count))
    network.load_state_dict(weights)
    return make_policy(network, config.hyperparameters, seed, "cpu"), env
