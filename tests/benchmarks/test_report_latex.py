"""`benchmarks.report --latex`."""

import shutil
import string
import subprocess
from pathlib import Path

import pytest

from benchmarks.harness.tables import Table
from benchmarks.report.command import main
from benchmarks.report.latex import SYMBOLS, escape_latex
from benchmarks.report.latex_files import ROWS_PER_PAGE, write_latex_files
from benchmarks.report.page import CaptionedTable
from tests.benchmarks.commands import write_file

DIRECTORY = Path("results/report/latex")


@pytest.fixture(autouse=True)
def _skip_figures(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("benchmarks.report.sections.write_learning_curves", lambda *_: None)


def list_table_files():
    return sorted(path.stem for path in DIRECTORY.glob("*.tex"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"a_b & 5% \input{x}", r"a\_b \& 5\% \textbackslash{}input\{x\}"),
        ("pse --alpha -1\n[-2, 1e-3]", "pse -{}-alpha $-$1 {[}$-$2, 1e-3]"),
        ("π*-bisimulation", r"$\pi${*}-bisimulation"),
        ("e\N{COMBINING ACUTE ACCENT}中", r"\'{e}\textless{}U+4E2D\textgreater{}"),
    ],
)
def test_text_is_escaped(text, expected):
    assert escape_latex(text) == expected


def test_each_table_has_a_file_with_escaped_text(run_command):
    write_file("a_b&c.py", "def train(demonstrations, env, seed, text): return lambda _: [1]")
    run_command("bandit --method 'a_b&c.py' plain scaled --param text=50%")
    assert main(["results", "--latex"]) == 0
    assert list_table_files() == ["bandit-test-improvement", "bandit-test-means", "bandit-test-statistics", "tables"]
    lines = (DIRECTORY / "bandit-test-means.tex").read_text().splitlines()
    assert lines[2:7] == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"method & offset 1.0 \\",
        r"\midrule",
        r"plain & 4.0, n = 1 \\",
    ]
    assert lines[8].startswith(r"a\_b\&c:train text=50\%")


def test_only_files_of_an_earlier_report_are_replaced(run_command, capsys):
    run_command("bandit --method plain scaled")
    assert main(["results", "--latex"]) == 0
    shutil.rmtree(*Path("results/bandit").glob("scaled*"))
    write_file(DIRECTORY / "notes.tex", "mine")
    assert main(["results", "--latex"]) == 2
    assert "notes.tex is not from a report" in capsys.readouterr().err
    assert main(["results"]) == 0
    assert len(list_table_files()) == 5
    (DIRECTORY / "notes.tex").unlink()
    assert main(["results", "--latex"]) == 0
    assert list_table_files() == ["bandit-test-means", "bandit-test-statistics", "tables"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_any_text_compiles_and_fits_the_page():
    characters = [*string.printable, *SYMBOLS, *map(chr, range(0x7F, 0x250)), "\0", "中", "😀", "\ud800"]
    rows = [[f"{character}x", 2 * character] for character in characters]
    tables = {
        "long": CaptionedTable(Table(["[a", "*b"], rows), string.punctuation),
        "wide": CaptionedTable(Table(["(a)"], [[4 * string.punctuation]]), "line\n\\break"),
    }
    write_latex_files(Path("latex"), tables)
    write_file(
        "paper.tex", r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{latex/wide}\end{document}"
    )
    for path in ("paper.tex", "latex/tables.tex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout
    log = Path("tables.log").read_text()
    assert "Overfull" not in log
    assert "Missing character" not in log
    assert Path("latex/tables.tex").read_text().count(r"\toprule") == len(rows) // ROWS_PER_PAGE + 2
