"""Reading Minari's episodes as mappings. This needs only their attributes, so it does not import Minari."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

STEP_KEYS = ("observations", "actions", "rewards", "terminations", "truncations")


@runtime_checkable
class MinariEpisode(Protocol):
    """The attributes of `minari.EpisodeData`. N steps have N + 1 `observations`, and N + 1 values in `infos`."""

    @property
    def observations(self) -> Any: ...
    @property
    def actions(self) -> Any: ...
    @property
    def rewards(self) -> Any: ...
    @property
    def terminations(self) -> Any: ...
    @property
    def truncations(self) -> Any: ...
    @property
    def infos(self) -> Any: ...


def convert_minari_episode(episode: Any) -> Any:
    """Return a Minari `episode` as a mapping, whose `task` is that of its `infos` or None. Return any other as is."""
    if not isinstance(episode, MinariEpisode):
        return episode
    task = _decode_task((episode.infos or {}).get("task"))
    return {key: getattr(episode, key) for key in STEP_KEYS} | {"task": task}


def _decode_task(values: Any) -> Any:
    """Return the first of the tasks in `values`. Minari stores a tuple by index, and reads a string as bytes."""
    if isinstance(values, Mapping):
        index_keys = [f"_index_{index}" for index in range(len(values))]
        if values.keys() == set(index_keys):
            return tuple(_decode_task(values[key]) for key in index_keys)
        return {key: _decode_task(part) for key, part in values.items()}
    task = np.atleast_1d(values)[:1].tolist()[0]
    return task.decode(errors="replace") if isinstance(task, bytes) else task
