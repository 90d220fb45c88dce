"""What each VecEnvWrapper does to observations, as a stage that can be applied to stored ones, and saved as JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from pse_agents.data.frame_stacking import concatenate_frames, gather_frame_stacks
from pse_agents.data.trajectories import Indices, list_arrays, map_observations
from pse_agents.sb3.layouts import Layout, get_batch_layout, get_space_layout, have_equal_shapes
from pse_agents.sb3.probing import probe_wrapper

type InputFunction = Callable[[Indices], Any]
"""Maps state indices to a new batch of the observations that enter a wrapper in those states."""

CUSTOM_WRAPPER_ADVICE = "make it a Gymnasium wrapper around each environment"


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A wrapper that leaves observations unchanged, and the base class of those that change them.

    Attributes:
        name: The name of the wrapper's class.
        input_layout: The layout of the observations that enter the wrapper.
        changes_actions: Whether the wrapper changes the agent's actions.
    """

    name: str
    input_layout: Layout
    changes_actions: bool = False

    def apply(self, get_inputs: InputFunction, elapsed: Indices, states: Indices) -> Any:
        """Return the wrapper's observations in `states`. `elapsed` holds every state's step within its episode."""
        return self.transform(get_inputs(states))

    def transform(self, observations: Any) -> Any:
        """Return the wrapper's output for a batch of `observations`, if it depends on no earlier step."""
        return observations


@dataclass(frozen=True, kw_only=True)
class UnsupportedStage(Stage):
    """A wrapper that cannot be applied. `reason` completes a sentence that starts with its name."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class ExtractStage(Stage):
    """VecExtractDictObs."""

    key: str

    def transform(self, observations: Any) -> Any:
        return observations[self.key]


@dataclass(frozen=True, kw_only=True)
class TransposeStage(Stage):
    """VecTransposeImage. `image_keys` is None unless observations are dictionaries."""

    image_keys: Sequence[str] | None

    def transform(self, observations: Any) -> Any:
        if self.image_keys is None:
            return VecTransposeImage.transpose_image(observations)
        return observations | {key: VecTransposeImage.transpose_image(observations[key]) for key in self.image_keys}


@dataclass(frozen=True, kw_only=True)
class FrameStackStage(Stage):
    """VecFrameStack. With Dict observations, `channels_first` and `dtype` have one value for each key."""

    frame_stack: int
    channels_first: Any
    dtype: Any

    def apply(self, get_inputs: InputFunction, elapsed: Indices, states: Indices) -> Any:
        stacks = gather_frame_stacks(get_inputs, states, elapsed[states], self.frame_stack)
        # VecFrameStack writes into an array of the declared dtype, even if that truncates normalized values.
        stacks = map_observations(np.asarray, stacks, self.dtype)
        return map_observations(concatenate_frames, stacks, self.channels_first)


@dataclass(frozen=True, kw_only=True)
class NormalizeStage(Stage):
    """VecNormalize, with the statistics that it has when the stage is applied."""

    wrapper: VecNormalize

    def transform(self, observations: Any) -> Any:
        return self.wrapper.normalize_obs(observations)

    def freeze(self) -> Stage:
        """Return a stage with the current statistics, which does not refer to the wrapper."""
        names = ("normalize_obs", "_normalize_obs")
        if any(getattr(type(self.wrapper), name) is not getattr(VecNormalize, name) for name in names):
            return mark_unsupported(
                self, "has its own normalize_obs, which a saved model cannot hold: normalize, and call model.predict"
            )
        statistics = self.wrapper.obs_rms
        return FrozenNormalizeStage(
            name=self.name,
            input_layout=self.input_layout,
            changes_actions=self.changes_actions,
            moments=map_observations(lambda rms: (rms.mean, np.sqrt(rms.var + self.wrapper.epsilon)), statistics),
            clip=self.wrapper.clip_obs,
        )


@dataclass(frozen=True, kw_only=True)
class FrozenNormalizeStage(Stage):
    """VecNormalize with fixed `moments`: a (mean, standard deviation) pair, or one for each normalized key."""

    moments: Any
    clip: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "moments", map_observations(np.array, self.moments))

    def transform(self, observations: Any) -> Any:
        def normalize(moments: Any, array: Any) -> Any:
            return np.clip((array - moments[0]) / moments[1], -self.clip, self.clip).astype(np.float32)

        normalized = map_observations(normalize, self.moments, observations)
        return observations | normalized if isinstance(observations, Mapping) else normalized


_SAVED_STAGE_CLASSES: dict[str, type[Stage]] = {
    "identity": Stage,
    "unsupported": UnsupportedStage,
    "extract": ExtractStage,
    "transpose": TransposeStage,
    "frame_stack": FrameStackStage,
    "normalize": FrozenNormalizeStage,
}


def list_wrappers(env: VecEnv) -> list[VecEnvWrapper]:
    """Return the VecEnvWrappers of `env`, from the innermost to the outermost."""
    return [*list_wrappers(env.venv), env] if isinstance(env, VecEnvWrapper) else []


def find_normalizer(env: VecEnv) -> VecNormalize | None:
    """Return the innermost wrapper of `env` that normalizes observations, if there is one."""
    normalizers = (wrapper for wrapper in list_wrappers(env) if isinstance(wrapper, VecNormalize))
    return next((wrapper for wrapper in normalizers if wrapper.norm_obs), None)


def has_initial_statistics(normalizer: VecNormalize) -> bool:
    """Return whether `normalizer` has seen no observations, or only those of one reset."""
    return all(
        (normalizer.training and 1 <= rms.count < normalizer.num_envs + 1)
        or not (rms.mean.any() or (rms.var - 1).any())
        for rms in list_arrays(normalizer.obs_rms)
    )


def is_custom_wrapper(wrapper: VecEnvWrapper) -> bool:
    """Return whether `wrapper` resets or steps by code that is not SB3's."""
    methods = (getattr(type(wrapper), name) for name in ("reset", "step", "step_async", "step_wait"))
    return not all(method.__module__.startswith("stable_baselines3.") for method in methods)


