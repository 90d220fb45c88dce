"""The files of `--latex`: one for each table, and a document that shows them all."""

from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path

from benchmarks.harness.errors import UsageError
from benchmarks.harness.tables import Table
from benchmarks.report.latex import escape_latex, format_tabular
from benchmarks.report.page import CaptionedTable
from pse_agents.atomic_files import write_atomically

DIRECTORY_NAME = "latex"
DOCUMENT_NAME = "tables"
MARKER = "% Written by python -m benchmarks.report --latex. Edits will be lost."
ROWS_PER_PAGE = 48

PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs}
\usepackage{graphicx}
\newsavebox{\tablebox}
\newcommand{\fittable}[1]{\sbox{\tablebox}{#1}%
  \ifdim\wd\tablebox>\linewidth\resizebox{\linewidth}{!}{\usebox{\tablebox}}\else\usebox{\tablebox}\fi}
\setlength{\parindent}{0pt}
\raggedright"""


def check_latex_directory(directory: Path) -> None:
    """Raise `UsageError` if `directory` has a .tex file that is not from an earlier report."""
    for path in directory.glob("*.tex"):
        if not path.read_bytes().startswith(MARKER.encode()):
            raise UsageError(f"{path} is not from a report, and could be lost: move it, or choose another --out")


def write_latex_files(directory: Path, tables: Mapping[str, CaptionedTable]) -> None:
    """Write `tables`, by name, and their document in `directory`. Delete the files that only an earlier report had.

    Raises:
        UsageError: As in `check_latex_directory`.
    """
    check_latex_directory(directory)
    directory.mkdir(exist_ok=True)
    # The final % keeps \input from adding a space after the table.
    sources = {name: f"% {escape_latex(item.caption)}\n{format_tabular(item.table)}%" for name, item in tables.items()}
    blocks = [block for name, item in tables.items() for block in _format_blocks(name, item)]
    sources[DOCUMENT_NAME] = "\n\n".join([PREAMBLE, r"\begin{document}", *blocks, r"\end{document}"])
    for name, source in sources.items():
        write_atomically(directory / f"{name}.tex", f"{MARKER}\n{source}\n".encode())
    for path in directory.glob("*.tex"):
        if path.stem not in sources:
            path.unlink()


def _format_blocks(name: str, item: CaptionedTable) -> Iterator[str]:
    """Yield the table with its file name and caption, in parts that fit on a page. They are not floats."""
    for rows in batched(item.table.rows, ROWS_PER_PAGE, strict=False):
        lines = [
            r"\begin{minipage}{\linewidth}\raggedright",
            rf"\texttt{{{name}.tex}}\par",
            rf"{escape_latex(item.caption)}\par\medskip",
            r"\fittable{%",
            format_tabular(Table(item.table.header, rows)) + "}",
            r"\end{minipage}\par\bigskip",
        ]
        yield "\n".join(lines)
