"""The Sphinx configuration of the manual: `sphinx-build -W docs build/manual`."""

import re
import sys
from configparser import ConfigParser
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

_setup = ConfigParser()
_setup.read(ROOT / "setup.cfg", encoding="utf-8")

project = "pse"
author = "The pse authors"
copyright = f"2027, {author}"
release = _setup["metadata"]["version"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 4
smartquotes = False  # It would turn the two hyphens of an option into a dash.

default_role = "literal"  # Docstrings mark code with single backticks.
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
python_maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"pse {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False


def format_hyperparameter_table(benchmark_name: str) -> str:
    """Return a Markdown table of the hyperparameter options of a benchmark, from the declarations behind `--help`."""
    from benchmarks.harness.parser import list_hyperparameter_arguments
    from benchmarks.registry import BENCHMARKS

    lines = [
        "A default that names a method differs between methods or presets.",
        "",
        "| Option | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, (option, default) in list_hyperparameter_arguments(BENCHMARKS[benchmark_name]).items():
        meaning = option.help
        if option.metavar.startswith("{"):
            meaning += f" Choices: {', '.join(f'`{choice}`' for choice in option.metavar.strip('{}').split(','))}."
        cells = f"`{option.get_flag(name)}`", default.partition(", and it varies")[0], meaning.replace("|", r"\|")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def insert_hyperparameter_tables(app: Sphinx, page_name: str, source: list[str]) -> None:
    """Replace each `<!-- hyperparameters: NAME -->` comment in `source` by the table of that benchmark."""
    source[0] = re.sub(r"<!-- hyperparameters: (\w+) -->", lambda m: format_hyperparameter_table(m[1]), source[0])


def escape_vertical_bars(app: Sphinx, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Escape the bars of a norm such as |x - y| in the docstring `lines`, which would be a substitution reference."""
    lines[:] = [re.sub(r"(`[^`]*`)|\|", lambda match: match[1] or r"\|", line) for line in lines]


def setup(app: Sphinx) -> None:
    """Connect the handlers of this module to `app`."""
    app.connect("source-read", insert_hyperparameter_tables)
    app.connect("autodoc-process-docstring", escape_vertical_bars)