def is_normalizer(stage: Stage) -> bool:
    """Return whether `stage` applies the statistics of a VecNormalize."""
    return isinstance(stage, NormalizeStage | FrozenNormalizeStage)


def mark_unsupported(stage: Stage, reason: str) -> UnsupportedStage:
    """Return a replacement for `stage` that cannot be applied, because its wrapper `reason`."""
    return UnsupportedStage(
        name=stage.name, input_layout=stage.input_layout, changes_actions=stage.changes_actions, reason=reason
    )


def make_stage(wrapper: VecEnvWrapper) -> Stage:
    """Return the stage of `wrapper`. A custom wrapper is supported if a probe shows that it acts as its SB3 base."""
    stage = make_base_class_stage(wrapper)
    if not is_custom_wrapper(wrapper):
        return stage
    try:
        probe = probe_wrapper(wrapper)
    except Exception as error:
        return mark_unsupported(
            stage, f"raised {error!r} in a check of its effect on observations: {CUSTOM_WRAPPER_ADVICE}"
        )
    stage = replace(stage, changes_actions=probe.changes_actions)
    steps = np.arange(len(list_arrays(probe.inputs)[0]))
    expected = stage.apply(partial(select_rows, probe.inputs), steps, steps)
    if have_equal_shapes(get_batch_layout(probe.outputs), get_batch_layout(expected)):
        is_close = map_observations(partial(np.allclose, rtol=1e-6), probe.outputs, expected)
        if all(list_arrays(is_close)):
            return stage
    return mark_unsupported(stage, f"changes observations in a way that pse cannot repeat: {CUSTOM_WRAPPER_ADVICE}")


def select_rows(observations: Any, indices: Indices) -> Any:
    """Return a copy of the rows `indices` of `observations`."""
    return map_observations(lambda array: array[indices], observations)


def encode_stages(stages: Sequence[Stage]) -> str:
    """Return `stages` as JSON, with the current statistics of each VecNormalize."""
    kinds = {stage_class: kind for kind, stage_class in _SAVED_STAGE_CLASSES.items()}
    frozen_stages = [stage.freeze() if isinstance(stage, NormalizeStage) else stage for stage in stages]
    return json.dumps([(kinds[type(stage)], vars(stage)) for stage in frozen_stages], default=lambda x: x.tolist())


def decode_stages(text: str) -> list[Stage]:
    """Return the stages that `encode_stages` turned into `text`."""
    return [_SAVED_STAGE_CLASSES[kind](**fields) for kind, fields in json.loads(text)]


def make_base_class_stage(wrapper: VecEnvWrapper) -> Stage:
    """Return the stage of the SB3 class that `wrapper` derives from, whatever its own methods do."""
    fields = {"name": type(wrapper).__name__, "input_layout": get_space_layout(wrapper.venv.observation_space)}
    if isinstance(wrapper, VecNormalize) and wrapper.norm_obs:
        return NormalizeStage(**fields, wrapper=wrapper)
    if isinstance(wrapper, VecFrameStack) and wrapper.stacked_obs.n_stack > 1:
        stackers = getattr(wrapper.stacked_obs, "sub_stacked_observations", wrapper.stacked_obs)
        return FrameStackStage(
            **fields,
            frame_stack=wrapper.stacked_obs.n_stack,
            channels_first=map_observations(lambda stacker: bool(stacker.channels_first), stackers),
            dtype=map_observations(lambda stacker: stacker.stacked_obs.dtype.name, stackers),
        )
    if isinstance(wrapper, VecTransposeImage) and not wrapper.skip:
        return TransposeStage(**fields, image_keys=vars(wrapper).get("image_space_keys"))
    if isinstance(wrapper, VecExtractDictObs):
        return ExtractStage(**fields, key=wrapper.key)
    return Stage(**fields)
