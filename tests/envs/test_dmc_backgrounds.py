"""Directory layouts, splits and labels of backgrounds, and the DAVIS download."""

import hashlib
import http.server
import shutil
import threading
from functools import partial

import gymnasium as gym
import pytest
from PIL import Image

from pse_envs.dmc import davis
from pse_envs.dmc.backgrounds import DAVIS_VALIDATION, load_backgrounds

CARTPOLE_ID = "pse_envs:PSE/Distracting-CartpoleSwingup-v0"
DAVIS_TRAINING = ("bear", "bmx-bumps", *(f"clip{index:02d}" for index in range(57)), "train")


def write_files(directory, relative_paths, level=0):
    """Write a gray image or one-frame GIF video at each space-separated path, or text if it has another suffix."""
    for relative_path in relative_paths.split():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".gif", ".png", ".jpg"):
            Image.new("L", (8, 6), level).save(path)
        else:
            path.write_text("text")


@pytest.fixture(scope="module")
def davis_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data") / "DAVIS"
    for name in (*DAVIS_TRAINING, *DAVIS_VALIDATION):
        write_files(directory, f"JPEGImages/480p/{name}/00000.jpg")
    write_files(directory, "Annotations/480p/bear/00000.png README.md SOURCES.md")
    (directory / "ImageSets/2017").mkdir(parents=True)
    (directory / "ImageSets/2017/train.txt").write_text("\r\n".join(DAVIS_TRAINING))
    (directory / "ImageSets/2017/val.txt").write_text("\n".join(DAVIS_VALIDATION) + "\n")
    return directory


def test_davis_is_recognized_at_every_level_and_without_lists(davis_directory, tmp_path):
    frames_directory = davis_directory / "JPEGImages/480p"
    copied_directory = shutil.copytree(frames_directory, tmp_path / "my videos")
    paths = (davis_directory.parent, davis_directory, frames_directory.parent, f"{frames_directory}/", copied_directory)
    (label,) = {load_backgrounds(path).compute_label() for path in paths}
    assert label.startswith("DAVIS-")


def test_davis_validation_split_is_unused_training_videos(davis_directory):
    splits = gym.make(CARTPOLE_ID, backgrounds=davis_directory, obs_type="state").unwrapped.splits
    assert splits["train"] == DAVIS_TRAINING[:2]
    assert splits["validation"] == DAVIS_TRAINING[2:]
    assert splits["test"] == DAVIS_VALIDATION
    with pytest.raises(ValueError, match="none is left for validation"):
        gym.make(CARTPOLE_ID, backgrounds=davis_directory, difficulty="hard", split="validation")


def test_davis_video_must_be_in_a_list(davis_directory, tmp_path):
    directory = shutil.copytree(davis_directory, tmp_path / "DAVIS")
    write_files(directory, "JPEGImages/480p/aerobatics/00000.jpg JPEGImages/Full-Resolution/bear/00000.jpg")
    with pytest.raises(ValueError, match=r"'aerobatics' .* belongs to no split"):
        load_backgrounds(directory)
    (directory / "ImageSets/2017/test-dev.txt").write_text("aerobatics")
    assert load_backgrounds(directory).compute_label() == load_backgrounds(davis_directory).compute_label()


