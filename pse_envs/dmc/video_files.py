"""Random access to the frames of a video file, through PyAV."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import Type as SideDataType
from numpy.typing import NDArray
from PIL import Image

from pse_envs.dmc.videos import Video

BLOCK_LENGTH = 32


@dataclass(frozen=True)
class VideoFile(Video):
    """A file that FFmpeg reads.

    Attributes:
        path: The path of the file.
        modified_time_ns: Its modification time, so that a replaced file does not match cached frames.
    """

    path: Path
    modified_time_ns: int

    def __len__(self) -> int:
        return len(self._timestamps)

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    @cached_property
    def decoder_version(self) -> int:
        with closing(self._seek_frames(0)) as frames:
            is_mirrored = any(np.linalg.det(_get_display_matrix(frame)) < 0 for frame in islice(frames, 1))
        return 2 if is_mirrored else 1

    @cached_property
    def _timestamps(self) -> NDArray[np.int64]:
        """The sorted presentation times, which are read without decoding."""
        with self._open_container() as container:
            timestamps = [
                timestamp
                for packet in container.demux(video=0)
                if packet.size and not packet.is_discard
                if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None
            ]
        if not timestamps:
            raise self._make_read_error("it has no frames with timestamps")
        return np.unique(timestamps)

    def _decode_frames(self, index: int) -> Iterator[tuple[int, Image.Image]]:
        """Decode the whole block that has frame `index`, because playback also runs backward and decoding cannot."""
        block_start = index - index % BLOCK_LENGTH
        with closing(self._seek_frames(block_start)) as frames:
            frame = None
            next_frame = next(frames, None)
            for frame_index in range(block_start, min(block_start + BLOCK_LENGTH, len(self))):
                timestamp = self._timestamps[frame_index]
                while next_frame is not None and (frame is None or (next_frame.pts or 0) <= timestamp):
                    frame = next_frame
                    next_frame = next(frames, None)
                if frame is None:
                    raise self._make_read_error(f"frame {frame_index} cannot be decoded")
                yield frame_index, _convert_to_image(frame)

    def _seek_frames(self, index: int) -> Generator[av.VideoFrame]:
        """Yield the frames from `index` or earlier. A seek that overshoots is repeated with an earlier target."""
        margin = 0
        while True:
            with self._open_container() as container:
                if needs_seek := index - margin >= BLOCK_LENGTH:
                    container.seek(int(self._timestamps[index - margin]), stream=container.streams.video[0])
                frames = container.decode(video=0)
                head = list(islice(frames, 1))
                if not needs_seek or (head and head[0].key_frame and (head[0].pts or 0) <= self._timestamps[index]):
                    yield from chain(head, frames)
                    return
            margin = max(4 * margin, BLOCK_LENGTH)

    @contextmanager
    def _open_container(self) -> Iterator[av.container.InputContainer]:
        try:
            with av.open(self.path, options={"fflags": "+genpts"}) as container:
                yield container
        except (av.FFmpegError, IndexError) as error:
            raise self._make_read_error(error) from None

    def _make_read_error(self, cause: object) -> ValueError:
        return ValueError(f"cannot read the background video {self.path}: {cause}")


def _get_display_matrix(frame: av.VideoFrame) -> NDArray[np.int32]:
    """Return the matrix such that the displayed position of the pixel (x, y) is (x, y) @ matrix."""
    side_data = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    if side_data is None:
        return np.eye(2, dtype=np.int32)
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]


def _convert_to_image(frame: av.VideoFrame) -> Image.Image:
    """Convert `frame` to RGB, and apply its display matrix: flips, and a rotation to the nearest 90 degrees."""
    pixels = frame.to_ndarray(format="rgb24")
    matrix = _get_display_matrix(frame)
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        pixels = pixels.swapaxes(0, 1)
        matrix = matrix[::-1]
    if matrix[0, 0] < 0:
        pixels = pixels[:, ::-1]
    if matrix[1, 1] < 0:
        pixels = pixels[::-1]
    return Image.fromarray(pixels)
