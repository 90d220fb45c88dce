"""Imports dm_control without OpenGL, and selects an OpenGL backend when the first context is needed.

dm_control fixes its backend on import and has no public way to change it, so this module replaces the context
factory `dm_control._render.Renderer`. It is the only module that uses a private name of dm_control.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import CDLL
from ctypes.util import find_library
from functools import cache, partial
from importlib import import_module, reload
from typing import Any

from gymnasium.error import DependencyNotInstalled

from pse_envs.dmc.egl_probe import iterate_egl_devices
from pse_envs.dmc.forks import check_fork_safety, record_context_creation

HEADLESS_BACKENDS = ("egl", "osmesa")
BACKEND_ERRORS = (ImportError, AttributeError, OSError, RuntimeError)  # PyOpenGL raises each of these.


def make_opengl_error(cause: object) -> DependencyNotInstalled:
    """Return the error for an OpenGL backend that failed with `cause`."""
    setting = f" with MUJOCO_GL={os.environ['MUJOCO_GL']}" if os.environ.get("MUJOCO_GL") else ""
    return DependencyNotInstalled(
        f"MuJoCo cannot render{setting} ({cause}). On Debian or Ubuntu, install libegl1, libopengl0 and "
        "libgl1-mesa-dri, or libosmesa6 for MUJOCO_GL=osmesa"
    )


@cache
def import_control_suite() -> Any:
    """Import and return `dm_control.suite`. On Linux, this initializes no OpenGL driver."""
    if sys.platform == "linux":
        import_triton()
        _import_mujoco()
        with _override_backend("off"):
            render_module: Any = import_module("dm_control._render")
        render_module.Renderer = _create_context
    # MuJoCo logs this warning each time that dm_control loads its cheetah model.
    logging.getLogger("absl").addFilter(lambda record: "'settotalmass' is deprecated" not in record.getMessage())
    return import_module("dm_control.suite")


def check_opengl() -> None:
    """Check that this process can render, without creating a context, so that it can still fork.

    Raises:
        DependencyNotInstalled: If no OpenGL backend works.
        RuntimeError: If the process was forked after a render.
    """
    check_fork_safety()
    if sys.platform == "linux":
        _load_context_class()


def create_context(size: int) -> Any:
    """Return a new OpenGL context of dm_control, for frames of up to `size` x `size` pixels."""
    import_control_suite()
    return import_module("dm_control._render").Renderer(max_width=size, max_height=size)


def _create_context(max_width: int, max_height: int) -> Any:
    check_fork_safety()
    context_class = _load_context_class()
    record_context_creation()
    return context_class(max_width=max_width, max_height=max_height)


@cache
def _load_context_class() -> Callable[..., Any]:
    import_control_suite()
    render_module: Any = import_module("dm_control._render")
    backend = _select_backend(render_module.BACKEND)
    try:
        with _override_backend(backend):
            context_class = reload(render_module).Renderer
    except BACKEND_ERRORS as error:
        raise make_opengl_error(f"{backend}: {error}") from None
    finally:
        render_module.Renderer = _create_context
    if render_module.BACKEND == "off":
        raise make_opengl_error("rendering is disabled")
    if backend == "osmesa":  # By default it renders on a thread, which exits before the contexts are freed.
        executor_class = import_module("dm_control._render.executor").PassthroughRenderExecutor
        return partial(context_class, render_executor_class=executor_class)
    return context_class


def _select_backend(imported_backend: str | None) -> str:
    """Return a value for MUJOCO_GL. `imported_backend` is "off" unless the program imported dm_control first."""
    has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if imported_backend in HEADLESS_BACKENDS or (imported_backend == "glfw" and has_display):
        return imported_backend
    if os.environ.get("MUJOCO_GL"):
        return os.environ["MUJOCO_GL"]
    if os.environ.get("PYOPENGL_PLATFORM") in HEADLESS_BACKENDS:
        return os.environ["PYOPENGL_PLATFORM"]
    if next(iterate_egl_devices(), None) is not None:
        return "egl"
    if find_library("OSMesa"):
        return "osmesa"
    raise make_opengl_error("EGL has no device, and OSMesa is not installed")


@contextmanager
def _override_backend(backend: str) -> Iterator[None]:
    original_backend = os.environ.get("MUJOCO_GL")
    os.environ["MUJOCO_GL"] = backend
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]
        if original_backend is not None:
            os.environ["MUJOCO_GL"] = original_backend


def _import_mujoco() -> None:
    """Import MuJoCo, even if MUJOCO_GL names a backend whose library is missing."""
    try:
        import_module("mujoco")
    except BACKEND_ERRORS:
        with _override_backend("off"):
            import_module("mujoco")


def import_triton() -> None:
    """Import Triton, if it is installed, so that it binds to its own copy of LLVM.

    A CUDA build of PyTorch imports Triton for its first optimizer. That segfaults if Triton binds to Mesa's LLVM.
    """
    original_flags = sys.getdlopenflags()
    if hasattr(CDLL(None), "LLVMContextCreate"):
        sys.setdlopenflags(original_flags | getattr(os, "RTLD_DEEPBIND", 0))
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(original_flags)
