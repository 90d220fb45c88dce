"""Building an SB3 model from the hyperparameters of the RL benchmark."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.harness.device import resolve_dtype
from benchmarks.rl.cloning import CloningDQN, CloningPPO
from benchmarks.rl.config import RLConfig
from benchmarks.rl.hyperparameters import Hyperparameters
from benchmarks.rl.training import make_training_envs
from pse_agents import PSEDQN, PSEPPO
from pse_agents.sb3.extractor import ConvExtractor
from pse_agents.schedules import compute_rate_factor
from pse_envs import Demonstration
from pse_envs.jumping.rules import JUMP


class BiasedActionSpace(gym.spaces.Discrete):
    """The two actions, sampled so that a jump has probability `jump_prior`. DQN explores with it."""

    def __init__(self, jump_prior: float, seed: int) -> None:
        super().__init__(2, seed=seed)
        self.jump_prior = jump_prior

    def sample(self, *_: Any, **__: Any) -> Any:
        return int(self.np_random.random() < self.jump_prior)


def make_agent(
    config: RLConfig, demonstrations: Sequence[Demonstration] | None, env: gym.Env, seed: int
) -> BaseAlgorithm:
    """Return an untrained agent in parallel instances of the training environment `env`.

    Every agent explores with a low probability of jumping. One that jumps half the time is almost never still on the
    floor where a far obstacle must be jumped, and so never discovers that jump.
    """
    hyperparameters = config.hyperparameters
    training = hyperparameters.training
    network = hyperparameters.network
    kwargs: dict[str, Any] = {
        "learning_rate": partial(_rate, training.learning_rate, training.cooldown),
        "batch_size": training.batch_size,
        "gamma": training.discount,
        "policy_kwargs": {
            "features_extractor_class": ConvExtractor,
            "features_extractor_kwargs": {
                "channels": network.channels,
                "hidden": network.hidden,
                "bfloat16": resolve_dtype(network.precision, config.device) == torch.bfloat16,
            },
            "net_arch": [],
            "optimizer_class": torch.optim.AdamW,
            "optimizer_kwargs": {"eps": 1e-5, "weight_decay": training.weight_decay, "fused": True},
        },
        "seed": seed,
        "device": config.device,
    }
    if hyperparameters.auxiliary:
        kwargs |= _get_auxiliary_kwargs(hyperparameters, config.augment) | {"demonstrations": demonstrations}
    envs = make_training_envs(env, training.envs, hyperparameters.curriculum)
    return (_make_ppo if hyperparameters.ppo else _make_dqn)(hyperparameters, envs, kwargs)


def _make_ppo(hyperparameters: Hyperparameters, envs: VecEnv, kwargs: dict[str, Any]) -> BaseAlgorithm:
    ppo = hyperparameters.ppo
    assert ppo
    agent: PPO = _select_class(hyperparameters, PPO, PSEPPO, CloningPPO)(
        "CnnPolicy",
        envs,
        n_steps=ppo.rollout_steps,
        n_epochs=ppo.epochs,
        ent_coef=ppo.entropy,
        gae_lambda=ppo.gae_lambda,
        **kwargs,
    )
    jump_prior = hyperparameters.training.jump_prior
    action_net: Any = agent.policy.action_net
    action_net.bias.data[JUMP] = math.log(jump_prior / (1 - jump_prior))
    return agent


def _make_dqn(hyperparameters: Hyperparameters, envs: VecEnv, kwargs: dict[str, Any]) -> BaseAlgorithm:
    dqn = hyperparameters.dqn
    assert dqn
    agent: DQN = _select_class(hyperparameters, DQN, PSEDQN, CloningDQN)(
        "CnnPolicy",
        envs,
        buffer_size=dqn.buffer_size,
        learning_starts=envs.num_envs * 64,
        train_freq=1,
        n_steps=dqn.n_step,
        target_update_interval=dqn.target_interval,
        exploration_initial_eps=dqn.first_epsilon,
        exploration_final_eps=dqn.last_epsilon,
        exploration_fraction=0.5,
        **kwargs,
    )
    agent.action_space = BiasedActionSpace(hyperparameters.training.jump_prior, kwargs["seed"])
    return agent


def _select_class(hyperparameters: Hyperparameters, stock: type, contrastive: type, cloning: type) -> type:
    if not hyperparameters.auxiliary:
        return stock
    return contrastive if hyperparameters.contrastive else cloning


def _get_auxiliary_kwargs(hyperparameters: Hyperparameters, augment: str) -> dict[str, Any]:
    groups = (hyperparameters.auxiliary, hyperparameters.contrastive, hyperparameters.metric, hyperparameters.shift)
    values = {name.removeprefix("aux_"): value for group in groups if group for name, value in vars(group).items()}
    values |= {"augment": augment, "metric": "psm" if hyperparameters.metric else "identity"}
    return {f"pse_{name}": value for name, value in values.items()}


def _rate(peak: float, cooldown: float, remaining_fraction: float) -> float:
    """Return the learning rate. Saved models refer to this function by its module and name."""
    return peak * compute_rate_factor(remaining_fraction, cooldown)
