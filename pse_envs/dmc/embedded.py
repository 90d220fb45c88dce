"""The default backgrounds: pans and zooms over the CC0 and public-domain photos in scikit-image."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import skimage.data
from PIL import Image

from pse_envs.dmc.videos import Video

PHOTOS = {
    "train": ("astronaut", "grass", "coffee", "hubble_deep_field"),
    "validation": ("chelsea",),
    "test": ("brick", "camera", "gravel", "retina", "rocket"),
}
FRAME_COUNT = 80
FRAME_SIZE = 480

# The first and last square crop of each clip, as fractions: x and y of their ranges, and the size of the shorter edge.
MOTIONS = (
    ((0.0, 0.1, 0.6), (1.0, 0.7, 0.6)),
    ((0.5, 0.5, 0.9), (0.3, 0.4, 0.4)),
    ((0.9, 0.0, 0.45), (0.1, 1.0, 0.7)),
)


@dataclass(frozen=True)
class Clip(Video):
    """A video that moves a crop linearly over a photo.

    Attributes:
        photo_name: The name of a function in `skimage.data`.
        motion_index: An index into `MOTIONS`.
    """

    photo_name: str
    motion_index: int

    def __len__(self) -> int:
        return FRAME_COUNT

    @property
    def files(self) -> tuple[Path, ...]:
        return ()

    def _decode_frames(self, index: int) -> Iterator[tuple[int, Image.Image]]:
        photo = _load_photo(self.photo_name)
        progress = index / (FRAME_COUNT - 1)
        x_fraction, y_fraction, size_fraction = (
            first + progress * (last - first) for first, last in zip(*MOTIONS[self.motion_index], strict=True)
        )
        crop_size = size_fraction * min(photo.size)
        left = max(x_fraction, 0) * (photo.width - crop_size)
        top = max(y_fraction, 0) * (photo.height - crop_size)
        box = (left, top, min(left + crop_size, photo.width), min(top + crop_size, photo.height))
        yield index, photo.resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BILINEAR, box)


def make_clips(split: str) -> dict[str, Video]:
    """Return the clips of `split` by name, ordered by motion so that the first few come from different photos."""
    return {
        f"{photo_name}-{motion_index + 1}": Clip(photo_name, motion_index)
        for motion_index in range(len(MOTIONS))
        for photo_name in PHOTOS[split]
    }


@cache
def _load_photo(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
