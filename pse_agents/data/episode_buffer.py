"""An agent's best recent episodes, which replace demonstrations when there is no expert."""

import math
from dataclasses import dataclass, field

import numpy as np

from pse_agents.data.trajectories import Episode, list_arrays

MAX_EPISODES = 64
MAX_BYTES = 256 * 2**20
MAX_EPISODE_STEPS = 1000
"""Only this many of an episode's last steps are recorded."""
MAX_RETENTION_COUNT = 100
"""A stored episode that has outranked this many newer ones is replaced by the next one."""


@dataclass(eq=False)
class StoredEpisode:
    """An entry of an `EpisodeBuffer`.

    Attributes:
        episode: A demonstration whose `task` is a string or None.
        rank: Its return, and minus its number of action changes, which are noise in the metric if they earn nothing.
        retention_count: The number of newer episodes that it has outranked.
        is_success: Whether the environment reported success, which makes it good behavior whatever its return.
    """

    episode: Episode
    rank: tuple[float, int]
    retention_count: int = 0
    is_success: bool = False


@dataclass
class EpisodeBuffer:
    """Keeps the best episode of each task. Once it is full, an episode of a new task, or of none, competes with all.

    Episodes that tie at the lowest return so far are not good behavior, unless the environment reported success.

    Attributes:
        entries: From the oldest to the newest.
        lowest_return: The lowest return of all episodes given to `add_episode`.
        highest_return: The highest one.
    """

    entries: list[StoredEpisode] = field(default_factory=list)
    lowest_return: float = math.inf
    highest_return: float = -math.inf

    def get_good_entries(self) -> list[StoredEpisode]:
        """Return the entries to train on. Until two returns have differed, these are only the reported successes."""
        return [entry for entry in self.entries if entry.is_success or self.highest_return > self.lowest_return]

    def add_episode(self, episode: Episode, episode_return: float, is_success: bool | None = None) -> bool:
        """Store `episode` if there is room, or if it ranks at least as high as its eviction candidate.

        Args:
            episode: A demonstration whose `task` is a string or None.
            episode_return: The sum of its rewards.
            is_success: The outcome that the environment reported, if any. A failure is never stored.

        Returns:
            True if `episode` was stored.
        """
        ties_at_lowest = episode_return == self.lowest_return
        self.lowest_return = min(self.lowest_return, episode_return)
        self.highest_return = max(self.highest_return, episode_return)
        if ties_at_lowest:
            self.entries = [entry for entry in self.entries if entry.is_success or entry.rank[0] != episode_return]
        is_good = not ties_at_lowest if is_success is None else is_success
        if not is_good:
            return False

        actions = episode["actions"].reshape(len(episode["actions"]), -1)
        rank = (episode_return, -int(np.any(actions[1:] != actions[:-1], axis=1).sum()))
        if candidates := self._list_eviction_candidates(episode):
            expired = [entry for entry in candidates if entry.retention_count >= MAX_RETENTION_COUNT]
            worst = min(expired or candidates, key=lambda entry: entry.rank)
            for entry in candidates:
                if entry.rank > rank:
                    entry.retention_count += 1
            if not expired and worst.rank > rank:
                return False
            self.entries.remove(worst)
        while self.entries and self._would_overflow(episode):
            del self.entries[0]
        self.entries.append(StoredEpisode(episode, rank, is_success=bool(is_success)))
        return True

    def _list_eviction_candidates(self, episode: Episode) -> list[StoredEpisode]:
        task = episode["task"]
        if task is not None and (same_task := [entry for entry in self.entries if entry.episode["task"] == task]):
            return same_task
        return list(self.entries) if self._would_overflow(episode) else []

    def _would_overflow(self, new_episode: Episode) -> bool:
        if len(self.entries) >= MAX_EPISODES:
            return True
        episodes = [*(entry.episode for entry in self.entries), new_episode]
        return sum(array.nbytes for episode in episodes for array in list_arrays(episode["observations"])) > MAX_BYTES
