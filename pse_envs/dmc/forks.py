"""Guards forked processes against the OpenGL driver state that they inherit.

`fork` copies the driver's state but not its threads. The child then deadlocks when it renders, and crashes when the
driver's exit handlers join those threads. The hooks also cover contexts that other libraries created.
"""

import atexit
import os
import sys
from contextlib import suppress
from ctypes import CDLL
from dataclasses import dataclass
from pathlib import Path

# Parts of the names of Mesa's threads.
RASTERIZER_THREAD = "llvmpipe-"
SHADER_CACHE_THREAD = ":disk$"


@dataclass
class _ProcessState:
    has_context: bool = False
    has_rasterizer_threads: bool = False
    has_shader_cache_thread: bool = False
    can_render: bool = True


_state = _ProcessState()


def register_fork_hooks() -> None:
    """Inspect the driver state at each `fork` of this process, on Linux."""
    if sys.platform == "linux":
        os.register_at_fork(before=_find_driver_threads, after_in_child=_guard_child)


def record_context_creation() -> None:
    """Record that this process has initialized an OpenGL driver."""
    _state.has_context = True


def check_fork_safety() -> None:
    """Check that this process can render.

    Raises:
        RuntimeError: If the process was forked from one whose OpenGL driver had started threads.
    """
    if not _state.can_render:
        raise RuntimeError(
            "cannot render in a process that was forked after its parent rendered, because OpenGL drivers do not "
            "survive fork: use the start method 'forkserver' or 'spawn', or fork before the first render"
        )


def _find_driver_threads() -> None:
    for path in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread may have exited.
            name = path.read_text(errors="replace")
            _state.has_rasterizer_threads |= RASTERIZER_THREAD in name
            _state.has_shader_cache_thread |= SHADER_CACHE_THREAD in name


def _guard_child() -> None:
    # With LP_NUM_THREADS=0, Mesa's software renderer rasterizes on the calling thread.
    if _state.has_rasterizer_threads or (_state.has_context and os.environ.get("LP_NUM_THREADS") != "0"):
        _state.can_render = False
    if _state.has_rasterizer_threads or _state.has_shader_cache_thread:
        _skip_driver_exit_handlers()


def _skip_driver_exit_handlers() -> None:
    """Skip the inherited native exit handlers, as `multiprocessing` does. Python's own shutdown still runs."""
    if egl := sys.modules.get("OpenGL.EGL"):
        atexit.unregister(egl.eglTerminate)
    libc = CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc["_exit"], None)  # Handlers run last in, first out, and receive the exit status.
