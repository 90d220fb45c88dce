"""DrQ's auxiliary loss, on pairs of episodes that show the same behavior under different distractions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pse_agents.auxiliary import AuxiliaryLoss, EmbeddingLoss
from pse_agents.data.trajectories import Episode, Indices, Pairs, parse_pairs
from pse_agents.drq.memory import fits_on_device
from pse_agents.drq.preprocessing import FramePreprocessor
from pse_agents.metrics import policy_similarity_metric

METRICS = ("psm", "time")

type OrderedPair = tuple[Episode, Episode]


class PairBatch(NamedTuple):
    """All steps of an episode x, and some steps of its partner y, which are the anchors.

    Attributes:
        observations: The preprocessed frame stacks of x, followed by those of the anchors.
        distances: The distances from the steps of x to the anchors.
    """

    observations: Tensor
    distances: Tensor


class PairTable(NamedTuple):
    """Ordered pairs whose episodes have the same two lengths, on one device. All its batches have the same shapes.

    Attributes:
        frames: The frame that pads a stack, followed by the frames of every episode.
        first_indices: For each pair, the indices in `frames` at which x and y start. If the two lengths are equal, the
            two orders of a pair are adjacent rows.
        distances: For each pair, the distances from the steps of x to those of y.
    """

    frames: Tensor
    first_indices: Tensor
    distances: Tensor

    def sample_batch(self, anchor_count: int, frame_stack: int, repeat_first_frame: bool) -> PairBatch:
        """Sample a pair and at most `anchor_count` anchors, and gather their stacks of `frame_stack` frames."""
        device = self.frames.device
        row_count, length_x, length_y = self.distances.shape
        order_count = 2 if length_x == length_y else 1
        pair_index = torch.randint(row_count // order_count, (1,), device=device)
        row = pair_index * order_count + torch.randperm(order_count, device=device)[:1]
        anchor_steps = torch.randperm(length_y, device=device)[:anchor_count]

        first_x, first_y = self.first_indices[row].T
        first_indices = torch.cat([first_x.expand(length_x), first_y.expand_as(anchor_steps)])
        newest_steps = torch.cat([torch.arange(length_x, device=device), anchor_steps])
        steps = newest_steps[:, None] + torch.arange(1 - frame_stack, 1, device=device)
        indices = first_indices[:, None] + steps.clamp(min=0)
        if not repeat_first_frame:
            indices = indices.masked_fill(steps < 0, 0)
        observations = self.frames.index_select(0, indices.flatten()).view(len(indices), -1, *self.frames.shape[2:])
        return PairBatch(observations, self.distances[row][0, :, anchor_steps])


class PairLoss(AuxiliaryLoss[PairBatch]):
    """The CME loss from some states of one episode to all states of its partner.

    The frames and the distances are put on `device` once, if they fit there. Otherwise each batch reads one pair.

    Args:
        pairs: The pairs of episodes, as `check_pairs` accepts them.
        anchor_count: The largest number of anchors in a batch.
        metric: "psm", or "time" for a control in which only equal time steps are similar.
        gamma: The discount of the PSM.
        temperature: The softmax temperature.
        beta: The scale of the similarity exp(-PSM / beta).
        observation_shape: The (channels, height, width) of a stack of frames.
        frame_stack: The number of frames in it.
        preprocessor: The policy's preprocessor.
        device: The device of `preprocessor` and of the batches.
    """

    def __init__(
        self,
        pairs: Pairs,
        anchor_count: int,
        metric: str,
        gamma: float,
        temperature: float,
        beta: float,
        observation_shape: Sequence[int],
        frame_stack: int,
        preprocessor: FramePreprocessor,
        device: torch.device,
    ) -> None:
        super().__init__(make_alignment_loss(metric, temperature, beta))
        self.pairs = pairs
        self.anchor_count = anchor_count
        self.metric = metric
        self.gamma = gamma
        self.frame_shape = (observation_shape[0] // frame_stack, *observation_shape[1:])
        self.frame_stack = frame_stack
        self.preprocessor = preprocessor
        self.device = device
        self._given_episodes = [*chain.from_iterable(pairs)]  # These stay alive, so their ids stay unique.
        self._parsed_pairs = parse_pairs(pairs)
        self._groups = _group_by_lengths(self._parsed_pairs)
        self._tables = []
        if fits_on_device(sum(map(_count_table_bytes, self._groups)), device):
            self._tables = [self._make_table(group) for group in self._groups]

    def sample_batch(self) -> PairBatch:
        """Sample a pair, the order of its episodes and the anchors, from PyTorch's global generators."""
        tables = self._tables
        if not tables:
            pair = self._parsed_pairs[int(torch.randint(len(self._parsed_pairs), ()))]
            tables = [self._make_table(group) for group in _group_by_lengths([pair])]
        table = tables[0]
        if len(tables) > 1:  # The choice sets the shapes, so the host makes it.
            row_counts = torch.tensor([float(len(table.distances)) for table in tables])
            table = tables[int(row_counts.multinomial(1))]
        return table.sample_batch(self.anchor_count, self.frame_stack, self.preprocessor.repeat_first_frame)

    def compute_distances(self, batch: PairBatch) -> Tensor:
        """Return the distances from the steps of x to the anchors. An episode that has ended stays at its last step."""
        return batch.distances

    def _make_table(self, ordered_pairs: Sequence[OrderedPair]) -> PairTable:
        episodes = _index_episodes(ordered_pairs)
        *starts, frame_count = accumulate((len(episode["actions"]) for episode in episodes.values()), initial=1)
        first_indices = dict(zip(episodes, starts, strict=True))
        frames = torch.zeros(frame_count, *self.frame_shape, dtype=torch.uint8, device=self.device)
        frames[:1] = self.preprocessor(frames[:1])
        for start, episode in zip(starts, episodes.values(), strict=True):
            episode_frames = np.asarray(episode["observations"])
            if episode_frames.shape[1:] == (*self.frame_shape[1:], self.frame_shape[0]):
                episode_frames = episode_frames.transpose(0, 3, 1, 2)
            tensor = torch.as_tensor(episode_frames.copy(), device=self.device)
            frames[start : start + len(tensor)] = self.preprocessor(tensor)
        distances = np.stack([self._compute_pair_distances(x, y).astype(np.float32) for x, y in ordered_pairs])
        return PairTable(
            frames,
            torch.tensor([[first_indices[id(x)], first_indices[id(y)]] for x, y in ordered_pairs], device=self.device),
            torch.as_tensor(distances, device=self.device),
        )

    def _compute_pair_distances(self, x: Episode, y: Episode) -> NDArray[np.float64]:
        if self.metric == "time":
            steps = np.arange(len(x["actions"]))
            return compute_time_distances(steps, np.arange(len(y["actions"])).clip(max=steps[-1]))
        return policy_similarity_metric(np.asarray(x["actions"]), np.asarray(y["actions"]), self.gamma)


