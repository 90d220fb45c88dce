"""Saved models of the RL benchmark, which are ordinary SB3 files."""

import io
import json
import zipfile
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm

from benchmarks.harness.errors import UsageError
from benchmarks.harness.records import verify_archive
from benchmarks.rl.config import RLConfig
from pse_agents import greedy_policy
from pse_envs import Policy

WATCH_STEPS_PER_SECOND = 20


def serialize_model(agent: BaseAlgorithm, config: RLConfig, seed: int) -> bytes:
    """Return the content of a model file. SB3 saves every attribute, so the file names its training environment."""
    agent.trained_on = {  # type: ignore[attr-defined]
        "env_id": config.env_id,
        "split_seed": seed,
        "train_tasks": config.train_tasks,
        "algorithm": "ppo" if config.hyperparameters.ppo else "dqn",
    }
    content = io.BytesIO()
    agent.save(content)
    return content.getvalue()


def load_model(path: str | Path, render_mode: str | None = None) -> tuple[Policy, gym.Env]:
    """Load a file from `--save-models`. SB3's files hold pickles, so open only those that you trust.

    Args:
        path: The `.zip` file.
        render_mode: The render mode of the environment.

    Returns:
        The policy, which runs on the CPU, and its training environment.

    Raises:
        ValueError: If the file is corrupt, or is not such a model.
    """
    path = Path(path).expanduser()
    verify_archive(path)
    try:
        with zipfile.ZipFile(path) as archive:
            trained_on = json.loads(archive.read("data"))["trained_on"]
    except KeyError, ValueError:
        raise ValueError(f"{path} is not a .zip file from --save-models") from None
    if trained_on["algorithm"] == "ppo":
        policy = greedy_policy(PPO.load(path, device="cpu"))
    else:
        policy = greedy_policy(DQN.load(path, device="cpu", buffer_size=1, replay_buffer_class=None))
    env = gym.make(
        trained_on["env_id"],
        split_seed=trained_on["split_seed"],
        train_tasks=trained_on.get("train_tasks"),
        render_mode=render_mode,
    )
    return policy, env


def watch_model(path: Path, split: str) -> None:
    """Show the model in `path` on the tasks of `split`, until the user closes the window.

    Raises:
        UsageError: If the file is not a model.
    """
    from pse_envs.play import play  # It imports pygame.

    try:
        policy, env = load_model(path, render_mode="rgb_array")
    except ValueError as error:
        raise UsageError(error) from None
    play(env, policy, split=split, speed=WATCH_STEPS_PER_SECOND)