@pytest.mark.parametrize(
    ("files", "train", "validation", "test"),
    [
        ("10.gif 2.GIF 1/0.png", "1 2", "", "10"),
        ("Train/1/0.png Train/2/0.png val/1/0.png test/1/0.png", "Train/1 Train/2", "val/1", "test/1"),
        ("training/a.gif validation/b.gif testing/c.gif", "training/a", "validation/b", "testing/c"),
        ("train/a.gif valid/b.gif", "train/a", "", "valid/b"),
        ("a.gif b/0.png z.gif test/c.gif", "a b z", "", "test/c"),
        ("a.gif val/b.gif testing/c.gif", "a", "val/b", "testing/c"),
        ("a/0.png train/0.png test/c.gif", "a train", "", "test/c"),
        ("a/0.png b/0.png train/0.png", "a b", "", "train"),
        ("train/a.gif train/x/a.gif train/x/b/0.png test/c.gif", "train/a train/x/a train/x/b", "", "test/c"),
        ("train/JPEGImages/a/0.png train/Annotations/a/0.png val/b.gif", "train/JPEGImages/a", "", "val/b"),
        ("thumbs_up/0.png thumbnail_art/0.png tom-thumb.gif", "thumbnail_art thumbs_up", "", "tom-thumb"),
        ("a.gif b.gif Thumbnails/1.jpg thumbs/a.jpg video_thumbs/b_small.jpg", "a", "", "b"),
        ("1.gif 1.jpg 2.gif 2.jpg poster.jpg notes.txt docs/x.txt .cache/c.gif __MACOSX/c.gif", "1", "", "2"),
        ("a/0.png a/Thumbs.db a/._0.txt a/thumbnails/0.jpg b.gif", "a", "", "b"),
    ],
)
def test_load_backgrounds_assigns_every_video(files, train, validation, test, tmp_path):
    write_files(tmp_path, files)
    splits = load_backgrounds(tmp_path).make_splits(None)
    assert [" ".join(splits[split]) for split in ("train", "validation", "test")] == [train, validation, test]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("", "has no videos"),
        ("0.png 1.png", "numbered images such as 0.png"),
        ("a.gif b.gif frame1.png frame2.png", "numbered images such as frame1.png"),
        ("a/0.png", "at least 2 videos"),
        ("a/0.tif b/0.tif", r"cannot read the background frame .*a.0\.tif"),
        ("a/0.heic b/0.png", r"cannot read the background frame .*a.0\.heic"),
        ("a.gif b.gif c.mxf", r"cannot read the background video .*c\.mxf"),
        ("a.gif a.avi", "two videos named 'a'"),
        ("a.gif 480p/b.gif", "videos in both 480p and a.gif"),
        ("480p/a.gif 480p/b.gif 720p/c.gif", "videos in both 480p and 720p"),
        ("davis/a.gif davis/b.gif test/c.gif", "videos in both davis and test"),
        ("a.gif b.gif more/c.gif", "subdirectory more, which names no split"),
        ("a.gif b.gif c/0.png c/d/0.png", "subdirectory c, which names no split"),
        ("a.gif b.gif thumbnails/c.gif", "subdirectory thumbnails"),
        ("a.gif b.gif thumbs/0.png thumbs/1.png", "may be a video or thumbnails"),
        ("train/a.gif val/b.gif eval/c.gif", "subdirectory eval, which names no split"),
        ("train/a.gif train/b.gif", "named test or val"),
        ("val/a.gif test/b.gif", "no training videos"),
        ("train/a.gif test/b.gif c.gif", "'c' .* belongs to no split"),
        ("train/a.gif test/b.gif val/notes.txt", "val has no videos"),
        ("train/a.gif val/b.gif valid/c.gif", "two directories for the validation split, val and valid"),
        ("train/a.gif training/b.gif test/c.gif", "two directories for the train split"),
        ("train/a.gif train/test/b.gif val/c.gif", "two splits"),
        ("train/0.png testing/0.png", "'testing' .* would be used for training"),
        ("test/0.png x.gif y.gif", "'test' .* would be used for training"),
        ("train.gif test.gif", "'test' .* would be used for training"),
    ],
)
def test_ambiguous_or_unreadable_backgrounds_raise_value_error(files, message, tmp_path):
    write_files(tmp_path, files)
    with pytest.raises(ValueError, match=message):
        load_backgrounds(tmp_path)


@pytest.mark.parametrize(("target", "message"), [("missing", "broken symbolic link"), (".", "directory that contains")])
def test_invalid_symbolic_link_raises_value_error(target, message, tmp_path):
    write_files(tmp_path, "a.gif b.gif")
    (tmp_path / "test").symlink_to(target)
    with pytest.raises(ValueError, match=message):
        load_backgrounds(tmp_path)


