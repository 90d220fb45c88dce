"""Single DM Control episodes: to evaluate a policy, and to record it with two background videos."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from benchmarks.dmc.config import EPISODE_CONTROL_STEPS, FRAME_STACK
from pse_envs.batches import ListBatch
from pse_envs.pairs import record_pair
from pse_envs.rollout import Policy, reset_policy, run_episodes

Array = NDArray[Any]
Episode = dict[str, Array]
PolicyFunction = Callable[[Array, Array], Array]
"""Maps a stack of frames and the state to an action. A teacher reads only the state, and others only the frames."""


class SeedStream(IntEnum):
    """A run's independent seed sequences, which keep the initial states of evaluation apart from those of training."""

    TRAINING = 0
    PAIRS = 1
    EVALUATION = 2
    FILTER = 3


def derive_seed(seed: int, stream: SeedStream, *indices: int) -> int:
    """Return a 31-bit seed that is determined by the run's `seed`, the `stream` and the episode's `indices`."""
    return int(np.random.SeedSequence([seed, stream, *indices]).generate_state(1)[0]) // 2


def make_batch_policy(env: gym.Env, policy: PolicyFunction, states: list[Array] | None = None) -> Policy:
    """Reset `policy`, and return it as a function of batches of one frame stack, for one episode in `env` itself.

    Args:
        env: A DM Control environment, which supplies the state.
        policy: Selects each action. If it has `reset()`, that is called.
        states: If given, each state is appended to it.
    """
    base_env: Any = env.unwrapped
    reset_policy(policy)

    def select_actions(stacks: Array) -> Array:
        state = base_env.state
        if states is not None:
            states.append(state)
        return np.asarray(policy(stacks[0], state))[None]

    return select_actions


def compute_episode_return(env: gym.Env, policy: Policy, video: str, seed: int) -> float:
    """Return the sum of the rewards of one episode in `env` itself, with `video` and the reset seed `seed`."""
    steps = run_episodes(ListBatch([env]), policy, [video], seed, frame_stack=FRAME_STACK)
    return np.concatenate([step.rewards for step in steps]).sum().item()


def collect_pair(
    env: gym.Env, policy: PolicyFunction, seed: int, independent_videos: bool = False
) -> tuple[Episode, Episode]:
    """Record an episode with one training video, and replay its actions from the same initial state with another.

    Args:
        env: A DM Control environment.
        policy: Selects the actions of the first episode.
        seed: Selects the videos and the initial state.
        independent_videos: Sample the two videos independently, so that they can be equal.

    Returns:
        The two episodes, each with unstacked "observations", and "states", "actions" and "rewards".
    """
    rng = np.random.default_rng(seed)
    training_videos = env.get_wrapper_attr("splits")["train"]
    videos = rng.choice(training_videos, 2) if independent_videos else np.resize(rng.permutation(training_videos), 2)
    states: list[Array] = []
    batch = ListBatch([env])
    batch_policy = make_batch_policy(env, policy, states)
    pair: Any = record_pair(batch, batch, batch_policy, videos.tolist(), seed, EPISODE_CONTROL_STEPS, FRAME_STACK)
    first, second = (episode | {"states": np.array(states)} for episode in pair)
    return first, second
