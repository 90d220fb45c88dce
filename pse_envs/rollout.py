"""The rollout loop: a policy runs one episode in each row of a batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pse_envs.batches import Batch, Mask
from pse_envs.frame_stacking import FrameStacker
from pse_envs.nested import copy_arrays, map_arrays

Policy = Callable[[Any], Any]
"""Maps a batch of observations to a batch of actions. A policy that has state clears it in a `reset()` method."""


class Step(NamedTuple):
    """One step of a batch. Only the rows that are `running` belong to the episodes.

    Attributes:
        running: Whether each episode had not ended before this step.
        frames: The observations before the step, without frame stacking.
        observations: The observations that the policy received.
        actions: The actions that the policy returned.
        rewards: The rewards for those actions.
        next_observations: The observations after the step, with frame stacking.
        terminated: Whether each episode reached a terminal state at this step.
        truncated: Whether each episode reached a time limit at this step.
    """

    running: Mask
    frames: Any
    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    next_observations: Any
    terminated: Mask
    truncated: Mask

    @property
    def done(self) -> Mask:
        """Whether each episode ended at this step."""
        return self.terminated | self.truncated


def run_episodes(
    batch: Batch,
    policy: Policy,
    tasks: Sequence[Any],
    seed: int,
    *,
    frame_stack: int = 1,
    copy_policy_input: bool = False,
) -> Iterator[Step]:
    """Reset `batch` and `policy`, and step them until every episode has ended.

    Args:
        batch: The environments. `ListBatch([env])` runs one episode in `env` itself.
        policy: Receives all rows at every step, in the order of `tasks`.
        tasks: The task of each row.
        seed: Row i is reset with `seed + i`.
        frame_stack: The number of observations that `FrameStacker` concatenates.
        copy_policy_input: Whether `policy` receives a copy, so that it cannot modify the steps' observations.

    Yields:
        Each step.

    Raises:
        TypeError: If `policy` returns the pair of an SB3 model's `predict`.
        ValueError: If `policy` does not return one action for each row, or if `frame_stack` is invalid.
    """
    stacker = FrameStacker(batch.observation_space, frame_stack)
    frames = batch.reset(tasks, seed)
    reset_policy(policy)
    running = np.ones(batch.size, bool)
    observations = stacker.push_frames(frames)
    while running.any():
        policy_input = copy_arrays(observations, batch.observation_space) if copy_policy_input else observations
        actions = validate_actions(policy(policy_input), batch.action_space, batch.size)
        # Wrappers may modify their actions in place.
        next_frames, rewards, terminated, truncated = batch.step(map_arrays(np.ndarray.copy, actions), running)
        step = Step(
            running, frames, observations, actions, rewards, stacker.push_frames(next_frames), terminated, truncated
        )
        yield step
        frames = next_frames
        observations = step.next_observations
        running = running & ~step.done


def reset_policy(policy: object) -> None:
    """Call the `reset` method of `policy`, if it has one."""
    if callable(reset := getattr(policy, "reset", None)):
        reset()


def validate_actions(actions: Any, space: spaces.Space[Any], row_count: int) -> Any:
    """Return the output of a policy as new arrays.

    Args:
        actions: The output of the policy.
        space: The space of one action.
        row_count: The number of observations that the policy received.

    Raises:
        TypeError: If `actions` is the pair of an SB3 model's `predict`.
        ValueError: If `actions` does not have the structure and shapes of `row_count` elements of `space`.
    """
    if isinstance(actions, tuple) and len(actions) == 2 and actions[1] is None:
        raise TypeError(
            "the policy returned (actions, None), not actions: "
            "for an SB3 model, pass `lambda obs: model.predict(obs, deterministic=True)[0]`"
        )
    if isinstance(space, spaces.Dict):
        if not isinstance(actions, dict) or actions.keys() != space.keys():
            raise ValueError(f"the policy must return a dict with a batch for each of the keys {list(space)}")
        return {key: validate_actions(actions[key], subspace, row_count) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        if not isinstance(actions, tuple) or len(actions) != len(space):
            raise ValueError(f"the policy must return a tuple with a batch for each of the {len(space)} subspaces")
        parts = zip(actions, space.spaces, strict=True)
        return tuple(validate_actions(part, subspace, row_count) for part, subspace in parts)
    array = np.asarray(actions).copy()
    expected_shape = (row_count, *(space.shape or ()))
    if array.shape != expected_shape:
        raise ValueError(
            f"the policy must return one action for each of the {row_count} observations it is given, "
            f"shape {expected_shape}, not shape {array.shape}"
        )
    return array
