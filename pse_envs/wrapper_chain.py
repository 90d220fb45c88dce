"""Inspection of an environment's chain of wrappers."""

import sys
from collections.abc import Iterable
from copy import copy
from inspect import getattr_static
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorWrapper

_PASSIVE_TYPES = {
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    gym.wrappers.vector.DictInfoToList,
    gym.wrappers.vector.HumanRendering,
    gym.wrappers.vector.RecordEpisodeStatistics,
    gym.wrappers.vector.RecordVideo,
}
_FORWARDING_STEPS = (gym.Wrapper.step, gym.ObservationWrapper.step, gym.RewardWrapper.step)


def list_layers(env: Any) -> list[Any]:
    """Return the wrappers of the single or vector `env`, outermost first, and then the unwrapped environment."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper | VectorWrapper):
        layers.append(layers[-1].env)
    return layers


def list_single_envs(env: Any) -> list[Any]:
    """Return the sub-environments of `env` if it is a wrapped or bare `SyncVectorEnv`, and otherwise `[env]`."""
    base_env = list_layers(env)[-1]
    return list(base_env.envs) if isinstance(base_env, SyncVectorEnv) else [env]


def find_owners(env: Any, attribute_name: str) -> list[Any]:
    """Return the layers of `env`, outermost first, that define `attribute_name` rather than forward it."""
    return [layer for layer in list_layers(env) if getattr_static(layer, attribute_name, None) is not None]


def is_patched(layer: Any) -> bool:
    """Return whether an instance attribute of `layer` replaces one of the methods of its class."""
    return any(callable(getattr(type(layer), name, None)) for name in vars(layer))


def is_passive(wrapper: Any) -> bool:
    """Return whether the exact type of `wrapper` is known only to check, record or display episodes."""
    # SB3 imports PyTorch, so this package does not import it. No Monitor exists unless its module is loaded.
    monitor_type = getattr(sys.modules.get("stable_baselines3.common.monitor"), "Monitor", None)
    return (type(wrapper) in _PASSIVE_TYPES or type(wrapper) is monitor_type) and not is_patched(wrapper)


def is_time_limit(wrapper: Any) -> bool:
    """Return whether `wrapper` is Gymnasium's unmodified `TimeLimit`."""
    return type(wrapper) is gym.wrappers.TimeLimit and not is_patched(wrapper)


def forwards_actions(wrapper: Any) -> bool:
    """Return whether `wrapper` is known to pass each action on once, unchanged."""
    is_same_space = wrapper.action_space is wrapper.env.action_space
    return type(wrapper).step in _FORWARDING_STEPS and is_same_space and not is_patched(wrapper)


def preserves_episode_end(wrapper: Any) -> bool:
    """Return whether `wrapper` is known never to end an episode itself."""
    is_forwarding = type(wrapper).step in (*_FORWARDING_STEPS, gym.ActionWrapper.step) and not is_patched(wrapper)
    return is_forwarding or is_passive(wrapper)


def get_max_episode_steps(wrapper: gym.wrappers.TimeLimit[Any, Any]) -> int:
    """Return the limit of `wrapper`, which only its `spec` publishes.

    That spec is cached, and is None over an unregistered environment, so a copy of `wrapper` is attached to a stub.
    """
    stub: gym.Env[Any, Any] = gym.Env()
    stub.spec = EnvSpec("Stub-v0")
    detached: Any = copy(wrapper)
    gym.Wrapper.__init__(detached, stub)
    return int(detached.spec.max_episode_steps)


def list_active_wrappers(env: Any) -> list[Any]:
    """Return the wrappers that may change the episodes of `env`, including those of its first sub-environment."""
    *wrappers, base_env = list_layers(env)
    wrappers = [wrapper for wrapper in wrappers if not (is_passive(wrapper) or is_time_limit(wrapper))]
    if isinstance(base_env, SyncVectorEnv):
        wrappers += list_active_wrappers(base_env.envs[0])
    return wrappers


def format_wrappers(wrappers: Iterable[Any]) -> str:
    """Return the subject of an error message about one of `wrappers`, such as "the wrapper RepeatAction"."""
    names = list(dict.fromkeys(type(wrapper).__name__ for wrapper in wrappers))
    if not names:
        return "the environment"
    return f"the wrapper {names[0]}" if len(names) == 1 else f"one of the wrappers {', '.join(names)}"
