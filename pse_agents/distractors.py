"""Finding the coordinates of vector observations that depend on the task, from replayed pairs of episodes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type Matrix = NDArray[np.float64]
type Mask = NDArray[np.bool_]

EQUALITY_TOLERANCE = 1e-5
"""The RMS difference within pairs, over the standard deviation, up to which a coordinate counts as equal."""
MAX_NOISE_AUTOCORRELATION = 0.3
MIN_AFFINE_CORRELATION = 0.9999
MIN_UNEXPLAINED_VARIANCE = 1e-4


class UnusablePairsError(ValueError):
    """The pairs differ in a way that a method cannot remove without removing the state too."""


def find_distractor_coordinates(pairs: Sequence[tuple[Matrix, Matrix]], has_other_inputs: bool = False) -> Mask:
    """Return which coordinates differ within pairs, except those that are a noisy or rescaled measurement of the state.

    The result does not depend on the order, offsets or scales of the coordinates.

    Args:
        pairs: For each pair, the (steps, coordinates) observations of its two episodes.
        has_other_inputs: Whether the agent has other observations, such as images, that can hold the whole state.

    Returns:
        One value for each coordinate.

    Raises:
        UnusablePairsError: If every coordinate that varies depends on the task, and `has_other_inputs` is False.
    """
    observations = np.concatenate([episode for pair in pairs for episode in pair])
    is_varying = np.ptp(observations, axis=0) > 0
    mean = observations.mean(axis=0)
    scale = np.where(is_varying, observations.std(axis=0), 1)
    pairs = [((first - mean) / scale, (second - mean) / scale) for first, second in pairs]
    differences = np.concatenate([first - second for first, second in pairs])
    errors = np.mean(differences**2, axis=0)
    is_equal = errors <= EQUALITY_TOLERANCE**2
    if is_equal.all():
        return ~is_equal
    is_invariant = is_equal | _find_noisy_measurements(pairs, is_equal)
    if not (has_other_inputs or (is_invariant & is_varying).any()):
        raise UnusablePairsError("every coordinate that varies also differs within the pairs")
    return ~(is_invariant | _find_rescaled_measurements(pairs, is_equal, errors))


def _find_noisy_measurements(pairs: Sequence[tuple[Matrix, Matrix]], is_equal: Mask) -> Mask:
    """Return the coordinates that differ by a bias and white noise, which are less than they add to the equal ones."""
    differences = [first - second for first, second in pairs]
    noises = [difference - difference.mean(axis=0) for difference in differences]
    lagged_products = sum((noise[1:] * noise[:-1]).sum(axis=0) for noise in noises)
    noise_energies = (np.concatenate(noises) ** 2).sum(axis=0)
    is_white = np.abs(lagged_products) < MAX_NOISE_AUTOCORRELATION * noise_energies
    observations = np.concatenate([episode for pair in pairs for episode in pair])
    residuals = compute_residuals(observations[:, is_equal], observations)
    return is_white & (np.mean(np.concatenate(differences) ** 2, axis=0) < residuals.var(axis=0))


def _find_rescaled_measurements(pairs: Sequence[tuple[Matrix, Matrix]], is_equal: Mask, errors: Matrix) -> Mask:
    """Return the coordinates that differ only by a gain and an offset, and are not linear in the equal ones.

    They are accepted in the order of their `errors` within pairs. None is linear in the earlier ones either.
    """
    lengths = [len(first) for first, _ in pairs]
    votes = []
    for first, second in pairs:
        covariance = np.mean((first - first.mean(axis=0)) * (second - second.mean(axis=0)), axis=0)
        is_affine = covariance > MIN_AFFINE_CORRELATION * first.std(axis=0) * second.std(axis=0)
        votes.append(is_affine & (np.ptp(first, axis=0) > 0))
    is_candidate = ~is_equal & (np.average(votes, axis=0, weights=lengths) > 0.5)
    is_kept = is_equal.copy()
    while is_candidate.any():
        votes = [
            compute_residuals(first[:, is_kept], first).var(axis=0) > MIN_UNEXPLAINED_VARIANCE * first.var(axis=0)
            for first, _ in pairs
        ]
        is_candidate &= np.average(votes, axis=0, weights=lengths) > 0.5
        if is_candidate.any():
            index = np.where(is_candidate, errors, np.inf).argmin()
            is_kept[index] = True
            is_candidate[index] = False
    return is_kept & ~is_equal


def compute_residuals(regressors: Matrix, targets: Matrix) -> Matrix:
    """Return the errors of the least-squares affine fit of each column of `targets` on the columns of `regressors`."""
    regressors = regressors - regressors.mean(axis=0)
    targets = targets - targets.mean(axis=0)
    # The normal equations are several times faster than a fit of the tall matrix, and exact enough in float64.
    return targets - regressors @ np.linalg.lstsq(regressors.T @ regressors, regressors.T @ targets, rcond=1e-12)[0]
