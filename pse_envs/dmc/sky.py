"""Writes video frames to the skybox texture of a MuJoCo rendering context.

`mjr_uploadTexture` generates the mipmaps of all six faces, which takes longer than a render on a software driver.
"""

from importlib import import_module
from typing import Any

import cv2
import numpy as np

from pse_envs.dmc.physics import mujoco
from pse_envs.dmc.videos import Frame, halve_frame

FACE_COUNT = 6
FAST_LEVEL_COUNT = 3  # A corner of the skybox is minified 3 times as much as the center of a face.


def find_sky_texture(model: Any) -> int:
    """Return the index of the skybox among the textures of `model`. Every domain of the suite has one."""
    return int(np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)[0])


class SkyTexture:
    """A cube map that has one frame on all faces. Its OpenGL context must be current in every call.

    Args:
        gl: The module `OpenGL.GL`.
        texture_name: OpenGL's name of the texture.
        size: The width and height of a face, in texels.
        generates_mipmaps: Whether the driver generates all mipmap levels, as it does for MuJoCo. Otherwise, the first
            `FAST_LEVEL_COUNT` are computed once for all faces.
    """

    def __init__(self, gl: Any, texture_name: int, size: int, generates_mipmaps: bool) -> None:
        self.size = size
        self._gl = gl
        # The checks of the wrapped function take longer than its copy.
        self._write_texels = import_module("OpenGL.raw.GL.VERSION.GL_1_1").glTexSubImage2D
        self._texture_name = texture_name
        self._generates_mipmaps = generates_mipmaps
        self._level_count = 1 if generates_mipmaps else FAST_LEVEL_COUNT
        self._faces = range(gl.GL_TEXTURE_CUBE_MAP_POSITIVE_X, gl.GL_TEXTURE_CUBE_MAP_POSITIVE_X + FACE_COUNT)
        gl.glBindTexture(gl.GL_TEXTURE_CUBE_MAP, texture_name)
        if not generates_mipmaps:
            gl.glTexParameteri(gl.GL_TEXTURE_CUBE_MAP, gl.GL_TEXTURE_MAX_LEVEL, FAST_LEVEL_COUNT - 1)
        for level in range(self._level_count):
            width = size >> level
            for face in self._faces:  # RGBA texels are copied as they are, and RGB ones would be converted.
                gl.glTexImage2D(face, level, gl.GL_RGBA8, width, width, 0, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, None)

    def upload_frame(self, frame: Frame) -> None:
        """Replace every face with the RGB `frame`, which has the size of a face."""
        gl = self._gl
        gl.glBindTexture(gl.GL_TEXTURE_CUBE_MAP, self._texture_name)
        texels: Any = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA)
        for level in range(self._level_count):
            if level:
                texels = halve_frame(texels)
            width = len(texels)
            for face in self._faces:
                self._write_texels(face, level, 0, 0, width, width, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, texels)
        if self._generates_mipmaps:
            gl.glGenerateMipmap(gl.GL_TEXTURE_CUBE_MAP)
