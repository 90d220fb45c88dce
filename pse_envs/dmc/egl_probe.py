"""Tests whether EGL can render, without PyOpenGL.

PyOpenGL binds to one platform on import, and it exports libEGL's symbols, which MuJoCo then prefers to OSMesa's. So a
failed attempt to use EGL through PyOpenGL would also break OSMesa.
"""

from collections.abc import Iterator
from contextlib import suppress
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int, c_uint, c_void_p

EGL_PLATFORM_DEVICE_EXT = 0x313F
MAX_DEVICE_COUNT = 32


def iterate_egl_devices() -> Iterator[int]:
    """Yield the index of each device whose display initializes, if libEGL and an OpenGL library are installed."""
    egl = _load_library("libEGL.so.1")
    if egl is None or not (_load_library("libOpenGL.so.0") or _load_library("libGL.so.1")):
        return
    get_address = CFUNCTYPE(c_void_p, c_char_p)(("eglGetProcAddress", egl))
    query_devices_address = get_address(b"eglQueryDevicesEXT")
    get_display_address = get_address(b"eglGetPlatformDisplayEXT")
    if not query_devices_address or not get_display_address:
        return
    query_devices = CFUNCTYPE(c_uint, c_int, c_void_p, c_void_p)(query_devices_address)
    get_display = CFUNCTYPE(c_void_p, c_uint, c_void_p, c_void_p)(get_display_address)
    initialize = CFUNCTYPE(c_uint, c_void_p, c_void_p, c_void_p)(("eglInitialize", egl))
    devices = (c_void_p * MAX_DEVICE_COUNT)()
    device_count = c_int()
    query_devices(MAX_DEVICE_COUNT, devices, byref(device_count))
    for index, device in enumerate(devices[: device_count.value]):
        display = get_display(EGL_PLATFORM_DEVICE_EXT, device, None)
        if display and initialize(display, None, None):
            yield index


def _load_library(name: str) -> CDLL | None:
    with suppress(OSError):
        return CDLL(name)
    return None
