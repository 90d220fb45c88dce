"""The figures of Agarwal et al. (2021): the mean test cost above the optimum. None of them was measured here."""

DISTRACTOR_COUNTS = (500, 1000, 10_000)
ERRORS = {
    "overparametrized": (25.8, 24.9, 24.9),
    "ipo": (32.6, 27.3, 24.8),
    "l1": (28.2, 28.2, 28.2),
    "pse": (0.03, 0.03, 0.02),
}


def get_error(method: str, distractor_count: int) -> float | None:
    """Return the paper's figure, if it has one."""
    return dict(zip(DISTRACTOR_COUNTS, ERRORS.get(method, ()), strict=False)).get(distractor_count)
