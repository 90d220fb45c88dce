"""The interface of background videos, whose frames are decoded on demand into one bounded cache."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image

REFERENCE_SIZE = 800
CACHE_BYTES = 256 * 2**20

Frame = NDArray[np.uint8]

_cache: LRUCache[tuple[Video, int, int], Frame] = LRUCache(CACHE_BYTES, getsizeof=lambda frame: frame.nbytes)
_cache_lock = threading.Lock()


class Video(ABC):
    """An immutable, hashable sequence of frames. Equal videos share their cached frames."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _decode_frames(self, index: int) -> Iterator[tuple[int, Image.Image]]:
        """Yield (frame index, RGB image) for frame `index`, and for any frames that are decoded with it."""

    @property
    @abstractmethod
    def files(self) -> tuple[Path, ...]:
        """The files that contain the frames."""

    @property
    def decoder_version(self) -> int:
        """Above 1 if an earlier release decoded these files to other pixels, so that its results are not reused."""
        return 1

    def check_readable(self) -> None:
        """Open the video.

        Raises:
            ValueError: If it cannot be opened.
        """
        len(self)

    def check_every_frame(self) -> None:
        """Decode the whole video.

        Raises:
            ValueError: If a frame cannot be decoded.
        """
        index = 0
        while index < len(self):
            index = 1 + max(decoded_index for decoded_index, _ in self._decode_frames(index))

    def get_frame(self, index: int, size: int) -> Frame:
        """Return one frame. It does not depend on the order of the calls.

        Args:
            index: The frame index.
            size: The width and height of the result, in pixels: `REFERENCE_SIZE` divided by a power of 2.

        Returns:
            An RGB array of shape (size, size, 3), which belongs to the cache and must not be modified.

        Raises:
            ValueError: If the frame cannot be decoded.
        """
        with _cache_lock:
            if (self, index, size) not in _cache:
                for decoded_index, image in self._decode_frames(index):
                    _cache[self, decoded_index, size] = _resize_image(image, size)
            return _cache[self, index, size]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def halve_frame(frame: Frame) -> Frame:
    """Return the next mipmap level of the square `frame`. It rounds after each axis, as Mesa does."""
    size = len(frame)
    rows = cv2.resize(frame, (size, size // 2), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(rows, (size // 2, size // 2), interpolation=cv2.INTER_LINEAR), np.uint8)


def _resize_image(image: Image.Image, size: int) -> Frame:
    """Resize bilinearly to `REFERENCE_SIZE`, as `distracting-control` does, and take the mipmap level of `size`."""
    resized = cv2.resize(np.asarray(image), (REFERENCE_SIZE, REFERENCE_SIZE), interpolation=cv2.INTER_LINEAR)
    frame = np.asarray(resized, np.uint8)
    while len(frame) > size:
        frame = halve_frame(frame)
    return frame
