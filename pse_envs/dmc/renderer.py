"""Renders the physics of one task in one OpenGL context, at any size, with or without a video background."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pse_envs.dmc.forks import check_fork_safety
from pse_envs.dmc.gl import create_context, make_opengl_error
from pse_envs.dmc.physics import mujoco
from pse_envs.dmc.quality import select_fast_detail, select_fast_sky_size
from pse_envs.dmc.render_target import Background, RenderTarget
from pse_envs.dmc.videos import REFERENCE_SIZE, Frame

# Limits on the frames in progress, each of which occupies a `RenderTarget`.
MAX_QUEUED_FRAMES = 8
MAX_QUEUED_PIXELS = 2**17


class Renderer:
    """Renders square frames. It creates its OpenGL context on first use, and a copy of it creates a new one.

    A driver rasterizes on its own threads, or on a GPU. The caller can run the next simulation meanwhile, between
    `queue_frame` and `finish_frames`.

    Args:
        physics: A dm_control `Physics`, whose model gives the textures and shapes.
        domain_name: The dm_control domain.
        camera_id: The index of a camera in the model.
        quality: One of `QUALITIES`.
    """

    def __init__(self, physics: Any, domain_name: str, camera_id: int, quality: str) -> None:
        self._physics = physics
        self._domain_name = domain_name
        self._camera_id = camera_id
        self._quality = quality
        self._gl_context: Any = None
        self._targets: dict[tuple[int, bool], list[RenderTarget]] = defaultdict(list)
        self._queued_frames: dict[RenderTarget, Frame] = {}

    def queue_frame(self, physics: Any, size: int, background: Background | None) -> Frame:
        """Start to render the current state of `physics`, which the caller may then change.

        Args:
            physics: Any `Physics` of the renderer's task.
            size: The width and height of the frame, in pixels.
            background: A video and a frame index for the sky, or None for the model's sky.

        Returns:
            A new RGB array of shape (size, size, 3), whose content is undefined until `finish_frames`.

        Raises:
            DependencyNotInstalled: If no OpenGL backend works.
            RuntimeError: If the process was forked after a render.
        """
        check_fork_safety()
        if len(self._queued_frames) >= min(MAX_QUEUED_FRAMES, MAX_QUEUED_PIXELS // size**2):
            self.finish_frames()
        with _pause_garbage_collection():
            target = self._get_idle_target(size, background is not None)
            target.start_frame(physics, background)
        self._queued_frames[target] = np.empty((size, size, 3), np.uint8)
        return self._queued_frames[target]

    def finish_frames(self) -> None:
        """Wait for the driver, and fill the arrays that `queue_frame` returned."""
        with _pause_garbage_collection():
            for target, frame in self._queued_frames.items():
                target.read_frame(frame)
        self._queued_frames.clear()

    def close(self) -> None:
        """Free the OpenGL context. The next render creates a new one."""
        with _pause_garbage_collection():
            for targets in self._targets.values():
                for target in targets:
                    target.close()
        self._gl_context = None
        self._targets.clear()
        self._queued_frames.clear()

    def _get_idle_target(self, size: int, has_background: bool) -> RenderTarget:
        targets = self._targets[size, has_background]
        for target in targets:
            if target not in self._queued_frames:
                return target
        targets.append(self._create_target(size, has_background))
        return targets[-1]

    def _create_target(self, size: int, has_background: bool) -> RenderTarget:
        model = self._physics.model
        detail = None
        sky_size = REFERENCE_SIZE
        if self._quality == "fast":
            detail = select_fast_detail(self._domain_name, self._camera_id, size, has_background)
            sky_size = select_fast_sky_size(model.cam_fovy[self._camera_id], size)
        try:
            self._gl_context = self._gl_context or create_context(size)
            return RenderTarget(
                self._gl_context, model, self._camera_id, size, detail, sky_size if has_background else None
            )
        except (mujoco.FatalError, RuntimeError, OSError) as error:
            raise make_opengl_error(error) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Renderer, (self._physics, self._domain_name, self._camera_id, self._quality)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Defer the finalizers of unreachable OpenGL contexts, each of which changes the current context."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
