"""The files from which an RL run resumes. They hold only tensors and plain data."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch

from benchmarks.harness.errors import CorruptFileError
from benchmarks.harness.records import verify_archive
from pse_agents.atomic_files import open_atomically
from pse_agents.drq import DrQ
from pse_agents.drq.replay import FrameReplay

FORMAT = 2
COUNTERS = ("num_timesteps", "_n_updates", "trained_with_pairs")


@dataclass
class TrainingHistory:
    """The part of a checkpoint that is not in the agent.

    Attributes:
        curve: The learning curve so far.
        episode_returns: The returns of the episodes since the last point of the curve.
        rng_states: The states of the random number generators. Format 1 has none, and reseeds on resuming.
    """

    curve: dict[str, list[float]] = field(default_factory=lambda: {"step": [], "train_return": []})
    episode_returns: list[float] = field(default_factory=list)
    rng_states: dict[str, Any] | None = None


def save_tensors(path: Path, content: Any) -> None:
    """Save `content` to `path` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomically(path) as file:
        torch.save(content, file)


def load_tensors(path: Path) -> Any:
    """Return the memory-mapped content of `path`, or None if it is missing. A corrupt file is named, and is None."""
    try:
        verify_archive(path)
    except FileNotFoundError:
        return None
    except CorruptFileError as error:
        print(f"{error}: its work is done again", file=sys.stderr)
        return None
    return torch.load(path, map_location="cpu", mmap=True, weights_only=True)


def save_checkpoint(path: Path, agent: DrQ, history: TrainingHistory) -> None:
    """Save the weights, the optimizers, the replay buffer, the random number generators and `history`."""
    rng_states = {"torch": torch.get_rng_state(), "actions": agent.action_space.np_random.bit_generator.state}
    if agent.device.type == "cuda":
        rng_states["cuda"] = torch.cuda.get_rng_state(agent.device)
    state = {
        "format": FORMAT,
        "parameters": agent.get_parameters(),
        "counters": {name: getattr(agent, name) for name in COUNTERS},
        "replay": cast(FrameReplay, agent.replay_buffer).get_contents(),
        "curve": history.curve,
        "episode_returns": history.episode_returns,
        "rng_states": rng_states,
    }
    save_tensors(path, state)


def load_checkpoint(path: Path, agent: DrQ) -> TrainingHistory:
    """Restore `agent` from `path` and return its history, which is empty if there is no intact checkpoint.

    Raises:
        ValueError: If the checkpoint has a newer format.
    """
    state = load_tensors(path)
    if state is None:
        return TrainingHistory()
    if state["format"] > FORMAT:
        raise ValueError(f"{path} has format {state['format']}, from a newer pse: upgrade to resume from it")
    agent.set_parameters(state["parameters"])
    for name, value in state["counters"].items():
        setattr(agent, name, value)
    cast(FrameReplay, agent.replay_buffer).set_contents(state["replay"])
    return TrainingHistory(state["curve"], state.get("episode_returns", []), state.get("rng_states"))


def restore_rng_states(agent: DrQ, rng_states: dict[str, Any]) -> None:
    """Set the random number generators that `agent` uses to the states from a checkpoint."""
    torch.set_rng_state(rng_states["torch"].clone())
    agent.action_space.np_random.bit_generator.state = rng_states["actions"]
    if "cuda" in rng_states:
        torch.cuda.set_rng_state(rng_states["cuda"].clone(), agent.device)
