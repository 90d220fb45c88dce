"""Backend selection, import order and forking. Each case needs a new interpreter."""

import os
import shutil
import subprocess
import sys
from ctypes.util import find_library
from textwrap import dedent, indent

import gymnasium as gym
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

CARTPOLE_ID = "pse_envs:PSE/Distracting-CartpoleSwingup-v0"
NO_EGL_DEVICE = {"__EGL_VENDOR_LIBRARY_FILENAMES": "missing.json"}
NEEDS_OSMESA = pytest.mark.skipif(not find_library("OSMesa"), reason="needs libOSMesa")
PREAMBLE = f"""
import os, sys, warnings
import gymnasium as gym

warnings.simplefilter("ignore")
ENV_ID = "{CARTPOLE_ID}"

def print_frame_sum():
    print(gym.make(ENV_ID, size=16).reset(seed=0)[0].sum(), flush=True)

if __name__ == "__main__":
"""


@pytest.fixture(scope="module")
def frame_sum():
    with gym.make(CARTPOLE_ID, size=16) as env:
        return str(env.reset(seed=0)[0].sum())


@pytest.fixture
def run_script(tmp_path):
    def run(source, variables=None, launcher=()):
        path = tmp_path / "script.py"
        path.write_text(PREAMBLE + indent(dedent(source), "    "))
        removed_prefixes = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY", "SDL_", "LP_NUM_THREADS")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(removed_prefixes)}
        environment |= variables or {}
        command = [*launcher, sys.executable, path]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return run


def get_output_lines(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("first_line", "variables"),
    [
        pytest.param("", {}, id="default"),
        pytest.param("", {"MUJOCO_GL": "osmesa"}, id="osmesa", marks=NEEDS_OSMESA),
        pytest.param("", NO_EGL_DEVICE, id="no_egl_device", marks=NEEDS_OSMESA),
        pytest.param("from dm_control import suite", {}, id="dm_control_first"),
        pytest.param("from dm_control import suite", {"MUJOCO_GL": "egl"}, id="dm_control_first_with_egl"),
    ],
)
def test_headless_program_renders_and_creates_optimizer(run_script, frame_sum, first_line, variables):
    source = f"""
        {first_line}
        print_frame_sum()
        import torch
        torch.optim.Adam([torch.zeros(1)])
        print_frame_sum()
        print(os.environ.get("MUJOCO_GL"))
    """
    assert get_output_lines(run_script(source, variables)) == [frame_sum, frame_sum, str(variables.get("MUJOCO_GL"))]


def test_state_env_loads_no_opengl_and_later_renders_work(run_script, frame_sum):
    source = """
        gym.make(ENV_ID, obs_type="state").reset(seed=0)
        gym.make(ENV_ID, obs_type="state", domain_name="quadruped", task_name="escape").reset(seed=0)
        with open("/proc/self/maps") as file:
            print([line for line in file if any(name in line for name in ("libEGL", "libOpenGL", "libOSMesa"))])
        from dm_control import suite
        print(suite.load("cartpole", "swingup").physics.render(8, 8).any())
        print_frame_sum()
    """
    assert get_output_lines(run_script(source)) == ["[]", "True", frame_sum]


@pytest.mark.parametrize(
    ("first_line", "variables", "message"),
    [
        ("import ctypes.util; ctypes.util.find_library = lambda name: None", NO_EGL_DEVICE, "OSMesa is not installed"),
        ("", NO_EGL_DEVICE | {"MUJOCO_GL": "egl"}, "with MUJOCO_GL=egl"),
        ("", {"MUJOCO_GL": "vulkan"}, "must be one of"),
        ("", {"MUJOCO_GL": "off"}, "rendering is disabled"),
    ],
    ids=["no_backend", "broken_backend", "unknown_backend", "disabled"],
)
def test_without_opengl_state_works_and_pixels_raise(run_script, first_line, variables, message):
    source = f"""
        {first_line}
        print(gym.make(ENV_ID, obs_type="state").reset(seed=0)[0].shape)
        gym.make(ENV_ID)
    """
    result = run_script(source, variables)
    assert result.stdout == "(5,)\n"
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("gymnasium.error.DependencyNotInstalled")
    assert message in last_line
    assert "install libegl1" in last_line


def test_missing_extra_raises_error_with_install_command(run_script):
    last_line = run_script("sys.modules['dm_control'] = None; gym.make(ENV_ID)").stderr.splitlines()[-1]
    assert last_line.startswith("gymnasium.error.DependencyNotInstalled")
    assert 'pip install ".[dmc]"' in last_line


@pytest.mark.parametrize(
    ("start_method", "renders_first", "thread_count"),
    [("spawn", True, "2"), ("forkserver", True, "2"), ("fork", False, "2"), ("fork", True, "0")],
)
def test_async_vector_env_renders(run_script, frame_sum, start_method, renders_first, thread_count):
    source = f"""
        if {renders_first}:
            print_frame_sum()
        envs = gym.make_vec(ENV_ID, 2, "async", vector_kwargs={{"context": "{start_method}"}}, size=16)
        print(envs.reset(seed=0)[0][0].sum())
        envs.close()
    """
    assert get_output_lines(run_script(source, {"LP_NUM_THREADS": thread_count}))[-1] == frame_sum


@pytest.mark.parametrize("backend", ["egl", pytest.param("osmesa", marks=NEEDS_OSMESA)])
def test_child_forked_after_render_raises_and_exits_cleanly(run_script, frame_sum, backend):
    source = """
        env = gym.make(ENV_ID, size=16)
        env.reset(seed=0)
        if not os.fork():
            for render in (env.reset, print_frame_sum):
                try:
                    render()
                except RuntimeError as error:
                    print("'spawn'" in str(error))
            print(gym.make(ENV_ID, obs_type="state").reset()[0].shape)
            env.close()
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        print(env.reset(seed=0)[0].sum())
    """
    result = run_script(source, {"MUJOCO_GL": backend, "LP_NUM_THREADS": "2"})
    assert get_output_lines(result) == ["True", "True", "(5,)", "3", frame_sum]


@pytest.mark.parametrize("thread_count", ["0", "2"])
def test_child_forked_after_dm_control_render_does_not_hang(run_script, frame_sum, thread_count):
    source = """
        import pse_envs
        from dm_control import suite

        physics = suite.load("cartpole", "swingup").physics
        physics.render(8, 8)
        if not os.fork():
            try:
                print_frame_sum()
            except RuntimeError:
                print("RuntimeError")
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    result = run_script(source, {"MUJOCO_GL": "egl", "LP_NUM_THREADS": thread_count})
    assert get_output_lines(result) == [frame_sum if thread_count == "0" else "RuntimeError", "3"]


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_human_render_mode_shows_observation_on_x11(run_script):
    source = """
        import pygame

        env = gym.make(ENV_ID, render_mode="human")
        env.reset(seed=0)
        frame = env.step(env.action_space.sample())[0]
        window_pixels = pygame.surfarray.array3d(pygame.display.get_surface())[20:-20:6, 20:-20:6].swapaxes(0, 1)
        print(pygame.display.get_driver(), (window_pixels == frame).all())
    """
    result = run_script(source, launcher=("xvfb-run", "-a"))
    assert result.stdout.splitlines()[-1:] == ["x11 True"], result.stderr
