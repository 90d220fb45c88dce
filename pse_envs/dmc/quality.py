"""The level of detail at which each `quality` renders."""

import math
from typing import Any, NamedTuple

from pse_envs.dmc.physics import mujoco
from pse_envs.dmc.videos import REFERENCE_SIZE

QUALITIES = ("fast", "reference")
DEFAULT_SIZE = 84
MIN_SKY_SIZE = 25
SKY_UNDERSAMPLING = 0.95  # Admits a sky of 200 texels at DEFAULT_SIZE, where the center of the frame resolves 203.


class Detail(NamedTuple):
    """Limits on a model's visual settings. A setting that is already coarser stays as it is.

    Attributes:
        slice_count: The number of faces around a sphere, capsule or cylinder.
        stack_count: The number of faces along it.
        quad_count: The number of faces along an edge of a box.
        shadow_size: The width of the shadow map, in texels. 0 disables shadows.
        plane_spacing: The least distance between the vertices of a plane, where its lighting is computed, in meters.
    """

    slice_count: int
    stack_count: int
    quad_count: int
    shadow_size: int
    plane_spacing: float = 0


# For frames up to DEFAULT_SIZE. Larger frames get multiples of the standard detail.
STANDARD_DETAIL = Detail(slice_count=16, stack_count=8, quad_count=4, shadow_size=512)
COARSE_DETAIL = Detail(slice_count=12, stack_count=4, quad_count=1, shadow_size=128)
# Camera 0 of these domains has a mean pixel error below 1 of 255 at a coarser detail, which the tests check.
DETAILS_BY_DOMAIN = {
    "ball_in_cup": COARSE_DETAIL,
    "cartpole": COARSE_DETAIL._replace(plane_spacing=0.6),
    "cheetah": COARSE_DETAIL._replace(stack_count=2),
    "finger": COARSE_DETAIL,
    "reacher": COARSE_DETAIL,
    "walker": COARSE_DETAIL._replace(slice_count=14, stack_count=2),
}
# These also do without shadows, in front of a background. Their floor is then translucent at every difficulty.
SHADOWLESS_DOMAINS = ("ball_in_cup", "cartpole", "finger", "reacher")


def select_fast_detail(domain_name: str, camera_id: int, size: int, has_background: bool) -> Detail:
    """Return the detail of `quality="fast"`.

    Args:
        domain_name: The dm_control domain.
        camera_id: The index of a camera in the model.
        size: The width and height of a frame, in pixels.
        has_background: Whether the frame has a video background.

    Returns:
        The limits on the model's visual settings.
    """
    if domain_name in DETAILS_BY_DOMAIN and camera_id == 0 and size <= DEFAULT_SIZE:
        detail = DETAILS_BY_DOMAIN[domain_name]
        return detail._replace(shadow_size=0) if has_background and domain_name in SHADOWLESS_DOMAINS else detail
    factor = 2 ** ((size - 1) // DEFAULT_SIZE).bit_length()
    return STANDARD_DETAIL._replace(
        slice_count=STANDARD_DETAIL.slice_count * factor,
        stack_count=STANDARD_DETAIL.stack_count * factor,
        shadow_size=STANDARD_DETAIL.shadow_size * factor,
    )


def select_fast_sky_size(field_of_view: float, size: int) -> int:
    """Return the width of the largest mipmap level of the reference sky that a frame resolves.

    Args:
        field_of_view: The camera's vertical field of view, in degrees.
        size: The width and height of a frame, in pixels.

    Returns:
        `REFERENCE_SIZE` divided by a power of 2.
    """
    resolved_size = size / math.tan(math.radians(field_of_view) / 2)  # A face of the skybox spans 90 degrees.
    sky_size = REFERENCE_SIZE
    while sky_size // 2 >= max(MIN_SKY_SIZE, SKY_UNDERSAMPLING * resolved_size):
        sky_size //= 2
    return sky_size


def limit_detail(model: Any, detail: Detail) -> None:
    """Lower the visual settings of the `MjModel` `model` to `detail`."""
    settings = model.vis.quality
    settings.numslices = min(settings.numslices, detail.slice_count)
    settings.numstacks = min(settings.numstacks, detail.stack_count)
    settings.numquads = min(settings.numquads, detail.quad_count)
    settings.shadowsize = min(settings.shadowsize, detail.shadow_size)
    is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    model.geom_size[is_plane, 2] = model.geom_size[is_plane, 2].clip(min=detail.plane_spacing)
