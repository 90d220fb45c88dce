"""The protocol of the LQR benchmark: the training environment, the demonstrations and the evaluation."""

import math
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import pse_envs
from benchmarks.harness.wrappers import TrainingTasksOnly
from benchmarks.lqr.config import LQRConfig
from benchmarks.lqr.hyperparameters import Pairing
from benchmarks.lqr.pairs import record_expert_episodes
from pse_envs.lqr.problem import Problem
from pse_envs.rollout import reset_policy, validate_actions

PROBE_STEPS = 100
PROBE_BATCH_SIZE = 4
PROBE_SCALES = (0.01, 0.3, 1.5)
LINEARITY_TOLERANCE = 1e-3
SAMPLED_EPISODE_COUNT = 20


@dataclass(frozen=True)
class LinearPolicy:
    """The policy a = `gain` @ o."""

    gain: NDArray[np.float64]

    def __call__(self, observations: NDArray[np.float32]) -> NDArray[np.float64]:
        return observations @ self.gain.T


def make_training_env(config: LQRConfig, seed: int) -> gym.Env:
    """Return the environment of `seed`, which raises ValueError for a held-out task."""
    return TrainingTasksOnly(gym.make(pse_envs.LQR_ID, **config.get_env_kwargs(seed)))


def collect_episodes(
    config: LQRConfig, seed: int, pairing: Pairing, rng: np.random.Generator
) -> list[pse_envs.Demonstration]:
    """Return `pairing.episodes` expert episodes in the first training task, followed by as many in the second."""
    return record_expert_episodes(
        gym.make_vec(pse_envs.LQR_ID, pairing.episodes, **config.get_env_kwargs(seed)), pairing, rng
    )


def collect_demonstrations(env: gym.Env, config: LQRConfig, seed: int) -> list[pse_envs.Demonstration]:
    """Return the episodes from which the built-in PSE methods take their pairs by default."""
    return collect_episodes(config, seed, Pairing(), np.random.default_rng(seed))


def evaluate_policy(policy: pse_envs.Policy, config: LQRConfig, seed: int) -> dict[str, Any]:
    """Return the `scores` of a record, and whether their `evaluation` was "exact" or "sampled".

    The cost is exact if the policy is linear in every task. JSON has no infinity, so an unstable split scores None.
    """
    env = gym.make(pse_envs.LQR_ID, **config.get_env_kwargs(seed))
    problem = env.get_wrapper_attr("problem")
    splits = {split: env.get_wrapper_attr("splits")[split] for split in config.splits}
    costs = {task: _compute_exact_cost(policy, problem, task) for tasks in splits.values() for task in tasks}
    is_exact = None not in costs.values()
    scores = {}
    for split, tasks in splits.items():
        if is_exact:
            error = float(np.array([costs[task] for task in tasks]).mean() - problem.optimal_cost)
        else:
            error = _estimate_error(policy, env, split)
        scores[config.get_score_name(split)] = error if math.isfinite(error) else None
    return {"scores": scores, "evaluation": "exact" if is_exact else "sampled"}


def _compute_exact_cost(policy: pse_envs.Policy, problem: Problem, task: int) -> float | None:
    """Return the expected cost of `policy` in `task`, or None if the policy is not linear there."""
    gain = policy.gain if isinstance(policy, LinearPolicy) else _identify_gain(policy, problem, task)
    if gain is None:
        return None
    return problem.cost(gain, task) if np.isfinite(gain).all() else math.inf


def _identify_gain(policy: pse_envs.Policy, problem: Problem, task: int) -> NDArray[np.float64] | None:
    """Return a gain that acts as `policy` does on observations of `task`, if there is one.

    The probes have several scales, and last as long as an episode, so that a policy with state does not pass.
    """
    reset_policy(policy)
    matrix = problem.observation_matrix(task)
    action_space = gym.spaces.Box(-np.inf, np.inf, matrix.shape[1:])
    directions = np.random.default_rng(task).standard_normal((PROBE_STEPS, PROBE_BATCH_SIZE, matrix.shape[1]))
    responses = []
    for scale, states in zip(cycle(PROBE_SCALES), directions):
        actions = validate_actions(policy((scale * states @ matrix.T).astype(np.float32)), action_space, len(states))
        responses.append(actions.astype(np.float64) / scale)
    inputs = np.concatenate(directions)
    outputs = np.concatenate(responses)
    feedback = np.linalg.pinv(inputs) @ outputs
    if np.linalg.norm(inputs @ feedback - outputs) > LINEARITY_TOLERANCE * np.linalg.norm(outputs):
        return None
    return feedback.T @ np.linalg.pinv(matrix)


def _estimate_error(policy: pse_envs.Policy, env: gym.Env, split: str) -> float:
    """Return the mean cost of `policy` above the expert's, over episodes from the same initial states."""
    task_count = len(env.get_wrapper_attr("splits")[split])
    differences = []
    for seed in range(0, SAMPLED_EPISODE_COUNT * task_count, task_count):
        expert_episodes = pse_envs.collect_demonstrations(env, split, seed=seed)
        expert_return = fmean(episode["rewards"].sum() for episode in expert_episodes)
        differences.append(expert_return - pse_envs.evaluate(policy, env, split, seed=seed).mean_return)
    return fmean(differences)
