"""The background distractor: a random frame of a video, which advances once per control step if it is dynamic."""

import numpy as np

from pse_envs.dmc.videos import Video


class BackgroundDistractor:
    """Plays a video, and reverses direction at its first and last frames.

    Args:
        video: The video.
        rng: Samples the initial frame and direction.
    """

    def __init__(self, video: Video, rng: np.random.Generator) -> None:
        self.video = video
        self._last_index = len(video) - 1
        self._offset = int(rng.integers(len(video)))
        self._direction = int(rng.choice([-1, 1]))

    def advance(self) -> None:
        """Advance by one control step."""
        self._offset += self._direction

    @property
    def frame_index(self) -> int:
        """The index of the current frame."""
        period = max(2 * self._last_index, 1)
        return self._last_index - abs(self._offset % period - self._last_index)
