"""`python -m pse_envs.dmc.davis`: downloads the DAVIS 2017 videos (Pont-Tuset et al. 2017)."""

import re
import shlex
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro
from gymnasium.error import DependencyNotInstalled

from pse_envs.dmc.extra import require_extra

URL = "https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip"
SHA256 = "e3d0b5b77c3d031b000a19e0e25e3e2cac65d183755601bc2cf066df1a2aa492"  # As TensorFlow Datasets lists it.
# The README and SOURCES.md state the licenses.
MEMBER_PREFIXES = ("DAVIS/JPEGImages/", "DAVIS/ImageSets/", "DAVIS/README", "DAVIS/SOURCES", "DAVIS/LICENSE")


@dataclass(frozen=True)
class Options:
    """Download DAVIS 2017 (about 800 MB), and print the directory to pass as backgrounds."""

    directory: tyro.conf.Positional[Path] = Path("~/.cache/pse")
    """The directory in which to create DAVIS/."""
    url: str = URL
    """The URL of the archive or of a mirror."""
    sha256: str = SHA256
    """The SHA-256 checksum that the archive must have."""


def download_davis(directory: Path, url: str = URL, sha256: str = SHA256) -> Path:
    """Download, verify and extract DAVIS, unless it is already present.

    Args:
        directory: The directory in which to create `DAVIS`, atomically.
        url: The URL of the archive.
        sha256: The checksum that the archive must have, in hexadecimal.

    Returns:
        The path of the `DAVIS` directory.

    Raises:
        ValueError: If the checksum is malformed or differs, or the videos are missing or unreadable.
        OSError: If the download or a write fails.
        BadZipFile: If the download is not a ZIP archive.
        DependencyNotInstalled: If the `dmc` extra is not installed.
    """
    checksum = sha256.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", checksum):
        raise ValueError(f"sha256 must be 64 hexadecimal digits, not {sha256!r}")
    require_extra()
    import pooch

    from pse_envs.dmc.backgrounds import load_backgrounds

    davis_directory = directory.expanduser() / "DAVIS"
    if not davis_directory.exists():
        davis_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=davis_directory.parent, prefix=".download-") as temporary_directory:
            unzip = pooch.Unzip(list(MEMBER_PREFIXES), extract_dir=".")
            pooch.retrieve(url, checksum, "davis.zip", temporary_directory, unzip, progressbar=True)
            extracted_directory = Path(temporary_directory, "DAVIS")
            if not extracted_directory.is_dir():
                raise ValueError(f"the archive at {url} has no DAVIS directory")
            load_backgrounds(extracted_directory)
            extracted_directory.rename(davis_directory)
    load_backgrounds(davis_directory)
    return davis_directory


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, by default those of the process, and return its exit status."""
    options = tyro.cli(Options, prog="python -m pse_envs.dmc.davis", args=argv)
    try:
        path = str(download_davis(options.directory, options.url, options.sha256))
    except (OSError, ValueError, zipfile.BadZipFile, DependencyNotInstalled) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(path)
    print(f"Use backgrounds={path!r} in gym.make, or --backgrounds {shlex.quote(path)}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
