"""Finds the videos in a directory. Anything that may be a video is either returned or reported by an error."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pse_envs.dmc.frame_directories import FrameDirectory, is_animated
from pse_envs.dmc.video_files import VideoFile
from pse_envs.dmc.videos import Video

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".exr", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tga", ".tif", ".tiff", ".webp"),
)
VIDEO_SUFFIXES = (
    *(".264", ".265", ".3g2", ".3gp", ".apng", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264"),
    *(".h265", ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir")


def list_entries(directory: Path) -> list[Path]:
    """Return the entries of `directory` that are not hidden, in natural order: "2" precedes "10"."""
    return sorted(
        (path for path in directory.iterdir() if not path.name.startswith(HIDDEN_PREFIXES)), key=_get_sort_key
    )


def find_videos(directory: Path) -> Iterator[tuple[Path, Video]]:
    """Find the video files and the directories of frames at any depth under `directory`.

    Args:
        directory: The directory to search.

    Yields:
        The path of each video and the video, in natural order.

    Raises:
        ValueError: If an entry may or may not be a video, or is a broken link.
    """
    entries = list_entries(directory)
    _check_loose_images(directory, entries)
    for path in entries:
        yield from find_videos_at(path, entries)


def find_videos_at(path: Path, siblings: list[Path]) -> Iterator[tuple[Path, Video]]:
    """Find the video at `path`, or the videos under it.

    Args:
        path: A file or a directory.
        siblings: The entries of the parent directory, to which thumbnails may belong.

    Yields:
        The path of each video and the video, in natural order.

    Raises:
        ValueError: If an entry may or may not be a video, or is a broken link.
    """
    if not path.is_dir():
        if not path.exists():
            raise ValueError(f"{path} is a broken symbolic link: repair or remove it")
        if path.suffix.lower() in VIDEO_SUFFIXES:
            yield path, VideoFile(path, path.stat().st_mtime_ns)
        return
    if path.is_symlink() and any(path.samefile(parent) for parent in path.parents):
        raise ValueError(f"{path} is a symbolic link to a directory that contains it: remove it")
    entries = list_entries(path)
    images = _filter_images(entries)
    other_entries = sorted(set(entries).difference(images)) if len(images) < len(entries) else []
    if not images or any(any(find_videos_at(entry, entries)) for entry in other_entries):
        yield from find_videos(path)
    elif not _is_thumbnail_directory(path, images, siblings):
        modified_time_ns = max(image.stat().st_mtime_ns for image in images)
        yield path, FrameDirectory(path, tuple(image.name for image in images), modified_time_ns)


def _get_sort_key(path: Path) -> tuple[list[int | str], str]:
    tokens = re.split(r"(\d+)", path.stem.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path.name


def _filter_images(entries: list[Path]) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]


def _filter_non_previews(images: list[Path], entries: list[Path]) -> list[Path]:
    """Return the `images` that are not named after a video in `entries`, as "beach.jpg" or "beach_thumb.jpg" is."""
    names = {entry.stem.lower() for entry in entries if entry.suffix.lower() in VIDEO_SUFFIXES}
    names |= {entry.name.lower() for entry in entries if entry.is_dir()}
    return [
        image
        for image in images
        if names.isdisjoint((image.stem.lower(), re.sub(r"[ ._-][a-z][a-z0-9]*$", "", image.stem.lower())))
    ]


def _is_thumbnail_directory(directory: Path, images: list[Path], siblings: list[Path]) -> bool:
    name = directory.name.lower().strip(" _")
    if "thumb" not in name:
        return False
    other_entries = [entry for entry in siblings if entry != directory]
    if name in ("thumbnail", "thumbnails") or not _filter_non_previews(images, other_entries):
        return True
    if name in ("thumb", "thumbs"):
        raise ValueError(
            f"{directory} may be a video or thumbnails: rename it to 'thumbnails' to skip it, or to another name to "
            "use it"
        )
    return False


def _check_loose_images(directory: Path, entries: list[Path]) -> None:
    """Check that the images beside the videos in `directory` are posters or previews, and not a video themselves."""
    images = _filter_non_previews(_filter_images(entries), entries)
    patterns = Counter(re.sub(r"\d+", "#", image.name) for image in images)
    for image in images:
        if patterns[re.sub(r"\d+", "#", image.name)] > 1:
            raise ValueError(
                f"{directory} has numbered images such as {image.name}, which are not in a video: move the frames of "
                "each video to a subdirectory of their own"
            )
        if is_animated(image):
            raise ValueError(f"{image} has several frames: convert it to a video file, or to a directory of frames")
