"""Decoding of video files and directories of frames."""

import av
import numpy as np
import pytest
import tifffile
from cachetools import LRUCache
from PIL import Image

from pse_envs.dmc import videos
from pse_envs.dmc.discovery import find_videos

QUADRANTS = np.array([[10, 90], [170, 250]], np.uint8)
PATTERN = np.kron(QUADRANTS, np.ones((24, 32), np.uint8))


def load_only_video(directory):
    ((_, video),) = find_videos(directory)
    video.check_readable()
    return video


def get_quadrants(video, index=0):
    """Return the RGB values at the centers of the four quadrants, with shape (2, 2, 3)."""
    return video.get_frame(index, 200)[50::100, 50::100].astype(int)


def write_video(path, gray_frames, codec, rotation=None):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, {"g": "50", "bf": "2"}, width=64, height=48)
        if rotation:
            stream.set_display_rotation(**rotation)
        for frame in gray_frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3), "rgb24")))
        container.mux(stream.encode())


def write_tiff_frames(directory, frames, **kwargs):
    (directory / "video").mkdir()
    for index, frame in enumerate(frames):
        tifffile.imwrite(directory / f"video/{index}.tif", frame, **kwargs)


@pytest.mark.parametrize(
    ("name", "codec"), [("v.mp4", "libx264"), ("v.avi", "mpeg4"), ("v.mkv", "libx264"), ("v.mov", "mpeg4")]
)
def test_video_file_decodes_backward_in_bounded_cache(name, codec, tmp_path, monkeypatch):
    cache = LRUCache(40 * 200 * 200 * 3, getsizeof=lambda frame: frame.nbytes)
    monkeypatch.setattr(videos, "_cache", cache)
    write_video(tmp_path / name, [np.full((48, 64), index * 37 % 230, np.uint8) for index in range(110)], codec)
    with av.open(tmp_path / name) as container:
        expected = [frame.to_ndarray(format="rgb24").mean() for frame in container.decode(video=0)]
    video = load_only_video(tmp_path)
    assert len(video) == 110
    actual = [video.get_frame(index, 200).mean() for index in reversed(range(110))]
    assert actual == pytest.approx(expected[::-1], abs=1)
    assert len(cache) == 40


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("vflip", [False, True])
def test_video_file_applies_display_matrix(degrees, hflip, vflip, tmp_path):
    write_video(tmp_path / "v.mp4", [PATTERN] * 2, "mpeg4", {"degrees": degrees, "hflip": hflip, "vflip": vflip})
    expected = np.rot90(QUADRANTS, degrees // 90)  # FFmpeg rotates counterclockwise, and then flips.
    if hflip:
        expected = np.fliplr(expected)
    if vflip:
        expected = np.flipud(expected)
    np.testing.assert_allclose(get_quadrants(load_only_video(tmp_path), 1)[..., 0], expected, atol=6)
    assert load_only_video(tmp_path).decoder_version == (2 if hflip != vflip else 1)


def test_frame_directory_has_natural_order_and_mixed_modes(tmp_path):
    directory = tmp_path / "video"
    directory.mkdir()
    Image.new("RGBA", (30, 90), (40, 40, 40, 0)).save(directory / "frame 10.PNG")
    Image.new("L", (8, 6), 30).save(directory / "frame 9.JPG")
    Image.new("I;16", (8, 6), 20 * 257).save(directory / "Frame 2.png")
    Image.new("RGB", (8, 6), (10, 10, 10)).save(directory / "frame 1.bmp")
    Image.new("F", (8, 6), 50 / 255).save(directory / "frame 11.tiff", compression="tiff_lzw")
    video = load_only_video(tmp_path)
    assert [video.get_frame(index, 200).mean() for index in range(len(video))] == [10, 20, 30, 40, 50]


@pytest.mark.parametrize("layout", ["gray", "contig", "separate"])
@pytest.mark.parametrize(
    ("dtype", "white_level"),
    [
        *[("f2", 1), ("f4", 1), (">f4", 1), ("f8", 1), ("f4", 255), ("f4", 65535)],
        *[("u2", 65535), (">u2", 65535), ("i2", 32767)],
        *[("i4", 255), ("i4", 65535), ("i4", 2**31 - 1), ("u4", 2**32 - 1), ("i8", 255)],
    ],
)
def test_tiff_samples_are_scaled_to_8_bits(dtype, white_level, layout, tmp_path):
    expected = np.dstack([PATTERN] * 3 if layout == "gray" else [PATTERN, PATTERN // 2, 255 - PATTERN])
    samples = (expected * (white_level / 255)).astype(dtype)
    if layout == "gray":
        write_tiff_frames(tmp_path, [samples[..., 0]])
    else:
        samples = np.moveaxis(samples, -1, 0) if layout == "separate" else samples
        write_tiff_frames(tmp_path, [samples], photometric="rgb", planarconfig=layout)
    np.testing.assert_allclose(get_quadrants(load_only_video(tmp_path)), expected[12::24, 16::32], atol=1)
    is_decoded_by_pillow = layout == "contig" and dtype.endswith("u2")
    assert load_only_video(tmp_path).decoder_version == (1 if is_decoded_by_pillow else 2)


@pytest.mark.parametrize(("dtype", "levels", "expected"), [("f4", [1, 200], [1, 200]), ("i4", [200, 51200], [0, 200])])
def test_dark_tiff_frame_has_scale_of_whole_video(dtype, levels, expected, tmp_path):
    write_tiff_frames(tmp_path, [np.full((6, 8), level, dtype) for level in levels])
    video = load_only_video(tmp_path)
    assert [video.get_frame(index, 200).mean() for index in range(2)] == expected


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_tiff_applies_orientation_and_clips_overshoot(dtype, tmp_path):
    samples = np.kron([[-0.02, 0.2], [0.6, 1.03]], np.ones((24, 32))).astype(dtype)
    write_tiff_frames(tmp_path, [samples], extratags=[(274, "H", 1, 2)])  # Orientation 2 is a horizontal flip.
    assert get_quadrants(load_only_video(tmp_path))[..., 0].tolist() == [[51, 0], [255, 153]]


@pytest.mark.parametrize(
    ("samples", "message"),
    [([-1, 1], "from -1 to 1"), ([0, 4.5], "from 0 to 4.5"), ([0, 1e6], "scale them"), ([0, np.nan], "NaN")],
)
def test_float_tiff_with_unknown_range_raises_value_error(samples, message, tmp_path):
    write_tiff_frames(tmp_path, [np.array([samples], np.float32)])
    with pytest.raises(ValueError, match=message):
        load_only_video(tmp_path)


@pytest.mark.parametrize("name", ["clip.webp", "video/stack.tif"])
def test_image_with_several_frames_raises_value_error(name, tmp_path):
    (tmp_path / "video").mkdir()
    Image.new("L", (8, 6), 0).save(tmp_path / name, save_all=True, append_images=[Image.new("L", (8, 6), 200)])
    with pytest.raises(ValueError, match="has several frames"):
        load_only_video(tmp_path)


@pytest.mark.parametrize("name", ["1.png", "1.tif"])
def test_check_every_frame_names_corrupt_frame(name, tmp_path):
    write_tiff_frames(tmp_path, [PATTERN])
    (tmp_path / "video" / name).write_text("corrupt")
    with pytest.raises(ValueError, match=f"cannot read the background frame .*{name}"):
        load_only_video(tmp_path).check_every_frame()
