"""A Markdown page under construction, and the directory of files that it links to."""

import re
from collections.abc import Container
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from matplotlib.figure import Figure

from benchmarks.harness.errors import UsageError
from benchmarks.harness.figures import save_figure
from benchmarks.harness.tables import Table, escape_markdown
from benchmarks.report.scores import SCORES_NAME
from pse_agents.atomic_files import write_atomically

MARKER = "<!-- Written by python -m benchmarks.report. Edits will be lost. -->"


class CaptionedTable(NamedTuple):
    """A table, and plain text that describes it without the page around it."""

    table: Table
    caption: str


class Page:
    """The page at `path`, whose files go in the directory of the same name.

    Attributes:
        tables: The tables so far, by a name that can be the stem of a file.
        section_name: The title and the split of the current section.

    Raises:
        UsageError: If the page or its files exist, and are not from an earlier report.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.directory = path.with_suffix("")
        if not path.exists():
            if others := [*self.directory.glob(SCORES_NAME), *self.directory.glob("*.png")]:
                raise UsageError(f"{others[0]} is not from a report at {path}, and could be lost: choose another --out")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, MARKER.encode())  # The files of an interrupted report then count as its own.
        previous_text = path.read_text(encoding="utf-8", errors="replace")
        if not previous_text.startswith(MARKER):
            raise UsageError(f"{path} is not an earlier report, and would be lost: choose another --out")
        self._previous_figure_names = set(re.findall(r"/([\w-]+\.png)\)", previous_text))
        self._figure_names: set[str] = set()
        self._blocks = [MARKER]
        self._section_caption = ""
        self.section_name = ""
        self.tables: dict[str, CaptionedTable] = {}
        self.directory.mkdir(exist_ok=True)

    def add_text(self, markdown: str) -> None:
        """Append a block of Markdown."""
        self._blocks.append(markdown)

    def start_section(self, title: str, split: str, description: str) -> None:
        """Append the heading `title`, above results on `split` whose metric has `description`."""
        self.section_name = f"{title} {split}"
        self._section_caption = f"{title}. {description}."
        self.add_text(f"### {escape_markdown(title)}")

    def add_table(self, table: Table, name: str, caption: str) -> None:
        """Append `table`, and keep it in `tables` with the section's name and caption before `name` and `caption`."""
        stem = _make_unique_name(f"{self.section_name} {name}", self.tables)
        self.tables[stem] = CaptionedTable(table, f"{self._section_caption} {caption}")
        self.add_text(table.format_markdown())

    def add_figure(self, figure: Figure, name: str, description: str) -> None:
        """Save `figure` in a file named after `name`, and append it with `description` as its alternative text."""
        file_name = _make_unique_name(name, self._figure_names, ".png")
        self._figure_names.add(file_name)
        save_figure(figure, self.directory / file_name)
        self.add_text(f"![{escape_markdown(description)}]({self.format_link(file_name)})")

    def format_link(self, file_name: str) -> str:
        """Return the URL of one of the page's files."""
        return quote(f"{self.directory.name}/{file_name}")

    def save(self) -> None:
        """Write the page, and delete the figures that only its previous version had."""
        write_atomically(self.path, ("\n\n".join(self._blocks) + "\n").encode())
        for file_name in self._previous_figure_names - self._figure_names:
            (self.directory / file_name).unlink(missing_ok=True)


def _make_unique_name(text: str, used_names: Container[str], suffix: str = "") -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower())[:100].strip("-")
    candidates = (f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)
