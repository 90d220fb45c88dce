"""The unit that a section's tables and figures are made of."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.harness.results import ResultSet


@dataclass(frozen=True)
class Measurement:
    """One score of one result set, and its position in the overview.

    Attributes:
        row: The cells that name its row, by column.
        column: The title of its column.
        subset: The subset of the split, or "" for all of it.
        extra_cells: More cells for the table of statistics, by column.
    """

    results: ResultSet
    row: Mapping[str, str]
    column: str
    subset: str = ""
    extra_cells: Mapping[str, str] = field(default_factory=dict)

    @property
    def score_name(self) -> str:
        return str(self.results.config.get_score_name(self.results.config.split, self.subset))

    @property
    def scores(self) -> dict[int, float]:
        return self.results.get_scores(self.score_name)

    @property
    def ranking_scores(self) -> list[float]:
        """Every seed's score, signed so that higher is better. A null score ranks below all others."""
        sign = self.results.config.benchmark.metric.sign
        scores = [self.results.runs[seed].scores[self.score_name] for seed in self.results.seeds]
        return [-math.inf if score is None else sign * score for score in scores]

    @property
    def published_figure(self) -> str:
        config = self.results.config
        is_comparable = config.split == "test" and not config.changes
        return (is_comparable and config.get_published_figure(self.subset)) or ""
