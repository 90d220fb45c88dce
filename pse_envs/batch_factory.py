"""Batches of episodes that behave as a user's environment does, and leave that environment unchanged."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from pse_envs.batches import Batch, ListBatch, VectorBatch
from pse_envs.snapshot import EnvSnapshot, list_wrapper_generators
from pse_envs.task_guards import TaskGuard, VectorTaskGuard
from pse_envs.task_split import TaskSplit
from pse_envs.validation import parse_choice
from pse_envs.vector import TaskVectorEnv
from pse_envs.worker_envs import fetch_sub_envs
from pse_envs.wrapper_chain import (
    find_owners,
    get_max_episode_steps,
    is_passive,
    is_patched,
    is_time_limit,
    list_active_wrappers,
    list_layers,
    preserves_episode_end,
)

MAX_BATCH_BYTES = 2**30
"""The limit on the serialized size of the copies of an environment that exist at one time."""

MAX_TASK_SPLIT_BATCH_SIZE = 32
"""The limit on the copies of a `TaskSplit`, whose serialized size leaves out the environments that they make."""


@dataclass(frozen=True)
class BatchFactory:
    """Makes batches for one split of a user's environment.

    Attributes:
        tasks: The tasks of the split.
        max_batch_size: The largest number of episodes in a batch.
        active_wrappers: The user's wrappers that may change an episode.
        make_batch: Returns a new batch with at least the given number of episodes, up to `max_batch_size`.
    """

    tasks: Sequence[Any]
    max_batch_size: int
    active_wrappers: Sequence[Any]
    make_batch: Callable[[int], Batch]

    @contextmanager
    def open_batch(self, size: int) -> Iterator[Batch]:
        """Yield a new batch of at least `size` episodes, and release its environments afterwards."""
        batch = self.make_batch(size)
        try:
            yield batch
        finally:
            for env in batch.envs:
                _release_env(env)
            batch.envs = []


@contextmanager
def open_batch_factory(
    env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | str, split: str | None, env_kwargs: Mapping[str, Any]
) -> Iterator[BatchFactory]:
    """Yield the factory for a split of `env`.

    Args:
        env: A single or vector environment that has `splits`, or the id of one.
        split: The name of the split. None is the split that `env` samples from.
        env_kwargs: The arguments of `gym.make`, if `env` is an id.

    Raises:
        TypeError: If `env` has no splits or cannot be copied, or if `env_kwargs` comes with no id.
        ValueError: If `split` is unknown or empty, or if the sub-environments of `env` differ in their splits.
    """
    with ExitStack() as cleanup:
        if isinstance(env, str):
            env = cleanup.enter_context(gym.make(env, **env_kwargs))
        elif env_kwargs:
            raise TypeError(f"{', '.join(env_kwargs)}: environment arguments go with an id, not with an environment")
        if not isinstance(env, gym.Env | VectorEnv):
            raise _make_unsupported_env_error(env)
        *wrappers, base_env = list_layers(env)
        sub_envs: list[Any] = base_env.envs if isinstance(base_env, SyncVectorEnv) else []
        if isinstance(base_env, AsyncVectorEnv):
            sub_envs = fetch_sub_envs(base_env)
            for sub_env in sub_envs:
                cleanup.callback(sub_env.unwrapped.close)
        tasks = _get_tasks(sub_envs or [env], split)
        if sub_envs and all(map(is_passive, wrappers)):
            env = sub_envs[0]
        env = _restore_time_limit(env)
        yield _make_native_factory(env, tasks) or _make_copy_factory(env, sub_envs, tasks)


def _make_unsupported_env_error(env: Any) -> TypeError:
    return TypeError(
        "expected a PSE/... id, its environment from gym.make or gym.make_vec, or another Gymnasium environment that "
        f"has `splits`, not {env!r}. pse_envs.TaskSplit gives any environment splits"
    )


def _get_tasks(envs: Sequence[Any], split: str | None) -> Sequence[Any]:
    task_lists = []
    for env in envs:
        if not (owners := find_owners(env, "splits")):
            raise _make_unsupported_env_error(env)
        splits = owners[-1].splits
        name = getattr(owners[-1], "split", "train") if split is None else parse_choice(splits, split, "split")
        task_lists.append(splits[name])
    if not len(task_lists[0]):
        raise ValueError(f"this environment has no {name} tasks")
    if any(list(tasks) != list(task_lists[0]) for tasks in task_lists[1:]):
        raise ValueError(f"the sub-environments differ in their {name} tasks: evaluate each configuration separately")
    return task_lists[0]


def _make_native_factory(env: Any, tasks: Sequence[Any]) -> BatchFactory | None:
    """Return a factory of native vector environments if they behave exactly as `env` does, and otherwise None."""
    *wrappers, base_env = list_layers(env)
    # A subclass that only inherits `vectorize` may have changed the dynamics.
    if "vectorize" not in vars(type(base_env)) or is_patched(base_env) or list_active_wrappers(env):
        return None
    limits = [get_max_episode_steps(wrapper) for wrapper in wrappers if is_time_limit(wrapper)]
    limit = base_env.max_episode_steps if isinstance(base_env, TaskVectorEnv) else min(limits, default=None)
    return BatchFactory(tasks, len(tasks), [], lambda size: VectorBatch(base_env.vectorize(size, limit)))


def _make_copy_factory(env: Any, sub_envs: Sequence[Any], tasks: Sequence[Any]) -> BatchFactory:
    """Return a factory of copies of `env`. Vector wrappers have state for each row, so they keep their `num_envs`."""
    wrappers = list_active_wrappers(env)
    if isinstance(env, gym.Env):
        generators = _copy_wrapper_generators(env)
        snapshot = EnvSnapshot(env, generators)
        max_batch_size = max(1, MAX_BATCH_BYTES // snapshot.byte_count)
        is_memory_limited = max_batch_size < len(tasks)
        if generators:  # The tasks then draw from them one after another, as in a plain loop.
            max_batch_size = 1
        if isinstance(env.unwrapped, TaskSplit):
            max_batch_size = min(max_batch_size, MAX_TASK_SPLIT_BATCH_SIZE)

        def make_batch(size: int) -> Batch:
            if is_memory_limited:
                gc.collect()  # The previous batch's copies may contain reference cycles.
            return ListBatch([TaskGuard(snapshot.make_frozen_copy()) for _ in range(size)])

        return BatchFactory(tasks, max_batch_size, wrappers, make_batch)

    base_env = env.unwrapped
    if isinstance(base_env, AsyncVectorEnv):
        env_fns: list[Any] = [lambda sub_env=sub_env: sub_env for sub_env in sub_envs]
        sync_env = SyncVectorEnv(env_fns, autoreset_mode=base_env.autoreset_mode)
        env = EnvSnapshot(env, {id(base_env): sync_env}).restore_env()
        wrappers = list_active_wrappers(env)
    elif not isinstance(base_env, SyncVectorEnv | TaskVectorEnv):
        raise TypeError(f"cannot start given tasks in {type(base_env).__name__}: pass a single environment")
    snapshot = EnvSnapshot(env, _copy_wrapper_generators(env))
    return BatchFactory(
        tasks, env.num_envs, wrappers, lambda _: VectorBatch(VectorTaskGuard(snapshot.make_frozen_copy()))
    )


def _copy_wrapper_generators(env: Any) -> dict[int, Any]:
    """Return one copy of each generator that a wrapper owns, by the original's `id`, for all batches to share."""
    return {id(generator): deepcopy(generator) for generator in list_wrapper_generators(env)}


def _restore_time_limit(env: Any) -> Any:
    """Return `env` under its id's time limit, if none of its wrappers could end an episode that goes on forever."""
    *wrappers, base_env = list_layers(env)
    spec = gym.registry.get(base_env.spec.id) if isinstance(env, gym.Env) and base_env.spec else None
    if spec and spec.max_episode_steps and all(map(preserves_episode_end, wrappers)):
        return gym.wrappers.TimeLimit(env, spec.max_episode_steps)
    return env


def _release_env(env: Any) -> None:
    """Free the resources of a copy. Its wrappers are not closed, since they may write to the original's paths."""
    base_env = list_layers(env)[-1]
    if isinstance(base_env, SyncVectorEnv):
        for sub_env in base_env.envs:
            _release_env(sub_env)
        return
    base_env.close()
    for name in ("reset", "step"):  # A guard's interceptors form reference cycles, which would keep the copy in memory.
        vars(base_env).pop(name, None)
