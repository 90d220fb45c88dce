"""`python -m benchmarks.report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from benchmarks.harness.cli import run_command
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import expand_path
from benchmarks.harness.parser import TYRO_CONFIG
from benchmarks.report.archive import ARCHIVE_NAME, check_archive_is_covered, write_archive
from benchmarks.report.loading import load_result_sets


@dataclass(frozen=True)
class ReportOptions:
    """Turn results, partial ones too, into a Markdown page with figures and a CSV of every seed's scores."""

    results: Annotated[tyro.conf.Positional[tuple[Path, ...]], tyro.conf.arg(metavar="DIR ...")] = (Path("results"),)
    """Results directories, or archives from --pack. If several have the same seed, the first counts."""
    out: Path | None = None
    """The page, or a directory for report.md. By default, the first DIR. Its files go in a directory of its name."""
    pack: bool = False
    """Also save all the results as one small archive among those files, from which the page can be made again."""
    latex: bool = False
    """Also save each table as LaTeX, for the booktabs package, in latex/ among those files."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = tyro.cli(ReportOptions, prog="python -m benchmarks.report", args=argv, config=TYRO_CONFIG)
    return run_command(lambda: _write_report(options))


def _write_report(options: ReportOptions) -> int:
    sources = list(map(expand_path, options.results))
    result_sets = load_result_sets(sources)

    from benchmarks.report.document import write_document  # --help and errors should not wait for Matplotlib.
    from benchmarks.report.latex_files import DIRECTORY_NAME, check_latex_directory, write_latex_files
    from benchmarks.report.page import Page

    path = expand_path(options.out or (sources[0] if sources[0].is_dir() else sources[0].parent))
    if path.suffix.lower() != ".md":
        if path.is_file():
            raise UsageError(f"--out must be a page that ends in .md, or a directory, and {path} is neither")
        path /= "report.md"
    page = Page(path)
    archive_path = page.directory / ARCHIVE_NAME
    if options.pack and archive_path.exists():
        check_archive_is_covered(archive_path, result_sets)
    latex_directory = page.directory / DIRECTORY_NAME
    if options.latex:
        check_latex_directory(latex_directory)
    write_document(page, result_sets)
    if options.latex:
        write_latex_files(latex_directory, page.tables)
    if options.pack:
        write_archive(archive_path, result_sets)
    page.save()
    print(f"Saved {page.path}, and its figures and scores in {page.directory}")
    if options.latex:
        print(f"Saved the LaTeX tables in {latex_directory}")
    return 0
