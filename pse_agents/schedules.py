"""The learning-rate schedule: a linear warmup, a constant rate, and a linear cooldown to 0."""


def compute_rate_factor(remaining_fraction: float, cooldown: float, step: int = 0, warmup_steps: int = 0) -> float:
    """Return the factor on the peak learning rate, from 0 to 1.

    Args:
        remaining_fraction: The fraction of training that remains, from 1 down to 0.
        cooldown: The final fraction of training over which the rate falls to 0. At 0, there is no cooldown.
        step: The zero-based index of the gradient step.
        warmup_steps: The number of initial steps over which the rate rises.
    """
    warmup_factor = (step + 1) / max(warmup_steps, 1)
    cooldown_factor = max(remaining_fraction, 0) / cooldown if cooldown else 1
    return min(1, warmup_factor, cooldown_factor)
