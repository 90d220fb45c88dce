"""The options of the LQR benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.harness.config import Config
from benchmarks.harness.options import Option, make_choice_option
from benchmarks.harness.results import ResultSet
from benchmarks.lqr import published
from benchmarks.lqr.hyperparameters import Hyperparameters
from pse_envs import LQR_ID
from pse_envs.lqr.settings import SAMPLERS, check_distractors


def parse_distractors(token: str, flag: str) -> int:
    """Return the number of distractors that `token` spells.

    Raises:
        ValueError: If it is not a valid number of distractors.
    """
    try:
        check_distractors(int(token) if token.isdecimal() else token)
    except ValueError as error:
        raise ValueError(f"--{error}") from None
    return int(token)


@dataclass(frozen=True, kw_only=True)
class LQRConfig(Config[Hyperparameters]):
    """A config of the LQR benchmark."""

    distractors: int = Option(
        "The number of spurious coordinates in an observation.", parse_distractors, "INT", is_swept=True
    ).as_field(500)
    sampler: str = make_choice_option(
        SAMPLERS, "The distribution of the entries that are made orthonormal. The paper's are uniform."
    ).as_field("uniform")
    rotated: bool = Option("Mix all coordinates of the observation, in the same way in every task.").as_field(False)

    @classmethod
    def get_default_tokens(cls, tokens: Mapping[str, Any]) -> dict[str, Any]:
        return {"distractors": list(map(str, published.DISTRACTOR_COUNTS))}

    @property
    def conditions(self) -> dict[str, Any]:
        return (super().conditions if self.method.uses_device else {}) | {"env_id": LQR_ID}

    def get_published_figure(self, subset: str = "") -> str | None:
        error = published.get_error(self.method.name, self.distractors)
        return str(error) if error and self.sampler == "uniform" and not self.rotated else None

    def format_extra_columns(self, results: ResultSet, result_sets: Sequence[ResultSet]) -> dict[str, str]:
        sampled_count = list(results.iterate_field("evaluation")).count("sampled")
        return {
            "unstable": str(len(results.runs) - len(results.get_scores("train_error"))),
            "sampled, not exact": str(sampled_count or ""),
        }

    @property
    def notes(self) -> list[str]:
        return ["An unstable seed has infinite cost on some task. It is counted apart, and is in no other column."]

    def get_env_kwargs(self, seed: int) -> dict[str, Any]:
        """Return the arguments of the environment. Each seed has its own problem."""
        return {"distractors": self.distractors, "problem_seed": seed, "sampler": self.sampler, "rotated": self.rotated}
