"""Gymnasium's render modes, for any environment that can render a frame."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from pse_envs.validation import parse_choice

if TYPE_CHECKING:
    from pse_envs.window import Window

RENDER_FPS = 30


class RenderableEnv(gym.Env[Any, Any], ABC):
    """An environment whose render modes all derive from `_render_frame`.

    Args:
        render_mode: None, "rgb_array" or "human".

    Raises:
        ValueError: If `render_mode` is unknown.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, render_mode: str | None) -> None:
        self.render_mode = render_mode and parse_choice(self.metadata["render_modes"], render_mode, "render_mode")
        self._window: Window | None = None

    @abstractmethod
    def _render_frame(self) -> NDArray[np.uint8]:
        """Return the current state as an RGB image."""

    def render(self) -> Any:
        """Return the current frame in "rgb_array" mode, or show it in a window in "human" mode."""
        if self.render_mode is None:
            gym.logger.warn("render() does nothing unless gym.make is given render_mode='rgb_array' or 'human'")
            return None
        if self.render_mode == "rgb_array":
            return self._render_frame()
        if self._window is None:
            from pse_envs.window import Window

            self._window = Window(self.spec.id if self.spec else "pse")
        self._window.show_frame(self._render_frame(), self.metadata["render_fps"])
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_window": None}
