"""An environment's expert as a policy in the agent's action space, outside all action wrappers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv

from pse_envs.batch_factory import BatchFactory
from pse_envs.batches import Batch
from pse_envs.nested import copy_arrays, stack_rows
from pse_envs.rollout import Policy
from pse_envs.wrapper_chain import find_owners, format_wrappers, forwards_actions, list_layers

ACTION_TOLERANCE = 1e-4
MAX_ENUMERATED_ACTIONS = 256
PROBE_FRACTIONS = (1 / 4, 1 / 64, 1 / 1024)
"""The offsets of the probes of a continuous action, relative to half its range. Smaller ones avoid clipping."""

ActionMap = Callable[[Any], Any]


class Expert:
    """Makes the expert's policy for the batches of `factory`.

    Under wrappers, it measures which action reaches the expert's environment for a few actions of the agent, and
    inverts that map if it is a table or is affine. It then verifies every step that the expert's environment takes.

    Args:
        factory: The factory for the user's environment.
        seed: Seeds the measurement.

    Raises:
        ValueError: If the environment has no expert, or its wrappers' map cannot be inverted.
    """

    def __init__(self, factory: BatchFactory, seed: int) -> None:
        self._wrappers = [wrapper for wrapper in factory.active_wrappers if not forwards_actions(wrapper)]
        self._invert_actions: ActionMap = _keep_actions
        if self._wrappers:
            with factory.open_batch(1) as batch:
                self._invert_actions = self._fit_inverse(batch, factory.tasks[0], seed)

    def make_policy(self, batch: Batch) -> Policy:
        """Return the expert's policy for `batch`, whose steps then raise `ValueError` if they deviate from it."""
        controllers = [_Controller(env) for env in _find_expert_envs(batch)]
        if self._wrappers:
            for controller in controllers:
                controller.intercept_steps(partial(self._verify_step, controller))

        def select_actions(_observations: Any) -> Any:
            actions = [controller.select_action() for controller in controllers]
            return self._invert_actions(actions[0] if controllers[0].is_vector else stack_rows(actions))

        return select_actions

    def _verify_step(self, controller: _Controller, step: Callable[[Any], Any], action: Any) -> Any:
        if not controller.is_verifying:
            return step(action)
        expected = controller.pop_action()
        result = step(action)
        if not _are_close(action, expected) and not _are_close(result[4].get("effective_action", action), expected):
            raise self._make_error("changed or repeated an action, so the episode is not the expert's")
        return result

    def _fit_inverse(self, batch: Batch, task: Any, seed: int) -> ActionMap:
        controller = _Controller(_find_expert_envs(batch)[0])
        inner_space = controller.env.single_action_space if controller.is_vector else controller.env.action_space
        inner_actions: list[Any] = []

        def record_step(step: Callable[[Any], Any], action: Any) -> Any:
            inner_actions.append(copy_arrays(action[0] if controller.is_vector else action, inner_space))
            return step(action)

        def probe_action(action: Any) -> Any:
            batch.reset([task] * batch.size, seed)
            inner_actions.clear()
            batch.step(stack_rows([action] * batch.size), np.ones(batch.size, bool))
            if not inner_actions:
                raise self._make_error("delays actions")
            return inner_actions[0]

        controller.intercept_steps(record_step)
        space = batch.action_space
        is_enumerable = isinstance(space, spaces.Discrete) and space.n <= MAX_ENUMERATED_ACTIONS
        if is_enumerable and isinstance(inner_space, spaces.Discrete):
            return self._invert_table(space, probe_action)
        if _is_continuous(space) and isinstance(inner_space, spaces.Box):
            return _invert_affine_map(space, inner_space, probe_action)
        if space == inner_space:
            return _keep_actions
        raise self._make_error(f"maps {space} to {inner_space}, which cannot be inverted")

    def _invert_table(self, space: Any, probe_action: ActionMap) -> ActionMap:
        actions = space.start + np.arange(space.n)
        inverse: dict[int, int] = {}
        for action in actions:
            inner_action = int(probe_action(action))
            if inner_action not in inverse or inner_action == action:
                inverse[inner_action] = int(action)

        def invert_actions(inner_actions: Any) -> Any:
            if missing := set(inner_actions.tolist()) - inverse.keys():
                raise self._make_error(f"maps no action to the expert's action {min(missing)}")
            return np.array([inverse[action] for action in inner_actions.tolist()])

        return invert_actions

    def _make_error(self, problem: str) -> ValueError:
        return ValueError(
            f"cannot record the expert in the agent's action space: {format_wrappers(self._wrappers)} "
            f"{problem}. Pass policy=, define expert_action() on the wrapper, or record without it"
        )


