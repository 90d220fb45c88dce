"""A replay buffer for frame stacks that stores each frame once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.buffers import BaseBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor

from pse_agents.drq.memory import fits_on_device
from pse_agents.drq.preprocessing import FramePreprocessor

STORAGE_NAMES = ("frames", "actions", "rewards", "dones", "usable")
"""The tensors that hold the transitions. Checkpoints and pickles store them by these names."""


class FrameReplay(ReplayBuffer):
    """A ring buffer of frames for each environment. A transition is stored in the slot of the frame that it leads to.

    The storage starts on the host, and `move_storage` puts it on `device`. Sampling there needs no synchronization.

    Args:
        buffer_size: The capacity in frames: one for each transition, and `frame_stack` more for each episode.
        observation_space: The space of channel-first frame stacks.
        action_space: The space of continuous actions.
        device: The device of sampled batches.
        n_envs: The number of environments.
        optimize_memory_usage: SB3's request to store each observation once, which this buffer always satisfies.
        frame_stack: The number of frames in an observation.
        handle_timeout_termination: Bootstrap from the last state of a truncated episode. If False, it is terminal.

    Attributes:
        n_steps: The number of rewards in a sampled return. `DrQ.learn` sets it to the model's.
        gamma: The discount of those rewards, which is set likewise.
        usable: Whether each slot holds a transition with all its frames.
        written: The number of frames that each environment has written.
    """

    n_steps = 1
    gamma = 0.99
    handle_timeout_termination = True
    frames: Tensor
    actions: Any
    rewards: Any
    dones: Any
    usable: Tensor
    _preprocessor: FramePreprocessor | None = None
    _preprocessor_digest: str | None = ""

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        frame_stack: int = 3,
        handle_timeout_termination: bool = True,
    ) -> None:
        slot_count = max(buffer_size // n_envs, frame_stack + 2)
        BaseBuffer.__init__(self, slot_count, observation_space, action_space, device, n_envs)
        channels, height, width = observation_space.shape
        self.frame_stack = frame_stack
        self.handle_timeout_termination = handle_timeout_termination
        # Unlike PyTorch's zeros, NumPy's take no memory until they are written.
        self.frames = torch.from_numpy(np.zeros((n_envs, slot_count, channels // frame_stack, height, width), np.uint8))
        self.actions = torch.zeros(n_envs, slot_count, self.action_dim)
        self.rewards = torch.zeros(n_envs, slot_count, 1)
        self.dones = torch.zeros(n_envs, slot_count, 1)
        self.usable = torch.zeros(n_envs, slot_count, dtype=torch.bool)
        self._preprocessor_digest = None
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes with NumPy arrays as the storage, so that the pickle opens on any machine."""
        arrays = {name: tensor.numpy() for name, tensor in self.get_contents().items()}
        return vars(self) | arrays | {"_preprocessor": None, "_cumulative_counts": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tensors = {name: torch.from_numpy(state[name]) for name in STORAGE_NAMES}
        vars(self).update({"_newest_stacks": [None] * state["n_envs"]} | state | tensors)
        self._count_transitions()

    def get_contents(self) -> dict[str, Tensor]:
        """Return the stored transitions as tensors on the host, by name."""
        return {name: getattr(self, name).cpu() for name in STORAGE_NAMES} | {"written": torch.from_numpy(self.written)}

    def set_contents(self, contents: Mapping[str, Tensor]) -> None:
        """Replace the stored transitions by `contents`, from `get_contents` of a buffer of the same size."""
        self.reset()
        for name in STORAGE_NAMES:
            getattr(self, name).copy_(contents[name])
        self.written[:] = contents["written"].numpy()
        self._count_transitions()

    def move_storage(self) -> None:
        """Put the storage on `device` if it fits there. Otherwise it stays on the host, and batches are copied."""
        if self.frames.device.type != self.device.type and fits_on_device(self.frames.nbytes, self.device):
            for name in STORAGE_NAMES:
                setattr(self, name, getattr(self, name).to(self.device))
            self._count_transitions()

    def set_preprocessor(self, preprocessor: FramePreprocessor) -> None:
        """Apply `preprocessor`, which is on `device`, to each frame that is added from now on.

        Raises:
            ValueError: If the stored frames were preprocessed differently.
        """
        digest = preprocessor.compute_digest()
        if self.size() and self._preprocessor_digest not in (None, digest):
            raise ValueError(
                "the replay buffer holds frames of another image_filter or repeat_first_frame than the model's: "
                "load the buffer that was saved with this model, or call replay_buffer.reset()"
            )
        self._preprocessor = preprocessor if digest else None
        self._preprocessor_digest = digest

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        """Store one transition of each environment. The parameters are those of SB3's `ReplayBuffer.add`.

        Raises:
            ValueError: If the observations are not channel-first stacks of `frame_stack` consecutive frames.
        """
        if obs.shape[1:] != self.obs_shape:
            raise ValueError("VecNormalize must come after the images are transposed: wrap VecTransposeImage in it")
        stack_shape = (self.frame_stack, *self.frames.shape[2:])
        for env_index, info in enumerate(infos):
            frames = obs[env_index].reshape(stack_shape)
            next_frames = next_obs[env_index].reshape(stack_shape)
            if not np.array_equal(frames[1:], next_frames[:-1]):
                raise ValueError(
                    f"observations are not stacks of {self.frame_stack} frames, oldest first: set frame_stack"
                )
            newest_stack = self._newest_stacks[env_index]
            if newest_stack is None or not np.array_equal(frames, newest_stack):
                self._write_frames(env_index, frames)
            slot = self._write_frames(env_index, next_frames[-1:])
            # The first stack of an episode is always written, so its unusable slots end an n-step return.
            self._newest_stacks[env_index] = None if done[env_index] else next_frames.copy()
            is_timeout = self.handle_timeout_termination and info.get("TimeLimit.truncated", False)
            self.actions[env_index, slot] = torch.tensor(np.ravel(action[env_index]))
            self.rewards[env_index, slot] = float(reward[env_index])
            self.dones[env_index, slot] = float(done[env_index] and not is_timeout)
            self.usable[env_index, slot] = True
        self._count_transitions()

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """Sample transitions uniformly, with replacement.

        Each one extends over `n_steps` steps, or to the last stored step of its episode.

        Args:
            batch_size: The number of transitions.
            env: Normalizes the rewards, if given. It does so on the host.

        Returns:
            The batch. If `n_steps` is above 1, it has the discounted returns and the `discounts` of the next states.
        """
        device = self.frames.device
        ranks = torch.randint(self._size, (batch_size,), device=device)
        indices = torch.searchsorted(self._cumulative_counts, ranks, right=True)
        env_indices = indices // self.buffer_size
        slots = indices % self.buffer_size

        steps = torch.arange(self.n_steps, device=device)
        step_slots = (slots[:, None] + steps) % self.buffer_size
        is_included = self.usable[env_indices[:, None], step_slots].cumprod(1)
        step_counts = is_included.sum(1)
        last_slots = (slots + step_counts - 1) % self.buffer_size
        rewards = self.rewards[env_indices[:, None], step_slots, 0]
        if env is not None:
            rewards = torch.as_tensor(self._normalize_reward(rewards.cpu().numpy(), env), device=device)
        return ReplayBufferSamples(
            observations=self._gather_stacks(env_indices, slots - 1).to(self.device),
            actions=self.actions[env_indices, slots].to(self.device),
            next_observations=self._gather_stacks(env_indices, last_slots).to(self.device),
            dones=self.dones[env_indices, last_slots].to(self.device),
            rewards=(is_included * self.gamma**steps * rewards).sum(1, keepdim=True).float().to(self.device),
            discounts=(self.gamma ** step_counts[:, None]).float().to(self.device) if self.n_steps > 1 else None,
        )

    def size(self) -> int:
        """Return the number of stored transitions of all environments."""
        return self._size

    def reset(self) -> None:
        """Remove all transitions."""
        self.usable[:] = False
        self.written = np.zeros(self.n_envs, np.int64)
        self._newest_stacks: list[NDArray[np.uint8] | None] = [None] * self.n_envs
        self._count_transitions()

    def _count_transitions(self) -> None:
        self._cumulative_counts = self.usable.flatten().cumsum(0)
        self._size = int(self._cumulative_counts[-1])

    def _write_frames(self, env_index: int, frames: NDArray[np.uint8]) -> int:
        """Append the consecutive `frames`, and return the slot of the last."""
        tensor = torch.from_numpy(frames.copy())
        if self._preprocessor is not None:
            tensor = self._preprocessor(tensor.flatten(0, 1)[None].to(self.device)).view(frames.shape)
        first_index = int(self.written[env_index])
        self.written[env_index] += len(frames)
        # The oldest transitions, in the next `frame_stack` slots, used a frame that is overwritten.
        slots = torch.arange(first_index, first_index + len(frames) + self.frame_stack, device=self.frames.device)
        slots %= self.buffer_size
        self.frames[env_index, slots[: len(frames)]] = tensor.to(self.frames.device)
        self.usable[env_index, slots] = False
        return (first_index + len(frames) - 1) % self.buffer_size

    def _gather_stacks(self, env_indices: Tensor, newest_slots: Tensor) -> Tensor:
        offsets = torch.arange(1 - self.frame_stack, 1, device=newest_slots.device)
        indices = env_indices[:, None] * self.buffer_size + (newest_slots[:, None] + offsets) % self.buffer_size
        return self.frames.flatten(0, 1).index_select(0, indices.flatten()).view(-1, *self.obs_shape)
