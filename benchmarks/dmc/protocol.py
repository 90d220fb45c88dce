"""The protocol of the DM Control benchmark: the training environment and the evaluation."""

import math
import os
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import FrameStackObservation, TransformObservation

from benchmarks.dmc.config import FRAME_STACK, DMCConfig
from benchmarks.dmc.episodes import SeedStream, compute_episode_return, derive_seed, make_batch_policy
from benchmarks.harness.wrappers import TrainingTasksOnly

OTHER_SPLIT_DIVISOR = 5


def make_env(config: DMCConfig) -> gym.Env:
    """Return the environment of `config`, with single frames or, for the teacher, states.

    Raises:
        ValueError: If the backgrounds cannot be read.
    """
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Software rendering then stays on the run's own core.
    hyperparameters = config.hyperparameters
    frames = hyperparameters.pixels or hyperparameters.frames
    kwargs: dict[str, Any] = {"size": frames.size} if frames else {"obs_type": "state"}
    if hyperparameters.rendering:
        kwargs["quality"] = hyperparameters.rendering.quality
    if hyperparameters.has_distractors:
        kwargs |= {"difficulty": config.difficulty, "scale": config.scale, "num_videos": config.num_videos}
    else:
        kwargs["difficulty"] = "none"
    return gym.make(
        config.control_task.env_id, action_repeat=config.action_repeat, backgrounds=config.backgrounds_path, **kwargs
    )


def make_training_env(config: DMCConfig, seed: int) -> gym.Env:
    """Return an environment of only the training videos. A custom method's stacks frames as the evaluation does.

    Raises:
        ValueError: If the videos differ from those that the command found.
    """
    env: gym.Env = TrainingTasksOnly(make_env(config))
    _check_backgrounds(env, config)
    if not (frames := config.hyperparameters.frames):
        return env
    space = gym.spaces.Box(0, 255, (frames.size, frames.size, 3 * FRAME_STACK), np.uint8)
    env = FrameStackObservation(env, FRAME_STACK, padding_type="zero")
    return TransformObservation(env, lambda stack: np.concatenate(stack, axis=-1), space)


def evaluate_policy(policy: Any, config: DMCConfig, seed: int) -> dict[str, Any]:
    """Return the `scores` and `outcomes` of a record. All methods of a seed get the same initial states and videos.

    Args:
        policy: A `PolicyFunction` or, if the method has a `frames` group, a function of a batch of frame stacks.
        config: The config.
        seed: The run's seed.
    """
    scores = {}
    outcomes = {}
    with make_env(config) as env:
        _check_backgrounds(env, config)
        for split_index, split in enumerate(config.splits):
            episode_count = config.hyperparameters.evaluation.episodes
            if split != config.split:
                episode_count = math.ceil(episode_count / OTHER_SPLIT_DIVISOR)
            videos = list(islice(cycle(env.get_wrapper_attr("splits")[split]), episode_count))
            returns = []
            for episode_index, video in enumerate(videos):
                episode_seed = derive_seed(seed, SeedStream.EVALUATION, split_index, episode_index)
                batch_policy = policy if config.hyperparameters.frames else make_batch_policy(env, policy)
                returns.append(compute_episode_return(env, batch_policy, video, episode_seed))
            scores[config.get_score_name(split)] = fmean(returns) if returns else None
            outcomes[split] = {"videos": videos, "returns": returns}
    return {"scores": scores, "outcomes": outcomes}


def _check_backgrounds(env: gym.Env, config: DMCConfig) -> None:
    if config.backgrounds != "none" and config.backgrounds != env.get_wrapper_attr("backgrounds").compute_label():
        raise ValueError(f"the videos in {config.backgrounds_path} are not those that the command found there")
