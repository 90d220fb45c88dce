"""Checks before the runs start: that they can run on this machine, and how long the RL agents will take."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled

from benchmarks.dmc.benchmark import BENCHMARK
from benchmarks.dmc.config import DMCConfig, load_backgrounds
from benchmarks.dmc.protocol import OTHER_SPLIT_DIVISOR, make_env
from benchmarks.harness.errors import UsageError

TRIAL_STEPS = 20
TIME_UNITS = (("days", 86_400), ("hours", 3600))


@dataclass(frozen=True)
class Timings:
    """The seconds of an agent step, of an RL update, and of each image in a PSE update."""

    step: float
    update: float
    pse_image: float


def check_runs(configs: Sequence[DMCConfig], worker_count: int) -> None:
    """Print an estimate of the RL agents' training time.

    Args:
        configs: The config of each run.
        worker_count: The number of runs that will be trained at once.

    Raises:
        UsageError: If an image is unreadable, rendering is unavailable, or the network does not fit the frames.
    """
    rl_configs = [config for config in configs if config.hyperparameters.reinforcement]
    try:
        _check_videos(configs[0])
        _check_overlays(configs[0])
        if not rl_configs:
            make_env(configs[-1]).close()
            return
        # One trial for each algorithm, with the auxiliary loss if any run has it.
        ordered_configs = sorted(rl_configs, key=lambda config: bool(config.hyperparameters.anchors))
        timings = _measure_in_subprocess({config.hyperparameters.algorithm: config for config in ordered_configs})
    except (DependencyNotInstalled, ValueError) as error:
        raise UsageError(error) from None
    except BrokenProcessPool:
        raise UsageError("a trial of an agent killed its process (a crash, or out of memory)") from None
    seconds = sum(_estimate_seconds(config, timings[config.hyperparameters.algorithm]) for config in rl_configs)
    message = f"Estimated training time on {configs[0].device}: {_format_duration(seconds)}, one run after another"
    if worker_count > 1:
        message += f", or {_format_duration(seconds / worker_count)} if {worker_count} at once do not slow each other"
    print(f"{message}.", file=sys.stderr)


def _check_videos(config: DMCConfig) -> None:
    backgrounds = load_backgrounds(config.backgrounds_path)
    if config.backgrounds_path and config.difficulty != "none":
        splits = backgrounds.make_splits(config.training_video_count)
        counts = ", ".join(f"{len(splits[split])} {split}" for split in config.splits)
        print(f"Videos: {counts}. Checking that every frame can be read.", file=sys.stderr)
        for name, video in backgrounds.videos.items():
            if name in splits["all"] or config.num_videos is not None:  # Other configs may use more videos.
                video.check_every_frame()


def _check_overlays(config: DMCConfig) -> None:
    if config.overlays_path:
        from pse_agents import load_overlays  # It imports PyTorch.

        load_overlays(config.overlays_path, (3, 1, 1))


def _measure_in_subprocess(configs: Mapping[str, DMCConfig]) -> dict[str, Timings]:
    """Return the timings from another process, so that the command holds no GPU memory and survives a crash."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return {
            name: executor.submit(_measure_timings, config.settings, config.device, config.backgrounds_path).result()
            for name, config in configs.items()
        }


def _measure_timings(settings: dict[str, Any], device: str, backgrounds_path: Path | None) -> Timings:
    from benchmarks.dmc.reinforcement import make_agent  # Both import PyTorch.
    from benchmarks.harness.device import configure_torch

    configure_torch()
    config = BENCHMARK.restore_config(settings)
    overrides = {**config.overrides, "buffer_size": 100, "random_steps": TRIAL_STEPS}
    config = replace(config, device=device, backgrounds_path=backgrounds_path, overrides=overrides)
    with make_env(config) as env:
        agent = make_agent(config, env, 0)
        name = config.hyperparameters.algorithm
        print(f"Timing a few steps of {name} for an estimate. On a CPU, that can take a minute.", file=sys.stderr)
        step = _measure_seconds(lambda: agent.learn(TRIAL_STEPS)) / TRIAL_STEPS
        update = _measure_seconds(lambda: agent.train(agent.policy_delay, agent.batch_size)) / agent.policy_delay
        if not config.hyperparameters.anchors:
            return Timings(step, update, 0)
        episode = {
            "observations": np.zeros((config.episode_length, *(env.observation_space.shape or ())), np.uint8),
            "actions": np.zeros((config.episode_length, *(env.action_space.shape or ()))),
        }
        pairs = [(episode, episode)]
        pse_update = _measure_seconds(lambda: agent.update_pse(pairs))
    return Timings(step, update, pse_update / _count_pse_images(config))


def _count_pse_images(config: DMCConfig) -> int:
    anchors = config.hyperparameters.anchors
    return config.episode_length + min(config.episode_length, anchors.anchors) if anchors else 0


def _estimate_seconds(config: DMCConfig, timings: Timings) -> float:
    hyperparameters = config.hyperparameters
    assert hyperparameters.reinforcement
    step_count = config.training_episode_count * config.episode_length
    learning_steps = max(0, step_count - hyperparameters.reinforcement.random_steps - config.warmup_steps)
    episode_count = config.training_episode_count + hyperparameters.evaluation.episodes * (1 + 2 / OTHER_SPLIT_DIVISOR)
    update_seconds = timings.update
    if hyperparameters.pairing and hyperparameters.anchors:
        episode_count += 2 * hyperparameters.pairing.pairs
        update_seconds += _count_pse_images(config) * timings.pse_image / hyperparameters.anchors.pse_interval
    update_count = learning_steps / hyperparameters.reinforcement.update_interval
    return episode_count * config.episode_length * timings.step + update_count * update_seconds


def _measure_seconds(function: Callable[[], Any]) -> float:
    function()  # The first call fills caches.
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _format_duration(seconds: float) -> str:
    unit, length = next((item for item in TIME_UNITS if seconds > 2 * item[1]), ("minutes", 60))
    return f"{seconds / length:,.1f} {unit}"