def test_path_that_is_no_directory_raises_os_error(tmp_path):
    write_files(tmp_path, "DAVIS.zip")
    with pytest.raises(FileNotFoundError, match="missing' does not exist"):
        load_backgrounds(tmp_path / "missing")
    with pytest.raises(NotADirectoryError, match="is a file: unpack"):
        load_backgrounds(tmp_path / "DAVIS.zip")


def test_env_shows_video_of_requested_split(tmp_path):
    write_files(tmp_path, "a/0.png", level=20)
    write_files(tmp_path, "b.gif", level=100)
    with gym.make(CARTPOLE_ID, backgrounds=tmp_path, split="test") as env:
        assert env.reset()[0][:8].mean() == pytest.approx(100, abs=4)


def test_label_is_digest_of_names_and_content(tmp_path):
    write_files(tmp_path, "train/a/0.png", level=1)
    write_files(tmp_path, "test/b.gif", level=2)
    file_digests = [hashlib.sha256((tmp_path / name).read_bytes()).digest() for name in ("train/a/0.png", "test/b.gif")]
    digest = hashlib.sha256(b"[['train/a'], [], ['test/b']]" + b"".join(file_digests))
    assert load_backgrounds(tmp_path).compute_label() == f"folder-{digest.hexdigest()[:10]}"
    assert load_backgrounds(None).compute_label() == "embedded"


def test_replaced_files_bypass_frame_cache(tmp_path):
    for level in (50, 60):
        write_files(tmp_path, "a/0.png b/0.png", level)
        assert load_backgrounds(tmp_path).videos["a"].get_frame(0, 200).mean() == level


@pytest.fixture(scope="module")
def site_directory(davis_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    shutil.make_archive(directory / "davis", "zip", davis_directory.parent)
    (directory / "page.html").write_text("not an archive")
    return directory


@pytest.fixture
def run_download(site_directory, tmp_path, monkeypatch):
    """Run the download command against a loopback server. `checksum=True` passes the file's own checksum."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site_directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:

        def run(file_name, checksum=None):
            argv = [str(tmp_path / "my data"), "--url", f"http://127.0.0.1:{server.server_port}/{file_name}"]
            if checksum is True:
                checksum = hashlib.sha256((site_directory / file_name).read_bytes()).hexdigest().upper()
            if checksum is not None:
                argv += ["--sha256", checksum]
            return davis.main(argv)

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        server.shutdown()


@pytest.mark.parametrize(
    ("file_name", "checksum", "message"),
    [
        ("davis.zip", None, "e3d0b5b77c3d031b000a19e0e25e3e2cac65d183755601bc2cf066df1a2aa492"),
        ("davis.zip", "0" * 64, "does not match"),
        ("davis.zip", "", "64 hexadecimal digits"),
        ("missing.zip", None, "404"),
        ("page.html", True, "not a zip file"),
    ],
)
def test_failed_download_leaves_no_files(run_download, file_name, checksum, message, tmp_path, capsys):
    assert run_download(file_name, checksum) == 2
    assert message in capsys.readouterr().err.partition("error: ")[2]
    assert list(tmp_path.glob("my data/*")) == []


def test_download_extracts_videos_and_licenses_once(run_download, davis_directory, tmp_path, capsys):
    assert run_download("davis.zip", checksum=True) == 0
    assert run_download("missing.zip") == 0
    (directory,) = (tmp_path / "my data").iterdir()
    assert capsys.readouterr().out.splitlines() == [str(directory)] * 2
    assert {path.name for path in directory.iterdir()} == {"JPEGImages", "ImageSets", "README.md", "SOURCES.md"}
    assert load_backgrounds(directory).compute_label() == load_backgrounds(davis_directory).compute_label()
