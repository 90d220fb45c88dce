"""Finding out what a custom VecEnvWrapper does, by running a copy of it on random observations and actions."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import MagicMock

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from pse_agents.data.trajectories import map_observations
from pse_agents.sb3.layouts import get_subspaces

STEP_COUNT = 16
UNBOUNDED_SCALE = 1e4
"""The factor on every second sample of an unbounded space, so that clipping shows."""


class ProbeResult(NamedTuple):
    """One episode through a wrapper.

    Attributes:
        inputs: The observations that the wrapper was given, one row for each step.
        outputs: The observations that it returned.
        changes_actions: Whether it changed, repeated or dropped an action.
    """

    inputs: Any
    outputs: Any
    changes_actions: bool


def probe_wrapper(wrapper: VecEnvWrapper) -> ProbeResult:
    """Run a copy of `wrapper` for `STEP_COUNT` steps. `wrapper` and its environments are not stepped.

    Raises:
        Exception: Whatever the wrapper raises on synthetic data.
    """
    stub = _StubVecEnv(wrapper.venv)
    wrapper_copy = _copy_wrapper(wrapper, stub)
    action_space = _copy_space(wrapper.action_space)
    changes_actions = wrapper.action_space != wrapper.venv.action_space
    with _preserve_random_state():
        outputs = [_copy_first_row(wrapper_copy.reset())]
        inputs = [stub.observation]
        for _ in range(STEP_COUNT):
            actions = np.array([action_space.sample() for _ in range(wrapper.num_envs)])
            stub.received_actions.clear()
            outputs.append(_copy_first_row(wrapper_copy.step(actions.copy())[0]))
            inputs.append(stub.observation)
            changes_actions |= not np.array_equal(stub.received_actions, [actions])
    return ProbeResult(_stack_rows(inputs), _stack_rows(outputs), changes_actions)


class _StubVecEnv:
    """Returns random observations in an episode that never ends. Attributes are read from `env`, and never written."""

    def __init__(self, env: VecEnv) -> None:
        self.observation: Any = None
        self.received_actions: list[Any] = []
        self._env = env
        self._observation_space = _copy_space(env.observation_space)
        self._sample_count = 0

    def __getattr__(self, name: str) -> Any:
        if name in ("env_method", "seed", "set_attr", "set_options"):
            return lambda *args, **kwargs: [None] * self._env.num_envs
        return getattr(self._env, name)

    @property
    def unwrapped(self) -> _StubVecEnv:
        return self

    def reset(self) -> Any:
        self._sample_count += 1
        self.observation = map_observations(self._sample_array, get_subspaces(self._observation_space))
        return map_observations(lambda array: np.repeat(array[None], self._env.num_envs, axis=0), self.observation)

    def step_async(self, actions: Any) -> None:
        self.received_actions.append(np.array(actions))

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        infos: list[dict[str, Any]] = [defaultdict(int, info) for info in self._env.unwrapped.reset_infos]
        return self.reset(), np.ones(len(infos), np.float32), np.zeros(len(infos), bool), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        self.step_async(actions)
        return self.step_wait()

    def _sample_array(self, space: spaces.Space[Any]) -> Any:
        array = np.array(space.sample())
        if isinstance(space, spaces.Box) and array.dtype.kind == "f" and self._sample_count % 2:
            array[~space.bounded_below & ~space.bounded_above] *= UNBOUNDED_SCALE
        return array


def _copy_wrapper(wrapper: VecEnvWrapper, stub: _StubVecEnv) -> VecEnvWrapper:
    """Return a copy of `wrapper` around `stub`. `deepcopy(wrapper)` recurses without end in SB3's `__getattr__`."""
    wrapper_copy = object.__new__(type(wrapper))
    replacements = {id(wrapper): wrapper_copy, id(wrapper.venv): stub, id(wrapper.unwrapped): stub}
    for name, value in vars(wrapper).items():
        try:
            value = deepcopy(value, dict(replacements))
        except Exception:  # An open file, for example, which must not receive the synthetic steps.
            value = value if isinstance(value, ModuleType) else MagicMock()
        object.__setattr__(wrapper_copy, name, value)
    if isinstance(wrapper_copy, VecNormalize):
        wrapper_copy.training = False
    return wrapper_copy


def _copy_space(space: spaces.Space[Any]) -> spaces.Space[Any]:
    space = deepcopy(space)
    space.seed(0)
    return space


def _copy_first_row(observations: Any) -> Any:
    return map_observations(lambda array: np.array(array[0]), observations)


def _stack_rows(rows: list[Any]) -> Any:
    return map_observations(lambda *arrays: np.stack(arrays), *rows)


@contextmanager
def _preserve_random_state() -> Iterator[None]:
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
