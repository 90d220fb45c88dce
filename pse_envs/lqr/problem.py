"""One LQR problem: its matrices, its optimal controller, and the exact cost of any linear policy.

The state follows s' = A s + a and costs |s|^2 + |a|^2 a step. In a task, the agent sees o = [0.1 W_c ; W_d] s.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct
from scipy.linalg import qr, solve_discrete_lyapunov

from pse_envs.lqr.settings import SAMPLERS, SPLIT_TASKS, STATES, check_distractors
from pse_envs.validation import check_flag, check_seed, parse_choice, parse_integer

CONTRACTION = 0.8
SIGNAL_SCALE = 0.1
# A'A is a multiple of I, so the Riccati equation is solved by p I with p^2 - 0.64 p - 1 = 0.
RICCATI = (CONTRACTION**2 + math.sqrt(CONTRACTION**4 + 4)) / 2

Matrix = NDArray[np.float64]

# Each matrix has a separate generator, so none depends on which others were sampled.
_DYNAMICS, _SIGNAL, _DISTRACTORS, _ROTATION = range(4)


def parse_task(task: Any) -> int:
    """Return `task` as an int, or raise `ValueError` if it is in no split."""
    return parse_integer(task, range(len(SPLIT_TASKS["all"])), "the task")


@dataclass(frozen=True)
class Problem:
    """The matrices of one problem. `LQREnv` documents the arguments."""

    distractors: int = 500
    problem_seed: int = 0
    sampler: str = "uniform"
    rotated: bool = False
    _observation_matrices: dict[int, Matrix] = field(default_factory=dict, init=False, repr=False, compare=False)

    optimal_cost = STATES * RICCATI

    def __post_init__(self) -> None:
        check_distractors(self.distractors)
        check_seed(self.problem_seed, "problem_seed")
        check_flag(self.rotated, "rotated")
        object.__setattr__(self, "sampler", parse_choice(SAMPLERS, self.sampler, "sampler"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.distractors, self.problem_seed, self.sampler, self.rotated)

    def __deepcopy__(self, memo: Any) -> Problem:
        """Return `self`: a problem is immutable, and its matrices are expensive to compute again."""
        return self

    @property
    def observation_size(self) -> int:
        """The number of coordinates of an observation."""
        return STATES + self.distractors

    @cached_property
    def dynamics(self) -> Matrix:
        """The matrix A."""
        return _make_read_only(CONTRACTION * self._sample_orthonormal(STATES, _DYNAMICS))

    @cached_property
    def optimal_gain(self) -> Matrix:
        """The optimal action is this times the state."""
        return _make_read_only(-RICCATI / (1 + RICCATI) * self.dynamics)

    def observation_matrix(self, task: int) -> Matrix:
        """Return the matrix W such that o = W s in `task`."""
        if task not in self._observation_matrices:
            parts = [SIGNAL_SCALE * self._sample_orthonormal(STATES, _SIGNAL)]
            if self.distractors:
                parts.append(self._sample_orthonormal(self.distractors, _DISTRACTORS, parse_task(task)))
            matrix = np.concatenate(parts)
            if self.rotated:
                # Random signs and a cosine transform mix all coordinates, without a matrix of quadratic size.
                signs = self._make_rng(_ROTATION).choice([-1, 1], (len(matrix), 1))
                matrix = dct(signs * matrix, axis=0, norm="ortho")
            self._observation_matrices[parse_task(task)] = _make_read_only(matrix)
        return self._observation_matrices[task]

    def cost(self, gain: ArrayLike, task: int) -> float:
        """Compute the expected cost of a linear policy, over an infinite horizon and without action clipping.

        Args:
            gain: The matrix K of the policy a = K o.
            task: The task, which determines o.

        Returns:
            The cost, or infinity if the closed loop is unstable.

        Raises:
            ValueError: If `gain` has the wrong shape or is not finite, or if `task` is invalid.
        """
        gain = np.asarray(gain, np.float64)
        if gain.shape != (STATES, self.observation_size):
            raise ValueError(f"the gain must have shape {(STATES, self.observation_size)}, not {gain.shape}")
        if not np.isfinite(gain).all():
            raise ValueError("the gain contains NaN or infinity")
        feedback = gain @ self.observation_matrix(parse_task(task))
        closed_loop = self.dynamics + feedback
        if np.abs(np.linalg.eigvals(closed_loop)).max() >= 1:
            return math.inf
        return float(np.trace(solve_discrete_lyapunov(closed_loop.T, np.eye(STATES) + feedback.T @ feedback)))

    def error(self, gain: ArrayLike, split: str = "test") -> float:
        """Compute the excess cost of a linear policy.

        Args:
            gain: The matrix K of the policy a = K o.
            split: The tasks to average over.

        Returns:
            The mean of `cost` minus `optimal_cost`.

        Raises:
            ValueError: If `gain` or `split` is invalid.
        """
        tasks = SPLIT_TASKS[parse_choice(SPLIT_TASKS, split, "split")]
        return float(np.mean([self.cost(gain, task) for task in tasks]) - self.optimal_cost)

    def _make_rng(self, matrix_id: int, task: int = 0) -> np.random.RandomState:
        # NumPy freezes RandomState's stream, and not Generator's: a seed names the same problem in every release.
        return np.random.RandomState([self.problem_seed, matrix_id, task])

    def _sample_orthonormal(self, row_count: int, matrix_id: int, task: int = 0) -> Matrix:
        rng = self._make_rng(matrix_id, task)
        entries = (rng.random_sample if self.sampler == "uniform" else rng.standard_normal)((STATES, row_count)).T
        q, r = qr(entries, mode="economic", overwrite_a=True, check_finite=False)
        return q * np.sign(np.diag(r))


def _make_read_only(matrix: Matrix) -> Matrix:
    matrix.flags.writeable = False
    return matrix