class _Controller:
    """The layer that defines `expert_action`, and the action that it last selected."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.is_vector = isinstance(env, VectorEnv)
        self.is_verifying = False
        self._pending_action: Any = None

    def select_action(self) -> Any:
        self.is_verifying = True
        self._pending_action = self.env.expert_action()
        return self._pending_action

    def pop_action(self) -> Any:
        """Return the expert's action for the next step: the selected one, or a new one for a repeated step."""
        action = self.env.expert_action() if self._pending_action is None else self._pending_action
        self._pending_action = None
        return action

    def intercept_steps(self, interceptor: Callable[..., Any]) -> None:
        """Route the layer's steps through `interceptor(step, action)`."""
        self.env.step = partial(interceptor, self.env.step)
        self.env.reset = partial(self._intercept_reset, self.env.reset)

    def _intercept_reset(self, reset: Callable[..., Any], **kwargs: Any) -> Any:
        self.is_verifying = False  # The steps that a wrapper takes to start an episode are not the agent's.
        return reset(**kwargs)


def _find_expert_envs(batch: Batch) -> list[Any]:
    """Return the outermost layer with an expert, of the vector environment or else of each single environment."""
    envs = batch.envs
    base_env = list_layers(envs[0])[-1]
    if isinstance(base_env, SyncVectorEnv) and not find_owners(envs[0], "expert_action"):
        envs = base_env.envs
    owners = [find_owners(env, "expert_action") for env in envs]
    if not all(owners):
        raise ValueError("this environment has no expert: give a policy to record")
    return [layers[0] for layers in owners]


def _keep_actions(actions: Any) -> Any:
    return actions


def _are_close(actual: Any, expected: Any) -> bool:
    if isinstance(expected, int | np.integer):
        return bool(actual == expected)
    if isinstance(expected, dict):
        return all(_are_close(actual[key], part) for key, part in expected.items())
    if isinstance(expected, tuple):
        return all(map(_are_close, actual, expected, strict=True))
    return bool(np.abs(np.subtract(actual, expected, dtype=np.float64)).max() <= ACTION_TOLERANCE)


def _is_continuous(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_is_continuous, space.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(_is_continuous, space.spaces))
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _invert_affine_map(space: spaces.Space[Any], inner_space: spaces.Box, probe_action: ActionMap) -> ActionMap:
    flat_space: Any = spaces.flatten_space(space)
    is_bounded = flat_space.bounded_below & flat_space.bounded_above
    low = np.where(is_bounded, flat_space.low, np.clip(-1.0, flat_space.low, flat_space.high - 2)).astype(np.float64)
    high = np.where(is_bounded, flat_space.high, low + 2)
    for fraction in PROBE_FRACTIONS:
        offsets = np.vstack([np.zeros_like(low), np.diag(fraction * (high - low) / 2)])
        inputs = ((low + high) / 2 + offsets).astype(flat_space.dtype)
        outputs = np.array([probe_action(spaces.unflatten(space, row)).ravel() for row in inputs], np.float64)
        if ((inner_space.low.ravel() < outputs) & (outputs < inner_space.high.ravel())).all():
            break
    if isinstance(space, spaces.Box) and space.shape == inner_space.shape and np.array_equal(inputs, outputs):
        return lambda inner_actions: inner_actions.clip(space.low, space.high)
    matrix = np.linalg.pinv(outputs[1:] - outputs[0]) @ (inputs[1:] - inputs[0].astype(np.float64))

    def invert_actions(inner_actions: Any) -> Any:
        rows = inputs[0] + (inner_actions.reshape(len(inner_actions), -1) - outputs[0]) @ matrix
        return stack_rows([spaces.unflatten(space, row) for row in rows.clip(flat_space.low, flat_space.high)])

    return invert_actions
