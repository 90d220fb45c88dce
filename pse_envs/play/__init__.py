"""Play the jumping task in a window, or watch a policy play it: `python -m pse_envs.play [ID]`."""

from pse_envs.play.loop import play

__all__ = ["play"]
