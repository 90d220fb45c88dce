"""Saving SB3 models atomically, together with the wrappers that they were trained under."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import json_to_data, open_path
from stable_baselines3.common.type_aliases import GymEnv

from pse_agents.atomic_files import open_atomically
from pse_agents.sb3.stages import encode_stages
from pse_agents.sb3.training_stages import SNAPSHOT_ATTRIBUTE, get_training_stages, set_snapshot


class AtomicSaveMixin(BaseAlgorithm):
    """Put this before an SB3 algorithm in a class's bases, so that a failed `save` leaves the previous file intact.

    The model also keeps a snapshot of its training wrappers and their statistics, for `greedy_policy`.
    """

    _pse_wrappers: dict[str, Any] | None = None

    def save(
        self,
        path: str | Path | io.BufferedIOBase,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Save the model in SB3's format. An existing file is replaced only by a complete one.

        Args:
            path: A binary file object, or a path. As in SB3, a path with no suffix gets ".zip", and missing
                directories are created.
            exclude: The names of attributes to omit, in addition to the default ones.
            include: The names of attributes to save although they are omitted by default.

        Raises:
            OSError: If the file cannot be written.
        """
        previous_snapshot = self._pse_wrappers
        self._take_snapshot()
        try:
            if isinstance(path, io.IOBase):
                super().save(path, exclude, include)
                return
            path = Path(path)
            if not path.suffix:
                path = Path(f"{path}.zip")
            path.parent.mkdir(parents=True, exist_ok=True)
            # resolve() makes a symbolic link keep pointing at the saved model.
            with open_atomically(path.resolve()) as file:
                super().save(cast(io.BufferedIOBase, file), exclude, include)
        finally:
            self._pse_wrappers = previous_snapshot

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """Set the environment as SB3 does. Until the next `learn`, `greedy_policy` applies the previous wrappers.

        Args:
            env: The new environment.
            force_reset: Whether the next `learn` starts with a reset.
        """
        if self.env is not None and hasattr(self, "logger"):
            self._take_snapshot()
        super().set_env(env, force_reset)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: torch.device | str = "auto"
    ) -> None:
        """Load parameters as SB3 does. A saved model also supplies the wrappers that `greedy_policy` applies.

        Args:
            load_path_or_dict: A saved model, or a result of `get_parameters`.
            exact_match: Whether every module and parameter of the policy must be present.
            device: The device to load the file to.
        """
        super().set_parameters(load_path_or_dict, exact_match, device)
        if not isinstance(load_path_or_dict, dict):
            snapshot = read_saved_attribute(load_path_or_dict, SNAPSHOT_ATTRIBUTE)
            set_snapshot(self, snapshot["stages"] if snapshot else None)
        elif self._pse_wrappers is None:
            set_snapshot(self, None)  # It marks the weights as trained, so that new statistics are not applied.

    def _take_snapshot(self) -> None:
        stages = get_training_stages(self)
        set_snapshot(self, None if stages is None else encode_stages(stages))


def read_saved_attribute(path: str | Path | io.BufferedIOBase, name: str) -> Any:
    """Return the attribute `name` of the model saved at `path`, or None if it has none. No other one is unpickled."""
    file = open_path(path, "r", suffix="zip")
    try:
        with zipfile.ZipFile(file) as archive:
            attributes = json.loads(archive.read("data")) if "data" in archive.namelist() else {}
    finally:
        if file is not path:
            file.close()
    return json_to_data(json.dumps({name: attributes.get(name)}))[name]
