"""Building an SB3 model, and its pairs, from the hyperparameters of the transfer benchmark."""

import operator
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

from benchmarks.transfer.config import TransferConfig
from benchmarks.transfer.extractor import CenteredCNN
from benchmarks.transfer.hyperparameters import Hyperparameters
from pse_agents import PSEDQN, PSEPPO, PSESAC
from pse_envs import Demonstration, collect_pairs

type Pair = tuple[Demonstration, Demonstration]

STOCK_CLASSES: dict[str, Any] = {"ppo": PPO, "dqn": DQN, "sac": SAC}
PSE_CLASSES: dict[str, Any] = {"ppo": PSEPPO, "dqn": PSEDQN, "sac": PSESAC}
PSE_KWARGS: dict[str, dict[str, Any]] = {
    "default": {},
    "contrastive": {"pse_shrinkage": 0, "pse_filter": False, "pse_coef": 1},
    "both": {"pse_coef": 1},
}
ALGORITHM_KWARGS: dict[str, dict[str, Any]] = {
    "ppo": {},
    "dqn": {"target_update_interval": 512, "exploration_fraction": 0.16, "exploration_final_eps": 0.04},
    "sac": {"tau": 0.02},
}
RANDOM_STEP_COUNT = 1000


def make_pairs(hyperparameters: Hyperparameters, env: gym.Env, seed: int) -> list[Pair]:
    """Return the pairs that the method trains with, if any."""
    if not (hyperparameters.pairs and hyperparameters.training):
        return []
    pairs = collect_pairs(
        env, steps=min(hyperparameters.pairs.pair_steps, hyperparameters.training.steps // 2), seed=seed
    )
    return shuffle_pairs(pairs, seed) if hyperparameters.shuffles_pairs else pairs


def shuffle_pairs(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """Permute the second episodes' observations over all steps of all pairs that show the same task."""
    rng = np.random.default_rng(seed)
    shuffled_pairs = [(first, second.copy()) for first, second in pairs]
    for task in dict.fromkeys(second["task"] for _, second in pairs):
        episodes = [second for _, second in shuffled_pairs if second["task"] == task]
        observations = rng.permutation(np.concatenate([episode["observations"] for episode in episodes]))
        ends = np.cumsum([len(episode["actions"]) for episode in episodes])
        for episode, part in zip(episodes, np.split(observations, ends[:-1]), strict=True):
            episode["observations"] = part
    return shuffled_pairs


def make_agent(config: TransferConfig, env: gym.Env, pairs: Sequence[Pair], seed: int) -> BaseAlgorithm:
    """Return an untrained agent in parallel copies of the training environment `env`."""
    hyperparameters = config.hyperparameters
    training = hyperparameters.training
    assert training
    assert hyperparameters.algorithm
    kwargs: dict[str, Any] = {
        "learning_rate": LinearSchedule(training.learning_rate, 0, 1),
        "batch_size": training.batch_size,
        "gamma": training.discount,
        "policy_kwargs": _get_policy_kwargs(config.transfer_task.has_pixels, training.hidden),
        "seed": seed,
        "device": config.device,
    }
    if ppo := hyperparameters.ppo:
        kwargs |= {"n_steps": ppo.rollout_steps, "n_epochs": ppo.epochs, "ent_coef": ppo.entropy}
    if off_policy := hyperparameters.off_policy:
        kwargs |= {
            "buffer_size": training.steps,
            "learning_starts": RANDOM_STEP_COUNT,
            "train_freq": off_policy.train_interval,
            "gradient_steps": off_policy.gradient_steps,
            "n_steps": off_policy.n_step,
        }
    kwargs |= ALGORITHM_KWARGS[hyperparameters.algorithm]
    if pairs:
        kwargs["pairs"] = pairs
    if hyperparameters.pse:
        kwargs |= PSE_KWARGS[hyperparameters.pse]
    agent_class = (PSE_CLASSES if hyperparameters.pse else STOCK_CLASSES)[hyperparameters.algorithm]
    policy_name = "CnnPolicy" if config.transfer_task.has_pixels else "MlpPolicy"
    scaled_env = gym.wrappers.TransformReward(env, partial(operator.mul, training.reward_scale))
    envs = make_vec_env(partial(deepcopy, scaled_env), training.envs)
    agent: BaseAlgorithm = agent_class(policy_name, envs, **kwargs)
    return agent


def _get_policy_kwargs(has_pixels: bool, hidden_dim: int) -> dict[str, Any]:
    if has_pixels:
        return {"features_extractor_class": CenteredCNN, "features_extractor_kwargs": {"features_dim": hidden_dim}}
    return {"net_arch": [hidden_dim] * 2}
