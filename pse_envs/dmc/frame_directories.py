"""Videos that are stored as one image file per frame, with any color mode and sample type."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from pse_envs.dmc.videos import Frame, Video

JPEG_SUFFIXES = (".jpg", ".jpeg")
TIFF_SUFFIXES = (".tif", ".tiff")
FLOAT_WHITE_LEVELS = (1, 255, 65535)
MAX_OVERSHOOT = 0.25  # Filters leave floating-point samples slightly outside their range, by up to this fraction.
MIN_8_BIT_PEAK = 32  # Fractional samples with a lower maximum are more likely high dynamic range than a dark video.


class _WideImage(NamedTuple):
    """Samples of shape (height, width) or (height, width, 3) that are not 8-bit, and their EXIF orientation."""

    samples: NDArray[Any]
    orientation: int = 1


@dataclass(frozen=True)
class FrameDirectory(Video):
    """A directory of images.

    Attributes:
        directory: The path of the directory.
        file_names: The names of the images, in playback order.
        modified_time_ns: Their latest modification time, so that replaced files do not match cached frames.
    """

    directory: Path
    file_names: tuple[str, ...]
    modified_time_ns: int

    def __len__(self) -> int:
        return len(self.file_names)

    def __hash__(self) -> int:
        return hash(self.directory)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.directory / name for name in self.file_names)

    @property
    def decoder_version(self) -> int:
        path = self.directory / self.file_names[0]
        return 2 if path.suffix.lower() in TIFF_SUFFIXES and isinstance(_read_image(path), _WideImage) else 1

    def check_readable(self) -> None:
        path = self.directory / self.file_names[0]
        with _translate_read_errors(path):
            if path.suffix.lower() not in JPEG_SUFFIXES and is_animated(path):
                raise ValueError("it has several frames: convert it to a video file, or to one image per frame")
            if path.suffix.lower() not in TIFF_SUFFIXES:
                Image.open(path).close()
                return
        next(self._decode_frames(0))

    def _decode_frames(self, index: int) -> Iterator[tuple[int, Image.Image]]:
        image = _read_image(self.directory / self.file_names[index])
        if isinstance(image, _WideImage):
            orientation = image.orientation
            image = Image.fromarray(self._convert_to_uint8(image.samples))
            image.getexif()[ExifTags.Base.Orientation] = orientation
            image = ImageOps.exif_transpose(image)
        yield index, (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")

    def _convert_to_uint8(self, samples: NDArray[Any]) -> Frame:
        if samples.dtype.kind == "f":
            white_level = _find_white_level(self)
            scaled = samples.astype(np.float64) * (255 / white_level)
            return (scaled if white_level == 255 else scaled.round()).clip(0, 255).astype(np.uint8)
        bit_depth = np.iinfo(samples.dtype).max.bit_length()
        if bit_depth > 16:  # Such types mostly store 8-bit or 16-bit data.
            peak = _measure_samples(self).maximum
            bit_depth = next((depth for depth in (8, 16, 24) if peak < 2**depth), bit_depth)
        return (samples.clip(min=0) >> max(bit_depth - 8, 0)).astype(np.uint8)


def is_animated(path: Path) -> bool:
    """Return True if `path` is an image file with several frames, such as an animated WebP or a TIFF stack."""
    try:
        with Image.open(path) as image:
            return image.format != "MPO" and getattr(image, "is_animated", False)  # MPO is a photo and its previews.
    except OSError, Image.DecompressionBombError:
        return False


class _SampleStatistics(NamedTuple):
    minimum: float
    maximum: float
    is_integral: bool


@lru_cache(maxsize=4096)
def _measure_samples(video: FrameDirectory) -> _SampleStatistics:
    """Measure the whole video, so that a dark frame gets the same scale as the others."""
    minimum = 0.0
    maximum = 0.0
    is_integral = True
    for path in video.files:
        image = _read_image(path)
        if isinstance(image, _WideImage) and (image.samples.dtype.kind == "f" or image.samples.itemsize > 2):
            if not np.isfinite(image.samples).all():
                raise ValueError(f"cannot read the background frame {path}: it has NaN or infinite samples")
            minimum = min(minimum, float(image.samples.min()))
            maximum = max(maximum, float(image.samples.max()))
            is_integral = is_integral and np.array_equal(image.samples, image.samples.round())
    return _SampleStatistics(minimum, maximum, is_integral)


def _find_white_level(video: FrameDirectory) -> int:
    minimum, maximum, is_integral = _measure_samples(video)
    white_level = next((level for level in FLOAT_WHITE_LEVELS if maximum <= level * (1 + MAX_OVERSHOOT)), None)
    if (
        white_level is None
        or minimum < -MAX_OVERSHOOT * max(maximum, 1)
        or (white_level == 255 and maximum < MIN_8_BIT_PEAK and not is_integral)
    ):
        raise ValueError(
            f"the floating-point frames in {video.directory} range from {minimum:g} to {maximum:g}, so their black "
            "and white levels are unknown: scale them to the range 0 to 1"
        )
    return white_level


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, IndexError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the background frame {path}: {error}") from None


def _read_image(path: Path) -> Image.Image | _WideImage:
    with _translate_read_errors(path):
        try:
            file = Image.open(path)
        except UnidentifiedImageError:
            if path.suffix.lower() in TIFF_SUFFIXES:
                return _read_wide_tiff(path)
            raise
        with file:
            if isinstance(file, TiffImagePlugin.TiffImageFile) and _is_planar_16_bit(file):
                return _read_wide_tiff(path)
            image = ImageOps.exif_transpose(file)
            if not image.mode.startswith(("I", "F")):
                return image
            samples = np.asarray(image)
            if image.mode == "I" and isinstance(file, TiffImagePlugin.TiffImageFile):  # Pillow reads these as int32.
                kind = "i" if file.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT) == (2,) else "u"
                samples = samples.astype(f"{kind}{file.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0] // 8}")
            return _WideImage(samples)


def _is_planar_16_bit(file: TiffImagePlugin.TiffImageFile) -> bool:
    """Return True for uncompressed 16-bit color planes, which Pillow opens but decodes as 8-bit samples."""
    tags = file.tag_v2
    is_planar = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and file.mode.startswith("RGB")
    return is_planar and file.info["compression"] == "raw" and tags[TiffImagePlugin.BITSPERSAMPLE][0] == 16


def _read_wide_tiff(path: Path) -> _WideImage:
    """Read a TIFF that Pillow does not support, such as floating-point RGB."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        samples = page.asarray()
        if page.axes == "SYX":
            samples = np.moveaxis(samples, 0, -1)
        if samples.ndim == 3:
            samples = samples[..., :3] if samples.shape[-1] >= 3 else samples[..., 0]
        if samples.dtype.kind not in "fiu" or page.photometric.name not in ("RGB", "MINISBLACK"):  # type: ignore[attr-defined]
            raise ValueError("it is not a grayscale or RGB image with real samples")
        return _WideImage(samples, int(page.tags.valueof("Orientation", 1)))
