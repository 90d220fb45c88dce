"""An SB3 model as a policy on the observations of Gymnasium environments."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.base_class import BaseAlgorithm

from pse_agents.data.trajectories import Indices, list_arrays, map_observations
from pse_agents.sb3.pipeline import select_pipeline
from pse_agents.sb3.stages import CUSTOM_WRAPPER_ADVICE, FrameStackStage, Stage
from pse_agents.sb3.training_stages import get_training_progress, get_training_stages


class ModelPolicy:
    """Applies `stages` to each batch of observations, and returns the actions of `model`.

    Row i of each batch continues the episode of row i of the previous batch, until `reset` is called.

    Args:
        model: An SB3 model, which can be recurrent.
        stages: The wrappers between the observations and the model. With None, observations go to the model unchanged.
        deterministic: Whether to return the most likely actions, rather than samples.
    """

    def __init__(self, model: BaseAlgorithm, stages: Sequence[Stage] | None, deterministic: bool = True) -> None:
        if "action_masks" in inspect.signature(model.predict).parameters:
            raise ValueError(
                f"{type(model).__name__} needs action masks, which a batch of observations does not include: put the "
                "mask in the observation, and pass a function that calls model.predict(..., action_masks=...)"
            )
        self._model = model
        self._stages = stages
        self._deterministic = deterministic
        self.reset()

    def reset(self) -> None:
        """Start a new episode in every row."""
        self._recurrent_state: tuple[NDArray[Any], ...] | None = None
        self._previous_frames: NDArray[Any] | None = None
        self._elapsed: Indices = np.zeros(0, np.intp)

    def __call__(self, observations: Any, episode_start: NDArray[np.bool_] | None = None) -> NDArray[Any]:
        """Return one action for each row of `observations`.

        Args:
            observations: A batch of observations, with frames stacked as in training.
            episode_start: The rows that start a new episode, if they do not all start together.

        Raises:
            ValueError: If a training wrapper cannot be applied, or `observations` have the wrong shape.
        """
        observations = map_observations(np.asarray, observations)
        row_count = len(list_arrays(observations)[0])
        if self._stages is not None:
            observations = self._apply_stages(self._stages, observations, episode_start)
        if self._recurrent_state is None:
            episode_start = np.ones(row_count, bool)
        elif self._recurrent_state[0].shape[1] != row_count:
            raise ValueError("the batch size of a recurrent policy changed within an episode: call reset() first")
        elif episode_start is None:
            episode_start = np.zeros(row_count, bool)
        actions, self._recurrent_state = self._model.predict(
            observations, self._recurrent_state, episode_start, deterministic=self._deterministic
        )
        action_space = self._model.action_space
        # SB3 returns floats for MultiBinary, which are not in that space.
        return actions if isinstance(action_space, spaces.Box) else actions.astype(action_space.dtype, copy=False)

    def _apply_stages(self, stages: Sequence[Stage], observations: Any, episode_start: NDArray[np.bool_] | None) -> Any:
        pipeline = select_pipeline(stages, self._model.observation_space, observations, "the batch")
        rows = np.arange(len(list_arrays(observations)[0]))
        if pipeline.stack_axes is not None:
            elapsed = self._count_earlier_frames(pipeline.split_stacks(observations), episode_start)
            return pipeline(observations, elapsed, rows)
        for stage in pipeline.stages:
            if isinstance(stage, FrameStackStage):
                raise ValueError(
                    f"the model was trained under {stage.name} on stacks of {pipeline.frame_stack} frames, but got "
                    f"single frames: pass frame_stack={pipeline.frame_stack}, or wrap the environment as in training"
                )
        return pipeline(observations, np.zeros_like(rows), rows) if pipeline.stages else observations

    def _count_earlier_frames(self, stacks: Any, episode_start: NDArray[np.bool_] | None) -> Indices:
        """Return how many frames before the newest of each stack are observations, and not padding.

        Leading zeros are padding, unless the stack continues the previous one, which shows that they were observed.
        """
        frames = np.concatenate([array.reshape(*array.shape[:2], -1) for array in list_arrays(stacks)], axis=2)
        elapsed = np.logical_or.accumulate(frames[:, :-1].any(axis=2), axis=1).sum(axis=1)
        if self._previous_frames is not None and self._previous_frames.shape == frames.shape:
            is_continuation = (self._previous_frames[:, 1:] == frames[:, :-1]).all(axis=(1, 2))
            elapsed = np.where(is_continuation, self._elapsed + 1, elapsed)
        if episode_start is not None:
            elapsed[episode_start] = 0
        self._previous_frames = frames
        self._elapsed = elapsed
        return elapsed


class GreedyPolicy(ModelPolicy):
    """The result of `greedy_policy`. It follows the model's weights and wrappers as the model trains."""

    def __init__(self, model: BaseAlgorithm) -> None:
        super().__init__(model, None)

    def reset(self) -> None:
        """Start a new episode in every row."""
        super().reset()
        self._training_progress: list[Any] | None = None

    def __call__(self, observations: Any, episode_start: NDArray[np.bool_] | None = None) -> NDArray[Any]:
        """Return one deterministic action for each row of `observations`, as `ModelPolicy.__call__` describes."""
        progress = get_training_progress(self._model)
        if progress != self._training_progress:
            self._stages = get_training_stages(self._model)
            check_actions_unchanged(self._stages or [])
            self._training_progress = progress
        return super().__call__(observations, episode_start)


def greedy_policy(model: BaseAlgorithm) -> GreedyPolicy:
    """Return `model` as a function from a batch of Gymnasium observations to its deterministic actions.

    The function applies the VecEnv wrappers that the model was trained under, such as VecNormalize, without updating
    their statistics. The agents of pse save those wrappers. A loaded stock model needs them in its environment.

    Args:
        model: An SB3 model, which can be recurrent.

    Returns:
        The policy. Its observations must be stacked as in training. Its `reset()` starts new episodes, and so clears
        the state of a recurrent model. A call raises `ValueError`, which names the wrapper, if one cannot be applied.

    Raises:
        ValueError: If the model needs action masks.
    """
    return GreedyPolicy(model)


def check_actions_unchanged(stages: Sequence[Stage]) -> None:
    """Raise ValueError if the wrapper of one of `stages` changes actions, because no policy repeats that."""
    for stage in stages:
        if stage.changes_actions:
            raise ValueError(
                f"the wrapper {stage.name} changes actions in a way that pse cannot repeat: {CUSTOM_WRAPPER_ADVICE}"
            )
