"""The methods of the LQR benchmark. Each fits the gain K of the policy a = K o."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.lqr.hyperparameters import Hyperparameters, Optimization, Weighting
from benchmarks.lqr.pairs import Pairs

DOUBLING_COUNT = 6  # The cost sums the first 2**6 steps.
RIDGE = 1e-12

Array = NDArray[Any]
StepCallback = Callable[[int, Callable[[], Array]], None]
"""Receives the one-based step, and a function that computes the current gain."""


@dataclass(frozen=True)
class TrainingTasks:
    """The information that a gradient method has.

    Args:
        dynamics: The state transition matrix A.
        observation_matrices: For each training task, the matrix W of the observations o = W s.
    """

    dynamics: Array
    observation_matrices: Sequence[Array]

    def compute_cost_gradient(self, feedback: Array) -> Array:
        """Return d cost / dF = 2 (F + P M) S, with M = A + F, for the `feedback` F of a = F s or a batch of them."""
        closed_loop = self.dynamics + feedback
        power = closed_loop
        covariance = np.eye(len(self.dynamics))  # S = I + M S M'
        value = covariance + feedback.mT @ feedback  # P = I + F'F + M' P M
        for _ in range(DOUBLING_COUNT):
            value = value + power.mT @ value @ power
            covariance = covariance + power @ covariance @ power.mT
            power = power @ power
        return 2 * (feedback + value @ closed_loop) @ covariance


def fit_two_layer_gain(
    tasks: TrainingTasks,
    hyperparameters: Hyperparameters,
    pairs: Pairs | None,
    step_callback: StepCallback,
) -> Array:
    """Return K = K2 K1, fitted by gradient descent on the mean training cost plus an L1 penalty or the PSE loss.

    Args:
        tasks: The training tasks.
        hyperparameters: The `optimization` and the `layers`, and optionally the `sparsity` or the `alignment`.
        pairs: The paired observations of the PSE loss.
        step_callback: Called after each step.
    """
    optimization = hyperparameters.optimization
    layers = hyperparameters.layers
    assert optimization
    assert layers
    matrices = np.hstack(tasks.observation_matrices)
    task_count = len(tasks.observation_matrices)
    state_dim = len(tasks.dynamics)
    first_layer = torch.nn.init.orthogonal_(torch.empty(layers.width, len(matrices)), layers.init_scale).numpy()
    second_layer = torch.nn.init.orthogonal_(torch.empty(state_dim, layers.width), layers.init_scale).numpy()
    l1_coefficient = hyperparameters.sparsity.l1 if hyperparameters.sparsity else 0
    step_optimizer = _make_optimizer([first_layer, second_layer], optimization, l1_coefficient)

    # Observations are linear combinations of the columns of the two W, so the PSE loss is a quadratic form in K1 W.
    alignment = np.zeros((task_count * state_dim, task_count * state_dim))
    if pairs and hyperparameters.alignment:
        coefficients = pairs.differences @ np.linalg.pinv(matrices).T
        alignment = hyperparameters.alignment.alpha * coefficients.T @ coefficients / len(coefficients)

    transposed_matrices = np.ascontiguousarray(matrices.T, np.float32)
    first_gradient = np.empty_like(first_layer)

    def compute_gain() -> Array:
        return second_layer.astype(np.float64) @ first_layer

    for step in range(optimization.steps):
        hidden = (first_layer @ transposed_matrices.T).astype(np.float64)
        feedback = (second_layer @ hidden).reshape(state_dim, task_count, state_dim).swapaxes(0, 1)
        feedback_gradient = np.hstack(list(tasks.compute_cost_gradient(feedback))) / task_count
        hidden_gradient = second_layer.T @ feedback_gradient + 2 * hidden @ alignment
        np.matmul(hidden_gradient.astype(np.float32), transposed_matrices, out=first_gradient)
        step_optimizer(first_gradient, feedback_gradient @ hidden.T)
        step_callback(step + 1, compute_gain)
    return compute_gain()


def fit_ipo_gain(tasks: TrainingTasks, optimization: Optimization, step_callback: StepCallback) -> Array:
    """Return the K of invariant policy optimization (Sonar et al. 2021): the mean of one gain for each task.

    Args:
        tasks: The training tasks, which take gradient steps on their own gains in turn.
        optimization: The optimizer and the number of steps.
        step_callback: Called after each step.
    """
    matrices = [np.ascontiguousarray(matrix, np.float32) for matrix in tasks.observation_matrices]
    gains = np.zeros((len(matrices), *matrices[0].T.shape), np.float32)
    optimizers = [_make_optimizer([gain], optimization) for gain in gains]

    def compute_gain() -> Array:
        return gains.mean(0, np.float64)

    for step in range(optimization.steps):
        for matrix, step_optimizer in zip(matrices, optimizers, strict=True):
            feedback = (reduce(np.add, gains) @ matrix).astype(np.float64) / len(gains)
            step_optimizer((tasks.compute_cost_gradient(feedback) / len(gains)).astype(np.float32) @ matrix.T)
        step_callback(step + 1, compute_gain)
    return compute_gain()


def fit_weighted_gain(pairs: Pairs, weighting: Weighting) -> Array:
    """Return the K that reproduces the expert's actions with the least weight on coordinates that differ within pairs.

    Args:
        pairs: The demonstrations, and the differences between paired observations.
        weighting: The floor on each coordinate's variance within pairs.
    """
    variances = np.square(pairs.differences).mean(0, np.float64)
    scales = (variances / (variances.mean() or 1) + weighting.floor) ** -0.5
    scaled_observations = pairs.observations * scales
    gram = scaled_observations @ scaled_observations.T
    # The observations have a rank far below their number. The ridge suppresses the directions that rounding adds.
    gram[np.diag_indices_from(gram)] += RIDGE * np.trace(gram)
    return np.linalg.solve(gram, pairs.actions).T @ scaled_observations * scales


def _make_optimizer(weights: list[Array], optimization: Optimization, l1_coefficient: float = 0) -> Callable[..., None]:
    """Return a function that takes the gradient of each of `weights`, adds the L1 penalty's, and updates them."""
    parameters = list(map(torch.from_numpy, weights))
    optimizer_class = torch.optim.Adam if optimization.optimizer == "adam" else torch.optim.SGD
    optimizer = optimizer_class(parameters, optimization.learning_rate, fused=True)

    def step_optimizer(*gradients: Array) -> None:
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = torch.from_numpy(np.ascontiguousarray(gradient, np.float32))
            if l1_coefficient:
                parameter.grad.add_(parameter.sign(), alpha=l1_coefficient)
        optimizer.step()
        optimizer.zero_grad()

    return step_optimizer
