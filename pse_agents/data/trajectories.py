"""A set of trajectories as one table of states, with sampling and the PSM between any of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pse_agents.data.minari_episodes import MinariEpisode, convert_minari_episode

NEGLIGIBLE_DISCOUNT = 1e-9
ROWS_PER_BLOCK = 64

Episode = Mapping[str, Any]
Demonstrations = Iterable[Episode | MinariEpisode]
Pairs = Sequence[tuple[Episode, Episode]]
Indices = NDArray[np.intp]


def map_observations(function: Callable[..., Any], *observations: Any) -> Any:
    """Apply `function` to `observations`, or to the values of each key if they are dictionaries."""
    if isinstance(observations[0], Mapping):
        return {key: function(*(mapping[key] for mapping in observations)) for key in observations[0]}
    return function(*observations)


def list_arrays(observations: Any) -> list[Any]:
    """Return the values of `observations` if it is a dictionary, or else `[observations]`."""
    return list(observations.values()) if isinstance(observations, Mapping) else [observations]


def index_arrays(observations: Any) -> dict[str | None, Any]:
    """Return a shallow copy of `observations` if it is a dictionary, or else `{None: observations}`."""
    return dict(observations) if isinstance(observations, Mapping) else {None: observations}


def parse_pairs(pairs: Pairs) -> list[tuple[Episode, Episode]]:
    """Return `pairs` with each episode as `parse_episodes` returns it.

    Raises:
        ValueError: Unless `pairs` is a non-empty list of pairs of valid episodes.
    """
    if isinstance(pairs, str) or not isinstance(pairs, Sequence) or not pairs:
        raise ValueError("pairs must be a list with at least one pair of episodes")
    parsed_pairs = []
    for index, pair in enumerate(pairs):
        if not isinstance(pair, Sequence) or len(pair) != 2:
            raise ValueError(f"pair {index} must be two episodes")
        first, second = parse_episodes(pair, f"pair {index}: episode")
        parsed_pairs.append((first, second))
    return parsed_pairs


def parse_episodes(
    demonstrations: Demonstrations, name: str = "demonstration", keep_final_observation: bool = False
) -> list[Episode]:
    """Validate episodes, and return them as mappings with one observation and one action for each step.

    Args:
        demonstrations: Mappings or Minari episodes. One that has `terminations` can be in Minari's layout, with one
            more observation than actions.
        name: What precedes the index of an episode in an error message.
        keep_final_observation: Whether an episode in Minari's layout keeps its last observation.

    Returns:
        The episodes, which share their arrays with `demonstrations`.

    Raises:
        ValueError: If there is no episode, or an episode is empty, lacks a key or has arrays of different lengths.
    """
    is_collection = isinstance(demonstrations, Iterable) and not isinstance(demonstrations, Mapping | str)
    episodes = list(map(convert_minari_episode, demonstrations)) if is_collection else []
    if not episodes:
        raise ValueError("demonstrations must be a list or a Minari dataset with at least one episode")
    for index, episode in enumerate(episodes):
        _check_episode(episode, f"{name} {index}")
        if has_final_observation(episode) and not keep_final_observation:
            observations = map_observations(lambda array: array[:-1], episode["observations"])
            episodes[index] = {**episode, "observations": observations}
    return episodes


def has_final_observation(episode: Episode) -> bool:
    """Return whether `episode` is in Minari's layout: it has `terminations`, and one more observation than actions."""
    lengths = set(map(len, list_arrays(episode["observations"])))
    return "terminations" in episode and lengths == {len(episode["actions"]) + 1}


def _check_episode(episode: Any, name: str) -> None:
    if not isinstance(episode, Mapping) or not episode.keys() >= {"observations", "actions"}:
        raise ValueError(f"{name} must be a mapping with 'observations' and 'actions', or a Minari episode")
    step_count = len(episode["actions"])
    for key in ("observations", "rewards", "terminations", "truncations"):
        expected_length = step_count + 1 if key == "observations" and has_final_observation(episode) else step_count
        for array in list_arrays(episode[key]) if key in episode else []:
            if len(array) != expected_length or not step_count:
                raise ValueError(
                    f"{name} has {len(array)} {key} and {step_count} actions: it needs one of each for every step. "
                    "With 'terminations', as in Minari, it can also have a final observation"
                )


