"""Deciding whether `info["effective_action"]` is one of the agent's actions, or one from inside an action wrapper.

Any wrapper can change an action in its `step`, and its class does not show it. So real steps are traced.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from pse_agents.sb3.hooks import MethodHook
from pse_agents.sb3.stages import is_custom_wrapper, list_wrappers

EFFECTIVE_ACTION = "effective_action"
ACTION_CHANGED = "pse_action_changed"
"""An `info` key: a wrapper outside the source of `effective_action` changed or repeated the action."""

_PASS_THROUGH_STEPS = {
    wrapper_class.step
    for wrapper_class in (
        gym.Wrapper,
        gym.ObservationWrapper,
        gym.RewardWrapper,
        gym.wrappers.OrderEnforcing,
        gym.wrappers.PassiveEnvChecker,
        gym.wrappers.TimeLimit,
        Monitor,
    )
}


class EffectiveActionValidator:
    """Checks that the wrappers of `env` pass the agent's actions on unchanged.

    Tracing starts at the first `effective_action`, so an environment that reports none is never hooked.

    Attributes:
        is_valid: True if at least one step was traced, and no traced step had a changed action.
    """

    def __init__(self, env: VecEnv) -> None:
        self.is_valid = False
        self._env = env
        self._is_tracing = False
        self._has_changed_action = False
        self._vec_tracer: _ActionTracer | None = None

    def check_step(self, actions: Any, infos: Sequence[dict[str, Any]]) -> None:
        """Update `is_valid` from the `actions` given to `env.step` and the `infos` that it returned."""
        if self._has_changed_action:
            return
        if self._is_tracing:
            self.is_valid = not any(ACTION_CHANGED in info for info in infos)
            if self._vec_tracer is not None:
                self.is_valid &= self._vec_tracer.was_called_once_with(actions)
                self._vec_tracer.call_count = 0
            self._has_changed_action = not self.is_valid
        elif any(EFFECTIVE_ACTION in info for info in infos):
            self._start_tracing()

    def stop_tracing(self) -> None:
        """Remove the hooks from the environments. A later `check_step` adds them again."""
        if self._is_tracing:
            self._remove_tracers()
            self._is_tracing = False

    def _start_tracing(self) -> None:
        self._remove_tracers()  # An interrupted learn() leaves its tracers behind.
        _visit_wrappers(self._env, _add_wrapper_tracer)
        if any(map(is_custom_wrapper, list_wrappers(self._env))):
            self._vec_tracer = _ActionTracer(self._env.unwrapped, "step_async")
        self._is_tracing = True

    def _remove_tracers(self) -> None:
        _visit_wrappers(self._env, _remove_wrapper_tracers)
        _remove_tracers(self._env.unwrapped, "step_async")


class _ActionTracer(MethodHook):
    """Records the calls of a method that takes an action."""

    def __init__(self, owner: object, name: str) -> None:
        super().__init__(owner, name)
        self.effective_action: Any = None
        self.call_count = 0
        self._action: Any = None

    def __call__(self, action: Any) -> Any:
        self.call_count += 1
        self._action = _copy_action(action)
        result = self.call_original(action)
        self.effective_action = None if result is None else result[-1].get(EFFECTIVE_ACTION)
        return result

    def was_called_once_with(self, action: Any) -> bool:
        return self.call_count == 1 and _are_equal(self._action, action)


class _WrapperTracer(MethodHook):
    """Sets `ACTION_CHANGED` in the `info` of each step in which `wrapper` changes the action."""

    def __init__(self, wrapper: gym.Wrapper) -> None:
        super().__init__(wrapper, "step")
        self._inner_tracer = _ActionTracer(wrapper.env, "step")
        # A mapping of actions can have fixed points, so one unchanged action proves nothing about these wrappers.
        self._maps_actions = isinstance(wrapper, gym.ActionWrapper) or wrapper.action_space != wrapper.env.action_space

    def __call__(self, action: Any) -> Any:
        self._inner_tracer.call_count = 0  # The wrapper's reset() can take steps too.
        original_action = _copy_action(action)
        result = self.call_original(action)
        info = result[-1]
        if EFFECTIVE_ACTION in info and not _are_equal(info[EFFECTIVE_ACTION], self._inner_tracer.effective_action):
            info.pop(ACTION_CHANGED, None)  # The wrapper itself is the source.
        elif self._maps_actions or not self._inner_tracer.was_called_once_with(original_action):
            info[ACTION_CHANGED] = True
        return result


@dataclass(frozen=True)
class _Visitor:
    """Calls `visit` on each object that `isinstance` tests against it."""

    visit: Callable[[gym.Wrapper], None]

    def __instancecheck__(self, wrapper: gym.Wrapper) -> bool:
        self.visit(wrapper)
        return False


def _visit_wrappers(env: VecEnv, visit: Callable[[gym.Wrapper], None]) -> None:
    """Call `visit` on each Gymnasium wrapper in `env`, outermost first, in the process that holds it.

    `env_is_wrapped` is the only method of a VecEnv that reaches every wrapper in a worker process.
    """
    env.env_is_wrapped(_Visitor(visit))  # type: ignore[arg-type]


def _add_wrapper_tracer(wrapper: gym.Wrapper) -> None:
    if type(wrapper).step not in _PASS_THROUGH_STEPS:
        _WrapperTracer(wrapper)


def _remove_wrapper_tracers(wrapper: gym.Wrapper) -> None:
    _remove_tracers(wrapper, "step")
    _remove_tracers(wrapper.env, "step")


def _remove_tracers(owner: object, name: str) -> None:
    while isinstance(tracer := vars(owner).get(name), _ActionTracer | _WrapperTracer):
        tracer.remove()


def _copy_action(action: Any) -> Any:
    return action.copy() if isinstance(action, np.ndarray) else action


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)
