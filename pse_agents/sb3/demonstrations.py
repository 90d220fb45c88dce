"""Recording the episodes of a trained SB3 model as demonstrations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize, VecTransposeImage

from pse_agents.data.trajectories import list_arrays
from pse_agents.sb3.layouts import get_subspaces
from pse_agents.sb3.policy import ModelPolicy, check_actions_unchanged
from pse_agents.sb3.recording import EpisodeRecorder, FinishedEpisode
from pse_agents.sb3.stages import (
    NormalizeStage,
    Stage,
    UnsupportedStage,
    find_normalizer,
    has_initial_statistics,
    is_normalizer,
    list_wrappers,
)
from pse_agents.sb3.training_stages import get_training_stages


def record_demonstrations(
    model: BaseAlgorithm, env: gym.Env | VecEnv, episodes: int = 16, *, deterministic: bool = True
) -> list[dict[str, Any]]:
    """Run a trained SB3 model in `env`, and return its episodes.

    Args:
        model: The model, which can be recurrent.
        env: The environment, with frames stacked as in training. If it lacks the model's VecNormalize, or has one with
            new statistics, the model's statistics are applied as in `greedy_policy`. No statistics are updated.
        episodes: The number of episodes.
        deterministic: Whether to take the most likely actions, rather than samples.

    Returns:
        For each episode, its `observations` and `rewards` (both unnormalized), `actions` and `task`.

    Raises:
        ValueError: If `episodes` is less than 1, or `env` lacks a training wrapper that cannot be applied.
    """
    if episodes < 1:
        raise ValueError(f"episodes must be at least 1, not {episodes!r}")
    training_stages = get_training_stages(model) or []
    normalize_stage = next(filter(is_normalizer, training_stages), None)
    envs = env if isinstance(env, VecEnv) else _make_vec_env(env, transpose_images=normalize_stage is None)
    missing_stages = _list_missing_stages(training_stages, envs)
    check_actions_unchanged(missing_stages)
    policy = ModelPolicy(model, missing_stages or None, deterministic)

    # Each environment has a quota, because the first episodes to end are biased toward short ones.
    quotas = [(episodes + env_index) // envs.num_envs for env_index in range(envs.num_envs)]
    demonstrations = []

    def add_episode(finished: FinishedEpisode) -> None:
        if quotas[finished.env_index]:
            quotas[finished.env_index] -= 1
            demonstrations.append(finished.episode)

    recorder = EpisodeRecorder(envs, add_episode)
    with _freeze_statistics(envs), _replace_initial_statistics(envs, normalize_stage):
        observations: Any = envs.reset()
        recorder.record_observations(observations)
        dones = None
        while any(quotas):
            actions = policy(observations, dones)
            observations, rewards, dones, infos = envs.step(actions)
            recorder.record_step(actions, observations, rewards, dones, infos)
    recorder.remove_hooks()
    return demonstrations


def _make_vec_env(env: gym.Env, transpose_images: bool) -> VecEnv:
    envs = DummyVecEnv([lambda: env])
    subspaces = list_arrays(get_subspaces(envs.observation_space))
    is_channel_last = any(is_image_space(space) and not is_image_space_channels_first(space) for space in subspaces)
    return VecTransposeImage(envs) if transpose_images and is_channel_last else envs


def _list_missing_stages(stages: Sequence[Stage], env: VecEnv) -> list[Stage]:
    """Return `stages` without the custom wrappers and normalizers that `env` applies. Layouts identify the others."""
    normalizer = find_normalizer(env)
    names = {
        type(wrapper).__name__
        for wrapper in list_wrappers(env)
        if wrapper is not normalizer or not has_initial_statistics(normalizer)
    }

    def is_applied(stage: Stage) -> bool:
        if is_normalizer(stage):
            return normalizer is not None
        return stage.name in names and (isinstance(stage, UnsupportedStage) or stage.changes_actions)

    if normalizer is not None and any(map(is_normalizer, stages)):  # Then `env` has all that comes before it, too.
        stages = list(dropwhile(lambda stage: not is_normalizer(stage), stages))
    return [stage for stage in stages if not is_applied(stage)]


@contextmanager
def _replace_initial_statistics(env: VecEnv, stage: Stage | None) -> Iterator[None]:
    """Within the block, a VecNormalize in `env` that has new statistics applies those of `stage`."""
    normalizer = find_normalizer(env)
    is_own_stage = isinstance(stage, NormalizeStage) and stage.wrapper is normalizer
    if stage is None or normalizer is None or is_own_stage or not has_initial_statistics(normalizer):
        yield
        return
    normalizer.normalize_obs = stage.transform  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        del normalizer.normalize_obs


@contextmanager
def _freeze_statistics(env: VecEnv) -> Iterator[None]:
    normalizers = [wrapper for wrapper in list_wrappers(env) if isinstance(wrapper, VecNormalize) and wrapper.training]
    for normalizer in normalizers:
        normalizer.training = False
    try:
        yield
    finally:
        for normalizer in normalizers:
            normalizer.training = True
