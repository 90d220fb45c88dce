"""The table model of the terminal and the report, and the formats of its cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from benchmarks.harness.benchmark import Metric
from benchmarks.harness.statistics import Summary


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. A column with no text in any row is not shown."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def from_mappings(cls, rows: Sequence[Mapping[str, str]]) -> Self:
        """Return the table with a column for each key of `rows`, in order of first appearance."""
        header = list(dict.fromkeys(name for row in rows for name in row))
        return cls(header, [[row.get(name, "") for name in header] for row in rows])

    def format_text(self) -> str:
        """Return aligned plain text, which is never cut or wrapped to fit a terminal."""
        columns = []
        for title, *cells in self.list_columns():
            width = max(map(len, [title, *cells]))
            columns.append([text.ljust(width) for text in (title, "-" * width, *(cell or "-" for cell in cells))])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))

    def format_markdown(self) -> str:
        """Return a Markdown table in which every cell stays literal text."""
        columns = self.list_columns()
        lines = [f"| {' | '.join(map(escape_markdown, line))} |" for line in zip(*columns, strict=True)]
        return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])

    def list_columns(self) -> list[tuple[str, ...]]:
        """Return the title and the cells of each column that has any text."""
        return [column for column in zip(self.header, *self.rows, strict=True) if any(column[1:])]


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with all that Markdown would read as markup or as a link escaped."""
    markup = r"[\\`*\[\]<>|&$~#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def format_mean(values: Sequence[float], metric: Metric) -> str:
    """Return the mean of `values`, or no text if there are none."""
    return format(fmean(values), metric.get_format(fmean(values))) if values else ""


def format_spread(summary: Summary, metric: Metric) -> str:
    """Return the center of `summary`, with its standard deviation in parentheses."""
    specification = metric.get_format(summary.center)
    if summary.standard_deviation is None:
        return format(summary.center, specification)
    return f"{summary.center:{specification}} ({summary.standard_deviation:{specification}})"


def format_interval(summary: Summary, metric: Metric) -> str:
    """Return the interval of `summary` in brackets, or no text if it has none."""
    if summary.interval is None:
        return ""
    return f"[{', '.join(format(bound, metric.get_format(summary.center)) for bound in summary.interval)}]"


def format_estimate(summary: Summary, metric: Metric, is_signed: bool = False) -> str:
    """Return the center of `summary` followed by its interval."""
    text = f"{summary.center:{metric.get_format(summary.center)}} {format_interval(summary, metric)}".rstrip()
    return f"+{text}" if is_signed and not text.startswith("-") else text
