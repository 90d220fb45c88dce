"""The `--overlays` option: the images that SVEA and SADA blend with their frames."""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import expand_path


def parse_overlays(token: str, flag: str) -> dict[str, Any]:
    """Return the fields of a config for a value of `--overlays`. The label of a directory is a digest of its images.

    Raises:
        ValueError: If `token` is neither "noise" nor a directory of images.
    """
    if token.strip().lower() == "noise":
        return {"overlays": "noise"}
    directory = expand_path(token) if token else token
    digest = hashlib.sha256()
    for path in _list_files(directory):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return {"overlays": f"images-{digest.hexdigest()[:10]}", "overlays_path": Path(directory).resolve()}


def check_overlays_are_not_backgrounds(overlays_path: Path, backgrounds_path: Path | None) -> None:
    """Raise `UsageError` if an overlay is a file under `backgrounds_path`, or by default one of the embedded photos."""
    spec = find_spec("skimage")
    root = backgrounds_path or (spec and spec.origin and Path(spec.origin).parent.resolve())
    for path in _list_files(overlays_path):
        if root and path.resolve().is_relative_to(root):
            raise UsageError(
                f"--overlays has {path}, which is among the backgrounds in {root}, so training could see a held-out "
                "video: give a directory of other images"
            )


def _list_files(directory: str | Path) -> list[Path]:
    from pse_agents.data.overlays import list_overlay_files  # It imports PyTorch.

    return list_overlay_files(directory)
