"""Taking stored observations through a VecEnv's wrappers, so that they reach the policy as those of a rollout do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from pse_agents.data.trajectories import Episode, Indices, map_observations
from pse_agents.sb3.layouts import find_stack_axes, format_layout, get_batch_layout, get_space_layout, is_compatible
from pse_agents.sb3.stages import FrameStackStage, InputFunction, Stage, UnsupportedStage, is_normalizer, select_rows


@dataclass(frozen=True)
class Pipeline:
    """The stages between some observations and the policy.

    Attributes:
        stages: From the innermost to the outermost.
        stack_axes: If the observations are stacks of the frames that enter the first stage, the axis that joins the
            frames (for each key). They are split again, because the stages before VecFrameStack take single frames.

    Raises:
        ValueError: If a stage cannot be applied. The message names its wrapper.
    """

    stages: Sequence[Stage]
    stack_axes: Any = None

    def __post_init__(self) -> None:
        for stage in self.stages:
            if isinstance(stage, UnsupportedStage):
                raise ValueError(f"the wrapper {stage.name} {stage.reason}")

    def __call__(self, observations: Any, elapsed: Indices, states: Indices) -> Any:
        """Return the policy's input in `states`, given every state's observation and its step within its episode."""
        if self.stack_axes is not None:
            frame_stack = self.frame_stack
            stacks = self.split_stacks(select_rows(observations, states))
            observations = map_observations(lambda array: array.reshape(-1, *array.shape[2:]), stacks)
            elapsed = np.repeat(np.minimum(elapsed[states], frame_stack - 1), frame_stack)
            states = np.arange(frame_stack - 1, len(elapsed), frame_stack)
        get_observations: InputFunction = partial(select_rows, observations)
        for stage in self.stages:
            get_observations = partial(stage.apply, get_observations, elapsed)
        return get_observations(states)

    @property
    def frame_stack(self) -> int:
        """The number of frames that the stages join into one observation."""
        return int(np.prod([stage.frame_stack for stage in self.stages if isinstance(stage, FrameStackStage)]))

    def convert_episode(self, episode: Episode) -> Any:
        """Return the observations of `episode` in the policy's layout, without normalization.

        Stacks with padding are omitted, unless the episode has no others.
        """
        pipeline = replace(self, stages=[stage for stage in self.stages if not is_normalizer(stage)])
        elapsed = np.arange(len(episode["actions"]))
        return pipeline(episode["observations"], elapsed, elapsed[min(self.frame_stack, len(elapsed)) - 1 :])

    def split_stacks(self, observations: Any) -> Any:
        """Return stacked `observations` with the shape (batch, frame_stack, *frame_shape)."""

        def split_array(array: Any, axis: int) -> Any:
            return np.stack(np.split(array, self.frame_stack, axis=1 if axis == 0 else -1), axis=1)

        return map_observations(split_array, observations, self.stack_axes)


def select_pipeline(stages: Sequence[Stage], policy_space: spaces.Space[Any], observations: Any, name: str) -> Pipeline:
    """Return the pipeline from the innermost stage whose input `observations` can be.

    Observations are never taken to be normalized already, because the statistics of VecNormalize change.

    Args:
        stages: The stages of all wrappers, from the innermost to the outermost.
        policy_space: The observation space of the policy.
        observations: A batch of arrays, or a dictionary of them. They can be single frames or stacks.
        name: What to call `observations` in an error message.

    Raises:
        ValueError: If `observations` fit no stage, or if a wrapper on their way cannot be applied.
    """
    actual = get_batch_layout(observations)
    layouts = [*(stage.input_layout for stage in stages), get_space_layout(policy_space)]
    last_start = next((index for index, stage in enumerate(stages) if is_normalizer(stage)), len(stages))
    for start in range(last_start + 1):
        remaining_stages = stages[start:]
        if is_compatible(actual, layouts[start]):
            return Pipeline(remaining_stages)
        stack_stages = [stage for stage in remaining_stages if isinstance(stage, FrameStackStage)]
        if len(stack_stages) == 1:
            stack_index = next(index for index, stage in enumerate(stages) if stage is stack_stages[0])
            has_raw_frames = all(type(stage) is Stage for stage in stages[start:stack_index])
            if has_raw_frames and is_compatible(actual, layouts[stack_index + 1]):
                return Pipeline(stages[stack_index + 1 :])
            stack_axes = find_stack_axes(actual, layouts[start], stack_stages[0].frame_stack)
            if stack_axes is not None:
                return Pipeline(remaining_stages, stack_axes)
    Pipeline(stages)  # An unsupported wrapper is the more likely cause, so its error comes first.
    choices = " or ".join(dict.fromkeys(map(format_layout, layouts[: last_start + 1])))
    raise ValueError(
        f"{name} has observations of {format_layout(actual)}, but the environment gives {choices} "
        f"(wrappers: {', '.join(stage.name for stage in stages) or 'none'})"
    )
