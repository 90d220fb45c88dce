"""The options of the transfer benchmark."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

from benchmarks.harness.config import Config
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import make_choice_option, split_tokens
from benchmarks.harness.results import ResultSet
from benchmarks.transfer.gap import format_gap_closed
from benchmarks.transfer.hyperparameters import Hyperparameters
from benchmarks.transfer.methods import DEFAULT_METHODS, METHODS
from benchmarks.transfer.tasks import DEFAULT_TASKS, TASKS, TransferTask


@dataclass(frozen=True, kw_only=True)
class TransferConfig(Config[Hyperparameters]):
    """A config of the transfer benchmark."""

    task: str = make_choice_option(
        TASKS,
        "The environment and its distractors. DQN has only cartpole, and SAC only pendulum. The Minigrid tasks need "
        "the minigrid extra.",
        is_swept=True,
        preset_values=list(TASKS),
    ).as_field("cartpole")

    @classmethod
    def get_default_tokens(cls, tokens: Mapping[str, Any]) -> dict[str, Any]:
        """Return the default tasks that the given methods have, and the default methods that the given tasks have."""
        method_names = {token.lower() for token in split_tokens(tokens.get("method", ()), "--method")}
        task_names = {token.lower() for token in split_tokens(tokens.get("task", ()), "--task")} & TASKS.keys()
        methods = {method.name: method for method in METHODS}
        given_methods = [methods[name] for name in method_names & methods.keys()]
        tasks = [task for task in DEFAULT_TASKS if all(method.get_preset(task) for method in given_methods)]
        return {
            "task": tasks or list(DEFAULT_TASKS),
            "method": [name for name in DEFAULT_METHODS if all(map(methods[name].get_preset, task_names))],
        }

    @classmethod
    def check_options(cls, given: Mapping[str, Sequence[Any]], configs: Sequence[Self]) -> None:
        for config in configs:
            if config.transfer_task.needs_minigrid and not find_spec("minigrid"):
                raise UsageError(f"--task {config.task} needs the minigrid extra: run pip install minigrid")

    @property
    def transfer_task(self) -> TransferTask:
        return TASKS[self.task]

    @property
    def preset_key(self) -> Hashable:
        return self.task

    @property
    def conditions(self) -> dict[str, Any]:
        return super().conditions | {"env_id": self.transfer_task.env_id}

    @property
    def notes(self) -> list[str]:
        if self.hyperparameters.pse and not self.transfer_task.has_shared_dynamics:
            return ["Layouts differ in their dynamics, so the agent has no pairs, and uses its own episodes."]
        return []

    def format_extra_columns(self, results: ResultSet, result_sets: Sequence[ResultSet]) -> dict[str, str]:
        baseline = self.baseline
        if baseline is None and self.method.name not in self.benchmark.method_names:
            baseline = self.benchmark.make_config("ppo", task=self.task, split=self.split, device=self.device)
        stock = results.baseline or next(
            (other for other in result_sets if baseline and other.settings == baseline.settings), None
        )
        return {"gap closed": format_gap_closed(results, stock) if stock else ""}
