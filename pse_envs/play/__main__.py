"""The command line of the play window."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import gymnasium as gym
import tyro

from pse_envs import JUMPING_IDS
from pse_envs.play import play
from pse_envs.validation import parse_choice


@dataclass(frozen=True)
class Options:
    """Play the jumping task. The window lists the keys."""

    id: tyro.conf.Positional[str] = JUMPING_IDS[0]
    """PSE/Jumping-{Wide,Narrow,Random}-v0 or PSE/ColoredJumping-{Wide,Narrow,Random}-v0."""
    split: str = "train"
    """The tasks to iterate over: train, validation, test or all."""
    task: Annotated[tuple[str, ...], tyro.conf.arg(metavar="POSITION HEIGHT [COLOR]")] = ()
    """The task to start with, such as '30 10' or '30 10 green'."""
    real_time: bool = False
    """Run by the clock instead of one step per key."""
    speed: float = 8
    """Steps a second, from 1 to 60, in real time and while the expert plays."""
    expert: bool = False
    """Start by watching the expert."""
    split_seed: int = 0
    """Selects the training tasks of the random grid."""
    left_action: bool = False
    """Allow moving left."""
    finish_jump: bool = False
    """Run a complete jump in one step."""
    two_obstacles: bool = False
    """Put obstacles at 20 and 55."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return its exit status."""
    options = tyro.cli(Options, prog="python -m pse_envs.play", args=argv, config=(tyro.conf.FlagCreatePairsOff,))
    name = options.id.strip().removeprefix("pse_envs:")
    tokens = re.findall(r"[^\s,()'\"]+", " ".join(options.task))
    try:
        with gym.make(
            parse_choice(JUMPING_IDS, name if "/" in name else f"PSE/{name}", "environment"),
            render_mode="rgb_array",
            split=options.split,
            split_seed=options.split_seed,
            left_action=options.left_action,
            finish_jump=options.finish_jump,
            two_obstacles=options.two_obstacles,
        ) as env:
            task = tuple(int(token) if token.isdecimal() else token for token in tokens) or None
            play(env, task=task, speed=options.speed, real_time=options.real_time, watch=options.expert)
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
