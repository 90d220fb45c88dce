"""Checks for the dependencies of the `dmc` extra."""

from importlib.util import find_spec

from gymnasium.error import DependencyNotInstalled

INSTALL_COMMAND = 'pip install ".[dmc]" && pip install --no-deps dm_control'
REQUIRED_MODULES = ("av", "cachetools", "cv2", "dm_control", "mujoco", "pooch", "skimage")


def require_extra() -> None:
    """Check that the `dmc` extra and dm_control are installed, without importing them.

    Raises:
        DependencyNotInstalled: If a module is missing. The message has the installation command.
    """
    if missing := [name for name in REQUIRED_MODULES if not find_spec(name)]:
        raise DependencyNotInstalled(
            f"Distracting DM Control needs {', '.join(missing)}. In a clone of pse, run {INSTALL_COMMAND}"
        )
