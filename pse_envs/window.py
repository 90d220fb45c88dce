"""A pygame window that shows scaled frames, with a text panel beside them."""

import logging
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

IMAGE_SIZE = 540
PANEL_WIDTH = 400
MARGIN = 20
LINE_HEIGHT = 25
LABEL_WIDTH = 130

BACKGROUND_COLOR = "#1c1f26"
TEXT_COLOR = "#f0f0f0"
DIM_COLOR = "#a4abb8"
SUCCESS_COLOR = "#56b4e9"
FAILURE_COLOR = "#f5a93c"

NO_DISPLAY_MESSAGE = (
    "no display was found, so no window can open. Use a desktop session or `ssh -X`, "
    "or get frames without a window from render_mode='rgb_array'"
)

Line = tuple[str, str, str]
"""A label, a text and the text's color."""


def has_display() -> bool:
    """Return False if SDL finds no screen and falls back to an offscreen driver that the user did not request."""
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in ("offscreen", "dummy") or bool(os.environ.get("SDL_VIDEODRIVER"))


def is_close_event(event: pygame.Event) -> bool:
    """Return whether `event` is the close button or the Escape key."""
    return event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE)


class Window:
    """A handle on pygame's window. There is one for each process, which all instances share.

    Args:
        title: The window's caption.
    """

    def __init__(self, title: str) -> None:
        if not has_display():
            logging.getLogger(__name__).warning(NO_DISPLAY_MESSAGE)
        elif pygame.display.get_driver() == "x11":
            # SDL would render through GLX, which terminates the process if MuJoCo's EGL context is current.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        pygame.font.init()
        self._title = title
        self._font = pygame.font.Font(None, 24)
        self._clock = pygame.time.Clock()
        self._is_closed = False

    def render_frame(self, frame: NDArray[np.uint8], lines: Sequence[Line] = ()) -> None:
        """Render the RGB `frame`, scaled by an integer factor, with `lines` beside it."""
        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        image = pygame.transform.scale_by(image, max(1, IMAGE_SIZE // max(frame.shape)))
        panel_left = image.width + 2 * MARGIN
        size = (panel_left + PANEL_WIDTH if lines else panel_left, image.height + 2 * MARGIN)
        screen = pygame.display.get_surface()
        if screen is None or screen.size != size:
            screen = pygame.display.set_mode(size)
            pygame.display.set_caption(self._title)
        screen.fill(BACKGROUND_COLOR)
        screen.blit(image, (MARGIN, MARGIN))
        for line_index, (label, text, color) in enumerate(lines):
            top = MARGIN + line_index * LINE_HEIGHT
            screen.blit(self._font.render(label, True, DIM_COLOR), (panel_left, top))
            screen.blit(self._font.render(text, True, color), (panel_left + LABEL_WIDTH, top))
        pygame.display.flip()

    def limit_frame_rate(self, fps: float) -> float:
        """Sleep as needed to stay at `fps` calls a second. Return the seconds since the previous call."""
        return self._clock.tick(fps) / 1000

    def show_frame(self, frame: NDArray[np.uint8], fps: float) -> None:
        """Render `frame` at the rate `fps`, and handle events. Do nothing once the user has closed the window."""
        if self._is_closed:
            return
        self.render_frame(frame)
        self.limit_frame_rate(fps)
        if any(map(is_close_event, pygame.event.get())):
            self.close()

    def close(self) -> None:
        """Close the window."""
        self._is_closed = True
        pygame.display.quit()
