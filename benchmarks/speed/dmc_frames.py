"""Fills the frame cache of the DM Control environments, so that no timing includes decoding."""

from pathlib import Path

from pse_envs.dmc.backgrounds import load_backgrounds
from pse_envs.dmc.quality import DEFAULT_SIZE, select_fast_sky_size
from pse_envs.dmc.videos import REFERENCE_SIZE

FIELD_OF_VIEW = 45  # Of camera 0 in the paper's tasks, in degrees.


def cache_training_frames(video_directory: Path, quality: str) -> None:
    """Decode the training videos in `video_directory` for `quality`, as the oracle does in each reset."""
    sky_size = select_fast_sky_size(FIELD_OF_VIEW, DEFAULT_SIZE) if quality == "fast" else REFERENCE_SIZE
    for video in load_backgrounds(video_directory).training.values():
        for index in range(len(video)):
            video.get_frame(index, sky_size)
