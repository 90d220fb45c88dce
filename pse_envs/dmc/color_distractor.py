"""The color distractor: a random color for each material, which follows a random walk if it is dynamic."""

import numpy as np
from numpy.typing import NDArray


class ColorDistractor:
    """Keeps each channel of `colors` within `scale` of its default, and within 0 to 1.

    Args:
        default_colors: The model's RGB values, of shape (materials, 3).
        scale: The maximum deviation of a channel.
        rng: Samples the initial colors and the random walk.
    """

    def __init__(self, default_colors: NDArray[np.float32], scale: float, rng: np.random.Generator) -> None:
        self._low = (default_colors - scale).clip(0, 1)
        self._high = (default_colors + scale).clip(0, 1)
        self._noise_std = 0.03 * scale
        self._rng = rng
        self.colors = rng.uniform(self._low, self._high)

    def advance(self) -> None:
        """Advance by one control step."""
        colors = self.colors + self._rng.normal(0, self._noise_std, self.colors.shape)
        self.colors = np.minimum(np.maximum(colors, self._low), self._high)
