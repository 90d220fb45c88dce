"""The tasks of the transfer benchmark, as data."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TransferTask:
    """An environment, and what differs between its training and held-out tasks.

    Attributes:
        env_id: The Gymnasium id.
        variation: Extra coordinates, a tint of the whole image or only of the floor, or the layout.
    """

    env_id: str
    variation: Literal["coordinates", "tint", "floor", "layout"]

    @property
    def needs_minigrid(self) -> bool:
        return self.env_id.startswith("MiniGrid")

    @property
    def has_pixels(self) -> bool:
        return self.variation in ("tint", "floor")

    @property
    def has_shared_dynamics(self) -> bool:
        return self.variation != "layout"


TASKS = {
    "cartpole": TransferTask("CartPole-v1", "coordinates"),
    "acrobot": TransferTask("Acrobot-v1", "coordinates"),
    "pendulum": TransferTask("Pendulum-v1", "coordinates"),
    "minigrid-tints": TransferTask("MiniGrid-Empty-Random-6x6-v0", "tint"),
    "minigrid-floors": TransferTask("MiniGrid-Empty-Random-6x6-v0", "floor"),
    "minigrid-layouts": TransferTask("MiniGrid-LavaGapS7-v0", "layout"),
}
DEFAULT_TASKS = tuple(name for name, task in TASKS.items() if not task.needs_minigrid)
