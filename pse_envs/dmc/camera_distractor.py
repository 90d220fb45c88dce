"""The camera distractor: a random pose near the default one, which follows a random walk if it is dynamic."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

OVERHEAD_COSINE = 0.99  # Above this cosine between its axis and the vertical, a camera has no horizon to keep level.


class CameraDistractor:
    """Moves a camera in spherical coordinates about the origin, or about the center of mass if the camera tracks.

    Args:
        physics: The dm_control `Physics`, after a reset.
        camera_id: The index of a camera in the model.
        scale: The magnitude of the ranges of the radius and the angles, and of their speeds.
        rng: Samples the initial pose and the random walk.
    """

    def __init__(self, physics: Any, camera_id: int, scale: float, rng: np.random.Generator) -> None:
        self._camera_id = camera_id
        self._rng = rng
        self._is_tracking = bool(physics.model.cam_mode[camera_id])
        self._default_axes = physics.data.cam_xmat[camera_id].reshape(3, 3).copy()
        world_position = physics.data.cam_xpos[camera_id]
        default_position = world_position - self._get_origin(physics)
        target_distance = np.linalg.norm(world_position - physics.data.subtree_com[1])
        self._target = default_position - self._default_axes[:, 2] * target_distance

        radius, polar, self._default_azimuth = _convert_to_spherical(default_position)
        max_angle = scale * math.pi / 2
        max_polar = min(polar + max_angle, max(polar, math.pi / 2))
        self._low = np.array([radius * (1 - 0.5 * scale), max(polar - max_angle, 0), -max_angle])
        self._high = np.array([radius * (1 + 1.5 * scale), max_polar, max_angle])
        self._max_roll = max_angle
        self._velocity_noise_std = 0.1 * scale * radius / 4
        self._max_speed = 0.4 * scale * radius / 4
        self._roll_noise_std = scale * math.pi / 300
        self._max_roll_speed = scale * math.pi / 50

        self.position = self._convert_to_cartesian(rng.uniform(self._low, self._high))
        self.roll = rng.uniform(-max_angle, max_angle)
        direction = rng.standard_normal(3)
        self._velocity = direction / math.hypot(*direction) * rng.uniform(0, self._max_speed)
        self._roll_speed = rng.uniform(-self._max_roll_speed, self._max_roll_speed)
        self._cached_axes: Vector | None = None

    def advance(self) -> None:
        """Advance by one control step."""
        noise = self._rng.standard_normal(4)
        velocity = self._velocity + self._velocity_noise_std * noise[:3]
        self._velocity = velocity * min(1, self._max_speed / math.hypot(*velocity))
        radius, polar, azimuth = _convert_to_spherical(self.position + self._velocity)
        relative_azimuth = math.remainder(azimuth - self._default_azimuth, math.tau)
        spherical = np.minimum(np.maximum((radius, polar, relative_azimuth), self._low), self._high)
        self.position = self._convert_to_cartesian(spherical)
        self._roll_speed = _clip_magnitude(self._roll_speed + self._roll_noise_std * noise[3], self._max_roll_speed)
        self.roll = _clip_magnitude(self.roll + self._roll_speed, self._max_roll)
        self._cached_axes = None

    def compute_axes(self) -> Vector:
        """Return the camera's right, up and backward directions, as the columns of a rotation matrix."""
        backward = self.position - self._target
        backward /= np.linalg.norm(backward)
        default_right, _, default_backward = self._default_axes.T
        if abs(default_backward[2]) > OVERHEAD_COSINE:  # Apply the smallest rotation to the default axes.
            projection = default_right @ backward
            right = default_right - (default_backward + backward) * projection / (1 + default_backward @ backward)
        else:
            right = np.array([-backward[1], backward[0], 0]) / math.hypot(backward[0], backward[1])
        up = np.cross(backward, right)
        cosine = math.cos(self.roll)
        sine = math.sin(self.roll)
        return np.column_stack([cosine * right + sine * up, cosine * up - sine * right, backward])

    @contextmanager
    def apply_pose(self, physics: Any) -> Iterator[None]:
        """Write the pose to `physics` for one render. MuJoCo recomputes camera poses at each step."""
        if self._cached_axes is None:
            self._cached_axes = self.compute_axes().ravel()
        position = physics.data.cam_xpos[self._camera_id]
        axes = physics.data.cam_xmat[self._camera_id]
        original_position = position.copy()
        original_axes = axes.copy()
        position[:] = self.position + self._get_origin(physics)
        axes[:] = self._cached_axes
        try:
            yield
        finally:
            position[:] = original_position
            axes[:] = original_axes

    def _get_origin(self, physics: Any) -> Vector:
        return physics.data.subtree_com[1] if self._is_tracking else np.zeros(3)

    def _convert_to_cartesian(self, spherical: Vector) -> Vector:
        """Convert (radius, polar angle, azimuth relative to the default) to (x, y, z)."""
        radius = spherical[0]
        polar = spherical[1]
        azimuth = spherical[2] + self._default_azimuth
        xy_radius = radius * math.sin(polar)
        return np.array([xy_radius * math.cos(azimuth), xy_radius * math.sin(azimuth), radius * math.cos(polar)])


def _convert_to_spherical(point: Vector) -> tuple[float, float, float]:
    x, y, z = point.tolist()
    return math.hypot(x, y, z), math.atan2(math.hypot(x, y), z), math.atan2(y, x)


def _clip_magnitude(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))
