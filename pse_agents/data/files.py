"""Demonstrations and pairs on disk: one compressed NumPy archive, which is written and read without pickle."""

import io
import json
import zipfile
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pse_agents.atomic_files import write_atomically
from pse_agents.data.trajectories import Demonstrations, Episode, map_observations, parse_episodes

FORMAT = 1
ARRAY_KEYS = ("observations", "actions", "rewards", "terminations", "truncations")


class UnsupportedFormatError(NotImplementedError):
    """A file was written by a later version of pse."""


def save_demonstrations(path: str | Path, demonstrations: Demonstrations | Sequence[Sequence[Episode]]) -> None:
    """Write the `observations`, `actions`, `rewards` and `task` of each episode, and any end flags.

    Args:
        path: The file to write. No suffix is added. An existing file is replaced only by a complete one.
        demonstrations: Mappings with `observations` and `actions` of equal length, Minari episodes, or pairs of
            either. An episode in Minari's layout keeps its final observation, `terminations` and `truncations`.

    Raises:
        ValueError: If `demonstrations` is malformed.
        TypeError: If a task cannot be written as JSON.
        OSError: If the file cannot be written.
    """
    is_paired = _has_pairs(demonstrations)
    items: Any = demonstrations
    items = parse_episodes(_flatten_pairs(items) if is_paired else items, keep_final_observation=True)
    if is_paired:
        items = list(batched(items, 2, strict=True))
    write_atomically(Path(path).expanduser().resolve(), encode_episodes(items))


def load_demonstrations(path: str | Path) -> list[Any]:
    """Read a file that `save_demonstrations` wrote, and verify the checksum of each array.

    Args:
        path: The file to read.

    Returns:
        The episodes, or 2-tuples of them if pairs were saved. A task that was a sequence is a plain tuple.

    Raises:
        ValueError: If the file is corrupt or has another format.
        NotImplementedError: If a later version of pse wrote the file.
        OSError: If the file cannot be read.
    """
    content = Path(path).expanduser().read_bytes()
    try:
        return decode_episodes(content)
    except UnsupportedFormatError, MemoryError:
        raise
    except Exception as error:  # zipfile and its decompressors have no common exception for corrupt input.
        raise ValueError(f"{path} is corrupt, or is not a file from save_demonstrations") from error


def load_if_path(source: Any, parameter_name: str) -> Any:
    """Return the episodes in the file `source` if it is a path, or else `source` itself.

    Raises:
        ValueError: If the file is missing or corrupt. The message names `parameter_name`.
    """
    if not isinstance(source, str | Path):
        return source
    if not Path(source).expanduser().is_file():
        raise ValueError(
            f"{parameter_name}={str(source)!r} is not a file: give a list of episodes, "
            "the path of a file from save_demonstrations, or the result of minari.load_dataset"
        )
    return load_demonstrations(source)


def encode_episodes(episodes: Sequence[Any]) -> bytes:
    """Return `episodes`, or pairs of episodes, as the content of a demonstration file."""
    arrays: dict[str, Any] = {}
    fields: dict[str, Any] = {"format": FORMAT}
    if _has_pairs(episodes):
        fields["paired"] = True  # Consecutive episodes form the pairs.
        episodes = _flatten_pairs(episodes)

    def add_array(values: Any) -> str:
        name = str(len(arrays))
        arrays[name] = np.asarray(values)
        return name

    entries = [
        {key: map_observations(add_array, episode[key]) for key in ARRAY_KEYS if key in episode}
        | {"task": episode.get("task")}
        for episode in episodes
    ]
    header = json.dumps(fields | {"episodes": entries}, default=_convert_numpy_task)
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, header=np.array(header), **arrays)
    return content.getvalue()


def decode_episodes(content: bytes) -> list[Any]:
    """Return the episodes, or the pairs, that `encode_episodes` turned into `content`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def read_array(name: str) -> NDArray[Any]:
            # ZipFile.read verifies the CRC. np.load of the archive does not, if a corrupt shape makes it stop early.
            return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

        header = json.loads(read_array("header").item())
        if header["format"] > FORMAT:
            raise UnsupportedFormatError(
                f"these demonstrations have format {header['format']}: upgrade pse to open them"
            )
        episodes = [
            {key: map_observations(read_array, entry[key]) for key in ARRAY_KEYS if key in entry}
            | {"task": _convert_lists_to_tuples(entry["task"])}
            for entry in header["episodes"]
        ]
    return list(batched(episodes, 2, strict=True)) if header.get("paired") else episodes


def _has_pairs(items: Any) -> bool:
    return isinstance(items, Sequence) and len(items) > 0 and isinstance(items[0], tuple | list)


def _flatten_pairs(pairs: Sequence[Any]) -> list[Any]:
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"pair {index} must be two episodes")
    return [episode for pair in pairs for episode in pair]


def _convert_numpy_task(task: Any) -> Any:
    if not isinstance(task, np.ndarray | np.generic):
        raise TypeError(f"a task must be made of numbers, strings, lists and dictionaries, not {task!r}")
    return task.tolist()


def _convert_lists_to_tuples(task: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, task)) if isinstance(task, list) else task