class Trajectories:
    """The states of `demonstrations`, indexed in order.

    Args:
        demonstrations: Mappings with `observations` and `actions` of equal length, or Minari episodes.
        gamma: The discount of the PSM.

    Attributes:
        observations: One row for each state.
        actions: One row for each state.
        states: For each trajectory, the indices of its states.
        elapsed: For each state, the number of states before it in its trajectory.
        remaining: For each state, the number of states after it in its trajectory.

    Raises:
        ValueError: If `demonstrations` is malformed, or `gamma` is outside [0, 1].
    """

    def __init__(self, demonstrations: Demonstrations, gamma: float = 0.99) -> None:
        episodes = parse_episodes(demonstrations)
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1, not {gamma!r}")
        self.gamma = gamma
        self.observations = map_observations(
            lambda *arrays: np.concatenate(arrays), *(episode["observations"] for episode in episodes)
        )
        self.actions = np.concatenate([episode["actions"] for episode in episodes])
        lengths = [len(episode["actions"]) for episode in episodes]
        self._all_states = np.arange(len(self.actions))
        self.states = np.split(self._all_states, np.cumsum(lengths)[:-1])
        self.elapsed = np.concatenate([np.arange(length) for length in lengths])
        self.remaining = np.repeat(lengths, lengths) - 1 - self.elapsed
        discounts = gamma ** np.arange(max(lengths), dtype=np.float64)
        self._discounts = discounts[discounts > NEGLIGIBLE_DISCOUNT]

    def sample(
        self, size: int, rng: np.random.Generator, rare_share: float | None = None, approach_weight: float = 1
    ) -> Indices:
        """Sample states with replacement.

        Args:
            size: The number of states.
            rng: The random number generator.
            rare_share: The probability that a sampled state has the rarest action. With None, sampling is uniform.
            approach_weight: With `rare_share`, the relative weight of the other states that precede the first rarest
                action of their trajectory.

        Returns:
            The indices of the states.

        Raises:
            ValueError: If `rare_share` is given and the actions are continuous.
        """
        strata, shares = zip(*self._list_strata(rare_share, approach_weight), strict=True)
        counts = rng.multinomial(size, shares)
        samples = [states[rng.integers(len(states), size=count)] for states, count in zip(strata, counts, strict=True)]
        return np.concatenate(samples)

    def compute_probabilities(self, rare_share: float | None = None, approach_weight: float = 1) -> NDArray[np.float64]:
        """Return the probability with which `sample` selects each state.

        Args:
            rare_share: As in `sample`.
            approach_weight: As in `sample`.
        """
        probabilities = np.zeros(len(self.actions))
        for states, share in self._list_strata(rare_share, approach_weight):
            probabilities[states] = share / max(1, len(states))
        return probabilities

    def distances(self, rows: Indices, columns: Indices) -> NDArray[np.float32]:
        """Compute the PSM between two sets of states.

        The recursion of `policy_similarity_metric` is unrolled into a discounted sum over future steps, so the cost
        depends on the number of states given and not on the number stored.

        Args:
            rows: The indices of the first set.
            columns: The indices of the second set.

        Returns:
            A matrix of shape (len(rows), len(columns)).
        """
        row_actions = self._gather_future_actions(rows)
        column_actions = self._gather_future_actions(columns)
        total = self._sum_action_distances(row_actions, column_actions, self._discounts)
        # Subtract the terms after the end of both trajectories, where the recursion stops.
        tail_weights = np.append(np.cumsum(self._discounts[:0:-1])[::-1], 0)
        last_steps = np.maximum(self.remaining[rows, None], self.remaining[columns]).clip(max=len(self._discounts) - 1)
        last_distances = self._sum_action_distances(row_actions[:, -1:], column_actions[:, -1:], np.ones(1))
        total -= tail_weights[last_steps] * last_distances
        return total.astype(np.float32)

    @property
    def discrete(self) -> bool:
        """Whether the actions are integers or booleans."""
        return self.actions.dtype.kind != "f"

    @property
    def rarest_fraction(self) -> float:
        """The fraction of states that have the rarest discrete action."""
        return len(self._rare_and_common_states[0]) / len(self.actions)

    def _list_strata(self, rare_share: float | None, approach_weight: float) -> list[tuple[Indices, float]]:
        """Return sets of equally likely states, each with its total probability."""
        if rare_share is None or not all(map(len, self._rare_and_common_states)):
            return [(self._all_states, 1)]
        rare_states, common_states = self._rare_and_common_states
        if approach_weight == 1:
            return [(rare_states, rare_share), (common_states, 1 - rare_share)]
        early_states, late_states = self._early_and_late_states
        late_share = (1 - rare_share) * (len(late_states) / (approach_weight * len(early_states) + len(late_states)))
        return [(rare_states, rare_share), (early_states, 1 - rare_share - late_share), (late_states, late_share)]

    def _gather_future_actions(self, states: Indices) -> NDArray[Any]:
        """Return the encoded actions from each state onward. The last action of a trajectory repeats."""
        offsets = np.minimum(np.arange(len(self._discounts)), self.remaining[states, None])
        return self._encoded_actions[states[:, None] + offsets]

    def _sum_action_distances(
        self, row_actions: NDArray[Any], column_actions: NDArray[Any], weights: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the weighted sum of DIST over the steps of two (states, steps, ...) arrays, for all state pairs."""
        if self.discrete:
            blocks = np.split(row_actions, range(ROWS_PER_BLOCK, len(row_actions), ROWS_PER_BLOCK))
            return np.concatenate([np.einsum("ijt,t", block[:, None] != column_actions, weights) for block in blocks])
        weighted_rows = torch.from_numpy(row_actions * weights[:, None]).flatten(1)
        weighted_columns = torch.from_numpy(column_actions * weights[:, None]).flatten(1)
        return torch.cdist(weighted_rows, weighted_columns, p=1).numpy() / row_actions.shape[-1]

    @cached_property
    def _encoded_actions(self) -> NDArray[Any]:
        """Each state's action as a flat vector or, if discrete, as its index among the distinct actions."""
        flat_actions = self.actions.reshape(len(self.actions), -1)
        if not self.discrete:
            return flat_actions.astype(np.float64)
        distinct_actions, indices = np.unique(flat_actions, axis=0, return_inverse=True)
        return indices.ravel().astype(np.min_scalar_type(len(distinct_actions)))

    @cached_property
    def _rare_and_common_states(self) -> tuple[Indices, Indices]:
        if not self.discrete:
            raise ValueError("rare_share needs discrete (integer) actions")
        is_rare = self._encoded_actions == np.bincount(self._encoded_actions).argmin()
        return np.flatnonzero(is_rare), np.flatnonzero(~is_rare)

    @cached_property
    def _early_and_late_states(self) -> tuple[Indices, Indices]:
        """The states with a common action, before and after the first rarest action of their trajectory."""
        rare_states, common_states = self._rare_and_common_states
        first_states = common_states - self.elapsed[common_states]
        is_late = np.searchsorted(rare_states, common_states) > np.searchsorted(rare_states, first_states)
        return common_states[~is_late], common_states[is_late]
