"""The distractors of one environment, which are reset and advanced together."""

from collections.abc import Collection, Set
from contextlib import nullcontext
from typing import Any

import numpy as np

from pse_envs.dmc.background_distractor import BackgroundDistractor
from pse_envs.dmc.camera_distractor import CameraDistractor
from pse_envs.dmc.color_distractor import ColorDistractor
from pse_envs.dmc.renderer import Renderer
from pse_envs.dmc.settings import DIFFICULTIES, DISTRACTORS
from pse_envs.dmc.videos import Frame, Video
from pse_envs.validation import parse_choice


def parse_distractors(distractors: str | Collection[str] | None, difficulty: str) -> set[str]:
    """Validate the `distractors` argument of an environment.

    Args:
        distractors: Names, as a collection or a comma-separated string. None selects all those of `difficulty`.
        difficulty: A key of `DIFFICULTIES`.

    Returns:
        The selected members of `DISTRACTORS`.

    Raises:
        ValueError: If a name is unknown, or `difficulty` does not have that distractor.
    """
    available_names = set(DIFFICULTIES[difficulty].distractors)
    if distractors is None:
        return available_names
    tokens = distractors.replace(",", " ").split() if isinstance(distractors, str) else distractors
    names = {parse_choice(DISTRACTORS, str(token).lower().replace("colour", "color"), "distractor") for token in tokens}
    if missing := names - available_names:
        raise ValueError(f"difficulty {difficulty!r} has no {min(missing)} distractor: choose easy, medium or hard")
    return names


def parse_scale(scale: float | None, difficulty: str, distractor_names: set[str]) -> float:
    """Validate the `scale` argument of an environment.

    Args:
        scale: The magnitude of the camera and color distractions. None selects that of `difficulty`.
        difficulty: A key of `DIFFICULTIES`.
        distractor_names: The enabled members of `DISTRACTORS`.

    Returns:
        The magnitude.

    Raises:
        ValueError: If `scale` is not from 0 to 1, or no enabled distractor has a magnitude.
    """
    if scale is None:
        return DIFFICULTIES[difficulty].scale
    if not isinstance(scale, int | float | np.integer | np.floating) or not 0 <= scale <= 1:
        raise ValueError(f"scale must be a number from 0 to 1, not {scale!r}")
    if not distractor_names & {"camera", "color"}:
        raise ValueError(
            f"scale={scale!r} needs the camera or color distractor, which difficulty easy, medium and hard have"
        )
    return float(scale)


class Distractions:
    """Applies the distractors. They change only visual fields of the physics.

    Args:
        physics: The dm_control `Physics`.
        camera_id: The index of the camera to move.
        names: The enabled members of `DISTRACTORS`.
        scale: The magnitude of the camera and color distractions.
        floor_alpha: The opacity of the floor in front of a background.
    """

    def __init__(self, physics: Any, camera_id: int, names: Set[str], scale: float, floor_alpha: float) -> None:
        self._physics = physics
        self._camera_id = camera_id
        self._names = names
        self._scale = scale
        self._default_colors = physics.model.mat_rgba[:, :3].copy()
        self.background: BackgroundDistractor | None = None
        self.camera: CameraDistractor | None = None
        self.color: ColorDistractor | None = None
        self._floor_alpha = floor_alpha
        self._default_floor_alpha = float(physics.named.model.mat_rgba["grid", "a"])

    def reset(self, video: Video | None, seed: list[int]) -> None:
        """Sample the distractions of a new episode.

        Args:
            video: The background video, or None for no background.
            seed: Seeds one generator for each distractor, so that disabling one does not change the others.
        """
        background_rng, camera_rng, color_rng = np.random.default_rng(seed).spawn(3)
        if "background" in self._names:
            self.background = None if video is None else BackgroundDistractor(video, background_rng)
            floor_alpha = self._default_floor_alpha if video is None else self._floor_alpha
            self._physics.named.model.mat_rgba["grid", "a"] = floor_alpha
        if "camera" in self._names and self._scale:
            self.camera = CameraDistractor(self._physics, self._camera_id, self._scale, camera_rng)
        if "color" in self._names and self._scale:
            self.color = ColorDistractor(self._default_colors, self._scale, color_rng)

    def advance(self) -> None:
        """Advance each distractor by one control step."""
        for distractor in (self.background, self.camera, self.color):
            if distractor:
                distractor.advance()

    def queue_frame(self, renderer: Renderer, size: int) -> Frame:
        """Return the result of `renderer.queue_frame` for `size`, under the current distractions."""
        if self.color:
            self._physics.model.mat_rgba[:, :3] = self.color.colors
        background = (self.background.video, self.background.frame_index) if self.background else None
        with self.camera.apply_pose(self._physics) if self.camera else nullcontext():
            return renderer.queue_frame(self._physics, size, background)
