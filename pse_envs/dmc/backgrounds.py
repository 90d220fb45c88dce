"""A set of background videos and its splits: the embedded clips, DAVIS, or a custom directory."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pse_envs.dmc.discovery import find_videos, find_videos_at, list_entries
from pse_envs.dmc.embedded import make_clips
from pse_envs.dmc.settings import NO_VIDEO
from pse_envs.dmc.videos import Video

DAVIS_VALIDATION = (
    *("bike-packing", "blackswan", "bmx-trees", "breakdance", "camel", "car-roundabout", "car-shadow", "cows"),
    *("dance-twirl", "dog", "dogs-jump", "drift-chicane", "drift-straight", "goat", "gold-fish", "horsejump-high"),
    *("india", "judo", "kite-surf", "lab-coat", "libby", "loading", "mbike-trick", "motocross-jump"),
    *("paragliding-launch", "parkour", "pigs", "scooter-black", "shooting", "soapbox"),
)
DAVIS_TRAINING_COUNT = 60
SPLITS_BY_DIRECTORY_NAME = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
CUSTOM_SOURCE = "folder"  # Stored results have this word in their labels.

Videos = Mapping[str, Video]


@dataclass(frozen=True)
class Backgrounds:
    """Background videos by name, in disjoint splits.

    Attributes:
        source: "embedded", "DAVIS" or "folder".
        training: The training videos, in the order in which difficulties select them.
        validation: The validation videos. It may be empty.
        test: The test videos.
    """

    source: str
    training: Videos
    validation: Videos
    test: Videos

    @property
    def videos(self) -> Videos:
        """The videos of all splits."""
        return {**self.training, **self.validation, **self.test}

    def make_splits(self, training_count: int | None) -> dict[str, tuple[str, ...]]:
        """Return the video names of each split.

        Args:
            training_count: The number of training videos to use, or None for all. If there are no validation videos,
                the unused training videos form the validation split. With 0, the only training task is `NO_VIDEO`.

        Returns:
            The names under the keys "train", "validation", "test" and "all".
        """
        train = tuple(self.training)[:training_count]
        validation = tuple(self.validation) or tuple(self.training)[len(train) :]
        train = train or (NO_VIDEO,)
        test = tuple(self.test)
        return {"train": train, "validation": validation, "test": test, "all": train + validation + test}

    def compute_label(self) -> str:
        """Return the identifier that results store: `source` and, for files, a digest of their content and splits."""
        if self.source == "embedded":
            return self.source
        digest = hashlib.sha256(repr([list(split) for split in (self.training, self.validation, self.test)]).encode())
        for video in self.videos.values():
            for path in video.files:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            if video.decoder_version > 1:
                digest.update(f"decoder version {video.decoder_version}".encode())
        return f"{self.source}-{digest.hexdigest()[:10]}"


def load_backgrounds(path: str | os.PathLike[str] | None) -> Backgrounds:
    """Find the background videos and assign them to splits.

    Args:
        path: DAVIS or a directory of videos. None or "embedded" selects the embedded clips.

    Returns:
        The videos. Their frames are decoded later, on demand.

    Raises:
        FileNotFoundError: If `path` does not exist.
        NotADirectoryError: If `path` is a file.
        ValueError: If a video is unreadable, or the layout leaves the split of a video ambiguous.
    """
    if path is None or (isinstance(path, str) and path.strip().lower() == "embedded"):
        return Backgrounds("embedded", make_clips("train"), make_clips("validation"), make_clips("test"))
    directory = Path(path).expanduser().resolve()
    if not str(path).strip() or not directory.exists():
        raise FileNotFoundError(f"the backgrounds directory {str(path)!r} does not exist")
    if not directory.is_dir():
        raise NotADirectoryError(
            f"backgrounds must be a directory of videos, and {directory} is a file: unpack it if it is an archive"
        )
    directory = _descend_davis_layout(directory)
    videos = dict(find_videos(directory))
    if not videos:
        raise _make_no_videos_error(directory)
    split_directories = _find_split_directories(directory, videos)
    loose_videos = _name_loose_videos(directory, videos, split_directories)
    if split_directories:
        backgrounds = _split_by_directory(directory, videos, split_directories, loose_videos)
    else:
        backgrounds = _split_by_name(directory, loose_videos)
    _check_split_names(directory, backgrounds)
    for video in backgrounds.videos.values():
        video.check_readable()
    return backgrounds


def _find_subdirectory(directory: Path, name: str) -> Path | None:
    """Return the subdirectory whose name in lower case is `name`."""
    return next((path for path in list_entries(directory) if path.name.strip().lower() == name and path.is_dir()), None)


def _descend_davis_layout(directory: Path) -> Path:
    """Follow DAVIS/JPEGImages/480p as far as it exists, skipping only DAVIS's masks and other resolutions."""
    for name in ("davis", "jpegimages", "480p"):
        child = _find_subdirectory(directory, name)
        if child is None:
            continue
        entries = list_entries(directory)
        for sibling in entries:
            is_davis_extra = sibling.name.lower().startswith(("annotations", "full-resolution", "1080p"))
            if sibling != child and not (is_davis_extra and name != "davis") and any(find_videos_at(sibling, entries)):
                raise ValueError(
                    f"{directory} has videos in both {child.name} and {sibling.name}: pass the directory of the videos "
                    f"to use, or rename {child.name} to use both"
                )
        directory = child
    return directory


