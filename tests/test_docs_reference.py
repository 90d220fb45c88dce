"""The manual's reference covers every export, every command and every option of a benchmark."""

import re
from configparser import ConfigParser
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name

import pytest

from benchmarks.harness.parser import list_benchmark_arguments, list_common_arguments
from benchmarks.registry import BENCHMARKS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def find_api_names(directive_pattern):
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("api-*.md"))
    return re.findall(rf"^\.\. {directive_pattern}:: ([\w.]+)", text, re.MULTILINE)


def list_exports(module_name):
    """Return the qualified names in `__all__` of a module, and those of its exported submodules."""
    module = import_module(module_name)
    names = []
    for name in module.__all__:
        if ismodule(getattr(module, name)):
            submodule_names = list_exports(f"{module_name}.{name}")
            names += [item for item in submodule_names if item.rpartition(".")[2] not in module.__all__]
        else:
            names.append(f"{module_name}.{name}")
    return names


@pytest.mark.parametrize("package", ["pse_envs", "pse_agents"])
def test_api_reference_has_every_export(package):
    assert not set(list_exports(package)) - set(find_api_names(r"(?:auto|py:)\w+"))


def test_api_reference_entries_have_docstrings():
    assert not [name for name in find_api_names(r"auto\w+") if not resolve_name(name).__doc__]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_page_has_every_option(name):
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("running.md", f"{name}-benchmark.md"))
    arguments = list_common_arguments(BENCHMARKS[name]) | list_benchmark_arguments(BENCHMARKS[name])
    flags = {argument.option.get_flag(option_name) for option_name, argument in arguments.items()}
    assert not flags - set(re.findall(r"--[\w-]+", text))


def test_citation_has_current_version():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    assert f"\nversion: {setup['metadata']['version']}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
