"""The wrappers that a model's weights were trained under, which can differ from those of its current environment."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from pse_agents.data.trajectories import list_arrays
from pse_agents.sb3.layouts import get_space_layout, get_subspaces
from pse_agents.sb3.stages import (
    NormalizeStage,
    Stage,
    UnsupportedStage,
    decode_stages,
    has_initial_statistics,
    list_wrappers,
    make_stage,
    mark_unsupported,
)

SNAPSHOT_ATTRIBUTE = "_pse_wrappers"
_LOAD_ADVICE = "give load() an environment with the VecNormalize from training, as VecNormalize.load returns it"


def get_training_stages(model: BaseAlgorithm) -> list[Stage] | None:
    """Return the stages of the wrappers that `model` was last trained under, or None if they are unknown.

    These are the ones in its snapshot, if it has not trained since `set_snapshot`, or else those of its environment.
    """
    snapshot = getattr(model, SNAPSHOT_ATTRIBUTE, None)
    if snapshot and snapshot["stages"] is not None and snapshot["progress"] == get_training_progress(model):
        return decode_stages(snapshot["stages"])
    stages = None if model.env is None else [make_stage(wrapper) for wrapper in list_wrappers(model.env)]
    has_learned_here = hasattr(model, "logger")  # learn() creates the logger, and it is not saved.
    has_loaded_weights = model.num_timesteps or snapshot  # `set_parameters` always leaves a snapshot.
    if stages and has_loaded_weights and not has_learned_here:
        stages = [_reject_initial_statistics(stage) for stage in stages]
    # A model with the attribute takes a snapshot before it changes environment, so it cannot have lost a wrapper.
    if not (hasattr(model, SNAPSHOT_ATTRIBUTE) and has_learned_here) and _has_lost_normalizer(model):
        reason = f"was used in training, and neither its statistics nor its norm_obs are in this model: {_LOAD_ADVICE}"
        layout = get_space_layout(model.observation_space)
        return [*(stages or []), UnsupportedStage(name="VecNormalize", input_layout=layout, reason=reason)]
    return stages


def set_snapshot(model: BaseAlgorithm, encoded_stages: str | None) -> None:
    """Make `encoded_stages` the training stages of `model` until it trains again. SB3 saves them with the model."""
    setattr(model, SNAPSHOT_ATTRIBUTE, {"stages": encoded_stages, "progress": get_training_progress(model)})


def get_training_progress(model: BaseAlgorithm) -> list[Any]:
    """Return a value that changes with each call of `learn` and each environment step."""
    return [model.start_time, model.num_timesteps]


def _reject_initial_statistics(stage: Stage) -> Stage:
    if isinstance(stage, NormalizeStage) and has_initial_statistics(stage.wrapper):
        return mark_unsupported(stage, f"has new statistics, but the model is already trained: {_LOAD_ADVICE}")
    return stage


def _has_lost_normalizer(model: BaseAlgorithm) -> bool:
    """Return whether `model` was trained under a VecNormalize that could normalize observations, and has none now."""
    # This private attribute is the only trace of VecNormalize in a stock file. Off-policy algorithms always set it.
    had_normalizer = isinstance(model, OnPolicyAlgorithm) and getattr(model, "_last_original_obs", None) is not None
    can_be_normalized = any(
        isinstance(space, spaces.Box) and not is_image_space(space)
        for space in list_arrays(get_subspaces(model.observation_space))
    )
    return had_normalizer and can_be_normalized and model.get_vec_normalize_env() is None
