"""The docs' Python examples run, their commands parse, and their links have targets."""

import re
import runpy
import shlex
from pathlib import Path

import pygame
import pytest

from benchmarks.harness.cli import run_benchmark
from benchmarks.registry import BENCHMARKS
from pse_envs.play.__main__ import main as play

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The command for each example of a custom method, by a name that only that example uses.
METHOD_COMMANDS = {
    "AdaptiveMaxPool2d": "grid",
    "make_training_envs": "rl --param steps=32",
    "lstsq": "lqr --distractors 20",
}


def find_matches(pattern):
    return [
        pytest.param(text, id=f"{page.stem}-{index}", marks=[pytest.mark.slow] if "DrQ(" in text else [])
        for page in PAGES
        for index, text in enumerate(re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL))
    ]


@pytest.fixture(autouse=True)
def _use_temporary_directory_and_close_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.Event(pygame.QUIT)])


def shorten_training(code):
    if "DrQ(" in code:
        return code.replace(").learn(62_500)", ", learning_starts=10, batch_size=8).learn(12)")
    code = (
        re.sub(r"\.learn\([\d_]+", ".learn(128", code).replace("_envs=32", "_envs=2").replace("range(300)", "range(2)")
    )
    return code.replace(").learn(", ", n_steps=128).learn(") if "PSEPPO(" in code and "n_steps" not in code else code


@pytest.mark.parametrize("code", find_matches(r"```python\n(.*?)```"))
def test_python_example_runs(code, run_command):
    if "load_model" in code:
        run_command("grid --steps 2 --save-models --split validation")
    Path("example.py").write_text(shorten_training(code), encoding="utf-8")
    variables = runpy.run_path(str(Path("example.py").absolute()), run_name="__main__")
    if "DrQ(" in code:
        assert "train/pse_loss" in variables["model"].logger.name_to_value
    if "def train(" in code:
        (command,) = [command for name, command in METHOD_COMMANDS.items() if name in code]
        assert run_command(f"{command} --method example.py --split validation --json").row["seeds"] == [0]


@pytest.mark.parametrize("command", find_matches(rf"python -m benchmarks\.((?:{'|'.join(BENCHMARKS)})[^\n`#]*)"))
def test_benchmark_command_is_accepted(command, monkeypatch, capsys):
    configs = []
    for name in ("equivariant.py", "a2c.py", "least_squares.py"):
        Path(name).write_text("def train(demonstrations, env, seed, **params): ...")
    Path("tasks.txt").write_text("20 10\n30 15")
    name, *argv = shlex.split(re.sub(r"\$\(\(.*\)\)", "0", command))
    monkeypatch.setattr("benchmarks.harness.cli.run_configs", lambda items, _: configs.extend(items) or [])
    monkeypatch.setattr("benchmarks.harness.cli.print_summary", lambda *_, **__: None)
    monkeypatch.setattr("benchmarks.rl.models.watch_model", lambda *args: configs.append(args))
    monkeypatch.setattr("torch.cuda.device_count", lambda: int("cuda" in argv))
    assert run_benchmark(BENCHMARKS[name], argv) == 0, capsys.readouterr().err
    assert configs


@pytest.mark.parametrize("arguments", find_matches(r"python -m pse_envs\.play([^\n`#]*)"))
def test_play_command_runs(arguments):
    assert play(shlex.split(arguments)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_have_targets(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