def _get_split(name: str) -> str | None:
    return SPLITS_BY_DIRECTORY_NAME.get(name.strip().lower())


def _find_split_directories(directory: Path, videos: Mapping[Path, Video]) -> dict[str, Path]:
    """Return the subdirectory of each split that has one. A directory of frames, such as DAVIS's "train", is none."""
    split_directories: dict[str, Path] = {}
    for path in list_entries(directory):
        split = _get_split(path.name)
        if split is None or path in videos or not path.is_dir():
            continue
        if split in split_directories:
            raise ValueError(
                f"{directory} has two directories for the {split} split, {split_directories[split].name} and "
                f"{path.name}: merge them"
            )
        split_directories[split] = path
    return split_directories


def _name_videos(directory: Path, videos: Mapping[Path, Video]) -> dict[str, Video]:
    """Name each video by its path relative to `directory`, without a file suffix."""
    videos_by_name = {}
    for path, video in videos.items():
        name = (path if path.is_dir() else path.with_suffix("")).relative_to(directory).as_posix()
        if name in videos_by_name:
            raise ValueError(f"{directory} has two videos named {name!r}: remove or rename one")
        videos_by_name[name] = video
    return videos_by_name


def _name_loose_videos(directory: Path, videos: Mapping[Path, Video], split_directories: Mapping[str, Path]) -> Videos:
    """Name the videos that are outside the split directories. They must be directly in `directory`."""
    loose_videos = {
        path: video for path, video in videos.items() if not any(map(path.is_relative_to, split_directories.values()))
    }
    for path in loose_videos:
        if path.parent != directory:
            raise ValueError(
                f"{path} is in the subdirectory {path.relative_to(directory).parts[0]}, which names no split: move "
                f"the videos to {directory}, or to subdirectories of it named train, val or test"
            )
    return _name_videos(directory, loose_videos)


