"""Imports run one way: benchmarks may use both packages, and the two do not know each other."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def list_imports(package):
    nodes = [node for path in (ROOT / package).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("pse_envs", {"pse_agents", "benchmarks", "torch", "stable_baselines3"}),
        ("pse_agents", {"pse_envs", "benchmarks"}),
    ],
)
def test_package_does_not_import_forbidden_modules(package, forbidden):
    imports = list_imports(package)
    assert "numpy" in imports
    assert not imports & forbidden


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        (
            "import gymnasium as gym; e = gym.make('pse_envs:PSE/Jumping-Wide-v0', render_mode='rgb_array'); "
            "e.reset(); e.step(0); e.render(); e.close()",
            {"torch", "pygame"},
        ),
        ("import benchmarks.registry, benchmarks.harness.cli", {"torch", "pygame", "scipy.stats", "matplotlib"}),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(code, heavy):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert "gymnasium" in loaded.split()
    assert not heavy & set(loaded.split())


def test_harness_imports_no_benchmark():
    sources = "".join(path.read_text() for path in (ROOT / "benchmarks/harness").glob("*.py"))
    assert set(re.findall(r"(?:from|import) benchmarks\.(\w+)", sources)) == {"harness"}
