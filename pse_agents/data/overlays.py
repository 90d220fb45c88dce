"""Reading a directory of images for `random_overlay`."""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
MODES = {1: "L", 3: "RGB"}
MAX_IMAGE_COUNT = 10_000
"""Of more images than this, an evenly spaced subset is read."""


def list_overlay_files(directory: str | os.PathLike[str]) -> list[Path]:
    """List the images that `load_overlays` reads.

    Args:
        directory: Holds the images, at any depth. Hidden files and directories are skipped.

    Returns:
        At most `MAX_IMAGE_COUNT` paths, in sorted order.

    Raises:
        ValueError: If `directory` is not a directory, or has no image.
    """
    root = Path(directory)
    if not (os.fspath(directory) and root.is_dir()):
        raise ValueError(f"overlays must be a directory of images, and {os.fspath(directory)!r} is not a directory")
    paths = sorted(
        path
        for path in root.rglob("*")
        if path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in path.relative_to(root).parts)
    )
    if not paths:
        raise ValueError(f"{root} has no image for overlays: the suffixes are {', '.join(SUFFIXES)}")
    count = min(len(paths), MAX_IMAGE_COUNT)
    return [paths[index * len(paths) // count] for index in range(count)]


def load_overlays(directory: str | os.PathLike[str], frame_shape: tuple[int, int, int]) -> Tensor:
    """Read the images in `directory`, each cropped about its center and resized.

    Args:
        directory: Holds the images, at any depth. They must not show anything that is held out for evaluation.
        frame_shape: The (channels, height, width) of one frame, with 1 or 3 channels.

    Returns:
        The uint8 images, of shape (count, channels, height, width). The count is at most `MAX_IMAGE_COUNT`.

    Raises:
        ValueError: If `frame_shape` has other channels, there is no image, or an image is unreadable.
    """
    channels, height, width = frame_shape
    if channels not in MODES:
        raise ValueError(f"overlays from a directory need frames of 1 or 3 channels, not {channels}")
    images = []
    for path in list_overlay_files(directory):
        try:
            with Image.open(path) as image:
                resized = ImageOps.fit(image.convert(MODES[channels]), (width, height))
                images.append(np.atleast_3d(np.asarray(resized)))
        except OSError as error:
            raise ValueError(f"cannot read the overlay {path}: {error}") from None
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)