def _split_by_directory(
    directory: Path, videos: Mapping[Path, Video], split_directories: Mapping[str, Path], loose_videos: Videos
) -> Backgrounds:
    """Use the split directories. As in DAVIS, the validation videos are the test split if there is no other."""
    splits: dict[str, Videos] = {"train": loose_videos}
    for split, split_directory in split_directories.items():
        video_directory = _descend_davis_layout(split_directory)
        split_videos = {path: video for path, video in videos.items() if path.is_relative_to(video_directory)}
        if not split_videos:
            raise _make_no_videos_error(split_directory)
        for path in split_videos:
            if any(_get_split(name) not in (None, split) for name in path.relative_to(split_directory).parts[:-1]):
                raise ValueError(f"{path} is under the directories of two splits: put them side by side in {directory}")
        splits[split] = _name_videos(directory, split_videos)
    if "train" in split_directories and loose_videos:
        raise ValueError(
            f"the video {next(iter(loose_videos))!r} in {directory} belongs to no split: move it into "
            f"{split_directories['train'].name}, or into a directory of held-out videos named test or val"
        )
    if not splits["train"]:
        raise ValueError(f"{directory} has no training videos: add a subdirectory named train")
    if len(splits) == 1:
        raise ValueError(
            f"{split_directories['train']} needs a sibling directory of held-out videos, named test or val"
        )
    if "test" not in splits:
        return Backgrounds(CUSTOM_SOURCE, splits["train"], {}, splits["validation"])
    return Backgrounds(CUSTOM_SOURCE, splits["train"], splits.get("validation", {}), splits["test"])


def _split_by_name(directory: Path, videos: Videos) -> Backgrounds:
    """Use DAVIS's splits if the videos are DAVIS's, and otherwise train on the first two thirds."""
    image_sets = _find_subdirectory(directory.parent.parent, "imagesets")
    if image_sets and (list_directory := _find_subdirectory(image_sets, "2017")):
        train, test = _read_davis_lists(list_directory, directory, videos)
    elif videos.keys() >= set(DAVIS_VALIDATION):
        train = sorted(videos.keys() - set(DAVIS_VALIDATION))
        test = list(DAVIS_VALIDATION)
    else:
        training_count = max(1, 2 * len(videos) // 3)
        train = list(videos)[:training_count]
        test = list(videos)[training_count:]
    if not train or not test:
        raise ValueError(f"{directory} needs at least 2 videos: one for training and one for testing")
    is_davis = set(test) == set(DAVIS_VALIDATION) and len(train) == DAVIS_TRAINING_COUNT
    source = "DAVIS" if is_davis else CUSTOM_SOURCE
    return Backgrounds(source, {name: videos[name] for name in train}, {}, {name: videos[name] for name in test})


def _read_davis_lists(list_directory: Path, directory: Path, videos: Videos) -> tuple[list[str], list[str]]:
    """Return the names in train.txt and val.txt. Other lists, such as test-dev.txt, name videos to leave out."""
    lists = {path.name: path.read_text(encoding="utf-8-sig").split() for path in list_directory.glob("[!.]*.txt")}
    if missing := [name for name in ("train.txt", "val.txt") if name not in lists]:
        raise ValueError(f"{list_directory} has no {missing[0]}")
    train = lists["train.txt"]
    test = lists["val.txt"]
    if missing := [name for name in train + test if name not in videos]:
        raise ValueError(f"{list_directory} lists {len(missing)} videos that are not in {directory}: {missing[0]}, ...")
    if shared := set(train) & set(test):
        raise ValueError(f"{list_directory} lists {min(shared)!r} in both train.txt and val.txt: remove it from one")
    if unlisted := set(videos).difference(*lists.values()):
        raise ValueError(
            f"the video {min(unlisted)!r} in {directory} belongs to no split: add it to train.txt or val.txt in "
            f"{list_directory}, or remove it"
        )
    return train, test


def _check_split_names(directory: Path, backgrounds: Backgrounds) -> None:
    """Check that no training video has the name of a held-out split, unless it is an ordinary file name."""
    has_swapped_pair = any(_get_split(name) == "train" for name in backgrounds.test)
    for name in backgrounds.training:
        if _get_split(name) in ("validation", "test") and (has_swapped_pair or (directory / name).is_dir()):
            raise ValueError(
                f"{name!r} in {directory} is a single video, which would be used for training: rename it, or move it "
                f"into a split directory, as in {name}/clip"
            )


def _make_no_videos_error(directory: Path) -> ValueError:
    return ValueError(
        f"{directory} has no videos: each must be a file (.mp4, .mov, .mkv, .webm, .avi, .gif, ...) or a subdirectory "
        "of frames (.jpg, .png, .tif, .webp, ...)"
    )
