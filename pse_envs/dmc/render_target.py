"""A MuJoCo rendering context: one framebuffer, and the textures and shapes of one model."""

from copy import copy
from importlib import import_module
from typing import Any

import numpy as np

from pse_envs.dmc.physics import mujoco
from pse_envs.dmc.quality import Detail, limit_detail
from pse_envs.dmc.sky import SkyTexture, find_sky_texture
from pse_envs.dmc.videos import Frame, Video

Background = tuple[Video, int]
"""A video and the index of one of its frames."""


class RenderTarget:
    """Renders any `Physics` of one task, one frame at a time. Targets can share an OpenGL context.

    Args:
        gl_context: An OpenGL context of dm_control. It is freed with its last target.
        model: dm_control's `MjModel`. It is not modified.
        camera_id: The index of a camera in the model.
        size: The width and height of a frame, in pixels.
        detail: The limits on the model's visual settings, or None for no limits.
        sky_size: The width of the video frames that replace the sky, or None to keep the model's sky.
    """

    def __init__(
        self, gl_context: Any, model: Any, camera_id: int, size: int, detail: Detail | None, sky_size: int | None
    ) -> None:
        model = copy(model)
        model.vis.global_.offwidth = size
        model.vis.global_.offheight = size
        if detail:
            limit_detail(model, detail)
        sky_id = find_sky_texture(model)
        if sky_size:  # `SkyTexture` replaces the texels, so MuJoCo uploads only one.
            model.tex_width[sky_id] = 1
            model.tex_height[sky_id] = 1
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._option = mujoco.wrapper.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._camera.fixedcamid = camera_id
        self._scene = mujoco.wrapper.MjvScene(model)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = model.vis.quality.shadowsize > 0
        self._uploaded_background: Background | None = None
        self._uploaded_terrain = model.hfield_data.copy()

        self._gl: Any = import_module("OpenGL.GL")  # The import fixes PyOpenGL's platform, so it follows the backend's.
        self._gl_context = gl_context
        with gl_context.make_current() as context:
            # MuJoCo would take the framebuffer of another target for a window.
            context.call(self._gl.glBindFramebuffer, self._gl.GL_FRAMEBUFFER, 0)
        self._mujoco_context = mujoco.wrapper.MjrContext(model, gl_context)
        if sky_size:
            texture_name = int(self._mujoco_context.ptr.texture[sky_id])
            with gl_context.make_current() as context:
                self._sky = context.call(SkyTexture, self._gl, texture_name, sky_size, detail is None)

    def start_frame(self, physics: Any, background: Background | None) -> None:
        """Send the current state of `physics` to the driver, and return without waiting for its pixels.

        Args:
            physics: dm_control's `Physics`. Its model gives the colors, sizes and terrain.
            background: The frame for the sky. It is None if and only if `sky_size` is.
        """
        model = physics.model.ptr
        categories = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, physics.data.ptr, self._option, None, self._camera, categories, self._scene)
        with self._gl_context.make_current() as context:
            context.call(self._render_scene, model, background)

    def read_frame(self, frame: Frame) -> None:
        """Wait for the pixels of the latest `start_frame`, and write them to `frame`, of shape (size, size, 3)."""
        pixels = np.empty_like(frame)
        with self._gl_context.make_current() as context:
            context.call(mujoco.mjr_readPixels, pixels, None, self._viewport, self._mujoco_context.ptr)
        frame[:] = self._gl_context.to_pixels(pixels)

    def close(self) -> None:
        """Free the framebuffer, textures and shapes."""
        self._mujoco_context.free()

    def _render_scene(self, model: Any, background: Background | None) -> None:
        context = self._mujoco_context.ptr
        if background and background != self._uploaded_background:
            video, frame_index = background
            self._sky.upload_frame(video.get_frame(frame_index, self._sky.size))
            self._uploaded_background = background
        if model.nhfield and not np.array_equal(model.hfield_data, self._uploaded_terrain):
            for height_field_id in range(model.nhfield):
                mujoco.mjr_uploadHField(model, context, height_field_id)
            self._uploaded_terrain = model.hfield_data.copy()
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        mujoco.mjr_render(self._viewport, self._scene, context)
        self._gl.glFlush()
