"""A config: everything that determines a result, except the seed."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

from benchmarks.harness.benchmark import Benchmark, Method
from benchmarks.harness.hyperparameters import Hyperparameters
from benchmarks.harness.options import Option

if TYPE_CHECKING:
    from benchmarks.harness.results import ResultSet

BASE_GPU_BYTES = 2 * 2**30


@dataclass(frozen=True, kw_only=True)
class Config[HyperparametersT: Hyperparameters]:
    """A method, its hyperparameters, and the options of its benchmark.

    A subclass adds a field for each of its benchmark's options, declared with `Option.as_field`.

    Attributes:
        split: The held-out split to report.
        device: The PyTorch device.
        overrides: Values in place of the preset's. Those that the method does not use are ignored.
        params: The keyword arguments of a custom method.
        tokens: The command-line spelling of each option that the user gave.
    """

    benchmark: Benchmark
    method: Method
    split: str = "test"
    device: str = "cpu"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    tokens: Mapping[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def get_options(cls) -> dict[str, Option]:
        """Return the benchmark's options, by field name."""
        return {item.name: item.metadata["option"] for item in fields(cls) if "option" in item.metadata}

    @classmethod
    def get_default_tokens(cls, tokens: Mapping[str, Any]) -> dict[str, Any]:
        """Return the defaults that a field cannot hold: several values, or ones that depend on the given `tokens`."""
        return {}

    @classmethod
    def check_options(cls, given: Mapping[str, Sequence[Any]], configs: Sequence[Self]) -> None:
        """Raise `UsageError` if the `given` option values, which yield `configs`, are not a valid combination."""

    @property
    def preset_key(self) -> Hashable:
        """The key into `Method.hyperparameters`."""
        return None

    @property
    def labels(self) -> dict[str, Any]:
        """The values that name this config in its directory and in tables, by option."""
        return {"method": self.method.name} | {name: getattr(self, name) for name in self.get_options()}

    @property
    def conditions(self) -> dict[str, Any]:
        """Other values that determine a result, such as the environment id."""
        return {"device": self.device_type}

    @property
    def caption(self) -> str:
        """The name of the method in a figure."""
        return self.method.name

    @property
    def description(self) -> str:
        """The labels other than the method, as text."""
        labels = {name: value for name, value in self.labels.items() if name != "method"}
        return format_labels(labels) or self.benchmark.name

    @property
    def subsets(self) -> tuple[str, ...]:
        """The names of the subsets of a split that also get scores of their own."""
        return ()

    @property
    def notes(self) -> list[str]:
        """Sentences that qualify this config's figures."""
        if self.method.is_oracle:
            return [f"{self.method.name} is an oracle: it reads the test tasks' dynamics, and learns nothing."]
        return []

    def get_published_figure(self, subset: str = "") -> str | None:
        """Return the paper's test figure for this config, if it has one."""
        return None

    def format_extra_columns(self, results: ResultSet, result_sets: Sequence[ResultSet]) -> dict[str, str]:
        """Return more cells for this config's `results`, by column, in a table of `result_sets`."""
        return {}

    def estimate_gpu_bytes(self) -> int:
        """Return the GPU memory that a run may need. The default covers a CUDA context and a small network."""
        return BASE_GPU_BYTES

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0] if self.method.uses_device else "cpu"

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that are evaluated."""
        return ("train", "validation", "test") if self.split == "test" else ("train", "validation")

    @property
    def score_names(self) -> list[str]:
        return [self.get_score_name(split, subset) for split in self.splits for subset in ("", *self.subsets)]

    def get_score_name(self, split: str, subset: str = "") -> str:
        """Return the key in a record's `scores` for `split`, or for one of its subsets."""
        return "_".join(filter(None, (split, subset, self.benchmark.metric.name)))

    @property
    def default_hyperparameters(self) -> HyperparametersT:
        return cast(HyperparametersT, self.method.get_preset(self.preset_key))

    @cached_property
    def hyperparameters(self) -> HyperparametersT:
        return self.default_hyperparameters.override(self.overrides)

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The hyperparameters that affect the result and differ from the preset."""
        defaults = self.default_hyperparameters.to_dict()
        return {name: value for name, value in self.settings["recipe"].items() if value != defaults[name]}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The identity of a run, as it is stored in a record."""
        values = self.hyperparameters.to_dict()
        for name in self.hyperparameters.list_names(affects=None):
            del values[name]
        settings = self.labels | {"split": self.split} | self.conditions
        if self.method.source:
            settings["source_digest"] = self.method.source.digest
        if self.params:
            settings["params"] = dict(self.params)
        return settings | {"recipe_version": self.benchmark.version, "recipe": values}

    @property
    def baseline(self) -> Self | None:
        """The same config without the auxiliary loss."""
        return self._replace_method(self.method.baseline)

    @property
    def dependency(self) -> Self | None:
        """The config whose saved model this one needs."""
        return self._replace_method(self.method.dependency)

    def _replace_method(self, name: str | None) -> Self | None:
        return replace(self, method=self.benchmark.get_method(name)) if name else None

    def format_flags(self, values: Mapping[str, Any]) -> list[str]:
        """Return the command-line tokens that set the hyperparameters in `values`."""
        tokens = []
        for name, value in values.items():
            definition = self.hyperparameters.definitions.get(name)
            option = definition.metadata["option"] if definition else Option("")
            tokens.append(option.get_flag(name))
            tokens.extend(map(str, value if isinstance(value, tuple) else [value]))
        return tokens


def format_labels(labels: Mapping[str, Any]) -> str:
    """Return each name followed by its value. A flag is named only if it is set."""
    labels = {name: value for name, value in labels.items() if value is not False}
    return ", ".join(name if value is True else f"{name} {value}" for name, value in labels.items())