def make_alignment_loss(metric: str, temperature: float, beta: float) -> EmbeddingLoss:
    """Return the CME loss with anchors in y: weighted for the PSM, and unweighted for time alignment.

    Args:
        metric: One of `METRICS`.
        temperature: The softmax temperature.
        beta: The scale of the similarity exp(-PSM / beta).

    Raises:
        ValueError: If `metric` is unknown, or `temperature` or `beta` is not positive.
    """
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}: choose from {', '.join(METRICS)}")
    return EmbeddingLoss("cme-weighted" if metric == "psm" else "cme", temperature, beta, both_directions=False)


def compute_time_distances(steps_x: Indices, steps_y: Indices) -> NDArray[np.float64]:
    """Return the matrix with 0 where `steps_x` and `steps_y` are equal, and 1 elsewhere."""
    return (steps_x[:, None] != steps_y).astype(np.float64)


def check_pairs(pairs: Pairs, frame_shape: tuple[int, int, int], action_shape: tuple[int, ...]) -> None:
    """Validate `pairs` without reading their frames.

    Args:
        pairs: A non-empty list of pairs of episodes, each with uint8 `observations` and floating-point `actions`.
        frame_shape: The (channels, height, width) of one frame. Episodes can also have the channels last.
        action_shape: The shape of one action.

    Raises:
        ValueError: If `pairs` does not match.
    """
    channels_last_shape = (*frame_shape[1:], frame_shape[0])
    for index, pair in enumerate(parse_pairs(pairs)):
        for episode in pair:
            frames = np.asarray(episode["observations"])
            actions = np.asarray(episode["actions"])
            if frames.dtype != np.uint8 or frames.shape[1:] not in (channels_last_shape, frame_shape):
                raise ValueError(
                    f"pair {index} must hold single uint8 frames of shape {channels_last_shape} or {frame_shape}, "
                    f"not {frames.dtype} of shape {frames.shape[1:]}: check them and frame_stack"
                )
            if actions.shape[1:] != action_shape or actions.dtype.kind != "f" or not np.isfinite(actions).all():
                raise ValueError(f"pair {index} must hold finite floating-point actions of shape {action_shape}")


def _group_by_lengths(pairs: Pairs) -> list[list[OrderedPair]]:
    """Return both orders of each pair, in one group for each combination of lengths."""
    groups = defaultdict(list)
    for first, second in pairs:
        for x, y in ((first, second), (second, first)):
            groups[len(x["actions"]), len(y["actions"])].append((x, y))
    return list(groups.values())


def _index_episodes(ordered_pairs: Sequence[OrderedPair]) -> dict[int, Episode]:
    return {id(episode): episode for pair in ordered_pairs for episode in pair}


def _count_table_bytes(ordered_pairs: Sequence[OrderedPair]) -> int:
    frame_bytes = sum(np.size(episode["observations"]) for episode in _index_episodes(ordered_pairs).values())
    return frame_bytes + sum(torch.float32.itemsize * len(x["actions"]) * len(y["actions"]) for x, y in ordered_pairs)
