"""The figures of Agarwal et al. (2021): % of test tasks solved over 100 seeds. None of them was measured here."""

from pse_envs.jumping.grids import GRIDS

SEED_COUNT = 100

# (method, augmentation): mean and standard deviation on the wide, narrow and random grids.
_GRAY = {
    ("dropout-l2", "none"): ((17.8, 2.2), (10.2, 4.6), (9.3, 5.4)),
    ("bisim-transfer", "none"): ((17.9, 0.0), (17.9, 0.0), (30.9, 4.2)),
    ("pse", "none"): ((33.6, 10.0), (9.3, 5.3), (37.7, 10.4)),
    ("imitation", "randconv"): ((50.7, 24.2), (33.7, 11.8), (71.3, 15.6)),
    ("bisim-l2", "randconv"): ((41.4, 17.6), (17.4, 6.7), (33.4, 15.6)),
    ("psm-l2", "randconv"): ((17.5, 8.4),),
    ("bisim-cme", "randconv"): ((23.1, 7.6),),
    ("pse", "randconv"): ((87.0, 10.1), (52.4, 5.8), (83.4, 10.1)),
}
# The mean on the red tasks of the wide grid.
RED_MEANS = {
    ("dropout-l2", "none"): 19.5,
    ("pse", "none"): 37.9,
    ("imitation", "randconv"): 6.2,
    ("pse", "randconv"): 29.8,
}
# pse + randconv on the wide grid, by the probability of a mistake in the PSM's policy. They are read from a figure.
EPSILON_CURVE = {0.0: 87, 0.1: 88, 0.2: 90, 0.3: 89, 0.4: 85, 0.5: 24}


def get_summary(method: str, augment: str, grid: str) -> tuple[float, float] | None:
    """Return the paper's mean and standard deviation on the gray tasks, if it has them."""
    return dict(zip(GRIDS, _GRAY.get((method, augment), ()), strict=False)).get(grid)


def format_figure(method: str, augment: str, grid: str, color: str, epsilon: float = 0) -> str | None:
    """Return the paper's figure for the tasks of one `color` ("white" on the gray ids), if it has one."""
    if epsilon:
        is_on_curve = (method, augment, grid, color) == ("pse", "randconv", "wide", "white")
        return f"about {EPSILON_CURVE[epsilon]}" if is_on_curve and epsilon in EPSILON_CURVE else None
    if color == "white" and (summary := get_summary(method, augment, grid)):
        return "{:.1f} ({:.1f})".format(*summary)
    if color in ("red", "green") and grid == "wide" and (method, augment) in RED_MEANS:
        return f"{RED_MEANS[method, augment]:.1f}" if color == "red" else "99.6 to 100"
    return None
