import json
import re
import subprocess
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.image import imread
from scipy.stats import ttest_ind, zscore

from benchmarks.grid.illustrations import plot_metric_matrices
from benchmarks.harness.store import ResultDirectory
from benchmarks.harness.tables import escape_markdown
from benchmarks.jumping.protocol import evaluate_policy
from benchmarks.registry import GRID
from benchmarks.report.command import main
from tests.benchmarks.commands import TINY_GRID, write_file

DOCS = Path(__file__).parents[2] / "docs"
cache_metric_matrices = cache(plot_metric_matrices)


@pytest.fixture(autouse=True)
def _use_small_figures(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("benchmarks.report.page.save_figure", lambda figure, path: figure.savefig(path, dpi=20))
    monkeypatch.setattr("benchmarks.grid.report.plot_metric_matrices", cache_metric_matrices)


def skip_figure(*_, **__):
    pass


def store_results(percents, method="pse", output_directory="results", **fields):
    """Stores a grid config whose test score is `percents[seed]`."""
    config = GRID.make_config(method, **fields)
    evaluation = evaluate_policy(lambda frames: np.zeros(len(frames), int), config, 0)
    directory = ResultDirectory.locate(config, Path(output_directory))
    for seed, percent in percents.items():
        scores = evaluation["scores"] | {"test_solved_percent": percent}
        directory.save(seed, evaluation | {"scores": scores, "seconds": 1})
    return directory


def make_report(*argv):
    assert main(["results", *argv]) == 0
    return Path("results/report.md").read_text(encoding="utf-8")


def test_partial_results_give_the_expected_statistics(capsys):
    directory = store_results({0: 10, 1: 20, 2: 30, 5: 100, 6: 0})
    directory.get_file(6).write_text("{")
    (directory.path / "seed-0001 copy.json").write_text("stray")
    store_results({1: 15, 2: 25, 3: 99}, "imitation")
    store_results({0: 50}, grid="narrow")
    page = make_report()
    assert "seed-0006.json is corrupt" in capsys.readouterr().err
    assert "| pse | 40.0 (40.8), n = 4 | 87.0 (10.1) | 50.0, n = 1 | 52.4 (5.8) |" in page
    assert re.search(r"\| 40.0 \\\[.*\| 25.0 \\\[.*\| \+5.0 \\\[5.0, 5.0\\\], n = 2 \|", page)
    assert "baseline not run" in page
    scores = pd.read_csv("results/report/scores.csv").set_index(["method", "grid", "seed"]).test_solved_percent
    assert (len(scores), scores["pse", "wide", 5]) == (8, 100)
    assert [imread(path).std() > 0 for path in Path("results/report").glob("map-*.png")] == [True, True]


def test_only_the_unchanged_paper_preset_is_compared_with_the_paper():
    percents = [70, 95, 99]
    for fields in ({"preset": "paper"}, {"preset": "paper", "overrides": {"steps": 5}}, {"preset": "fast"}):
        store_results(dict(enumerate(percents)), **fields)
    published_sample = 87.0 + 10.1 * zscore(np.arange(100), ddof=1)
    low, high = ttest_ind(percents, published_sample, equal_var=False).confidence_interval()
    assert make_report().count(escape_markdown(f"+1.0 [{low:.1f}, {high:.1f}]")) == 1


def test_device_is_named_only_where_it_tells_two_rows_apart():
    for method, device, percent in [("pse", "cpu", 10), ("pse", "cuda", 20), ("imitation", "cuda", 5)]:
        store_results({0: percent}, method, device=device)
    page = make_report()
    assert all(row in page for row in ("| pse | 10.0,", "| pse --device cuda | 20.0,", "| imitation | 5.0,", "+15.0"))
    scores = pd.read_csv("results/report/scores.csv")
    assert dict(zip(scores.test_solved_percent, scores.device, strict=True)) == {10: "cpu", 20: "cuda", 5: "cuda"}


def test_stored_hyperparameter_that_no_preset_has_is_printed():
    config = GRID.make_config("pse")
    config.settings["recipe"]["momentum"] = 0.5
    evaluation = evaluate_policy(lambda frames: np.zeros(len(frames), int), config, 0)
    ResultDirectory.locate(config, Path("results")).save(0, evaluation | {"seconds": 1})
    assert "| pse --momentum 0.5 |" in make_report()


@pytest.mark.parametrize(
    "text",
    ["__init__", "_x_", "a__b__c", "___", "**a**", "<b>|`x`", "[a](b)", "$x$ ~~y~~", "&amp;", "\\*", "www.example.com"],
)
def test_escaped_text_renders_as_itself(text):
    (inline,) = MarkdownIt().enable("strikethrough").parseInline(escape_markdown(text))
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_csv_has_clean_values_and_no_formulas(run_command):
    write_file("=a|$^$.py", "def train(demonstrations, env, seed, text, shift, split): return lambda _: [0]")
    run_command("bandit --method '=a|$^$.py' --param text=@x,plain shift=-1 split=[1,2]")
    run_command("bandit --method scaled --factor 3")
    assert r"=a\|\$^\$:train" in make_report()
    scores = pd.read_csv("results/report/scores.csv").sort_values(["method", "text"])
    assert json.loads(scores.method.iloc[0]) == "=a|$^$:train"
    assert scores.text.iloc[:2].tolist() == ['"@x"', "plain"]
    assert scores["shift"].iloc[:2].tolist() == [-1, -1]
    assert (scores.param_split.iloc[0], scores.split.iloc[0]) == ("[1, 2]", "test")
    assert (scores.variant.iloc[2], scores.factor.iloc[2]) == ("factor=3.0", 3)
    assert not any(isinstance(cell, str) and cell[0] in "=+-@'" for cell in scores.to_numpy().flat)


def test_saved_networks_are_embedded_and_the_archive_keeps_the_points(run_command, monkeypatch):
    umap = ModuleType("umap")  # UMAP itself takes half a minute to compile.
    umap.__spec__ = ModuleSpec("umap", None)
    umap.UMAP = lambda **_: SimpleNamespace(fit_transform=lambda representations: representations[:, :2])
    monkeypatch.setitem(sys.modules, "umap", umap)
    run_command(f"grid {TINY_GRID} --save-models")
    assert main(["results", "--out", "first", "--pack"]) == 0
    assert main(["first/report", "--out", "second"]) == 0
    for name in ("report.md", "report/scores.csv", "report/embeddings.png"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()


@pytest.mark.slow
def test_published_page_matches_the_committed_records(monkeypatch):
    monkeypatch.setattr("benchmarks.report.page.save_figure", skip_figure)
    assert main([str(DOCS / "results"), "--out", "results.md"]) == 0
    for name in ("results.md", "results/scores.csv"):
        assert Path(name).read_text(encoding="utf-8") == (DOCS / name).read_text(encoding="utf-8")


def test_existing_files_are_not_overwritten_and_invalid_input_is_named(capsys):
    def get_error(*argv):
        assert main(argv) == 2
        return capsys.readouterr().err

    assert "there is no" in get_error("missing")
    assert "holds no results" in get_error(".")
    write_file("notes.md", "mine")
    assert "neither a results directory nor an archive" in get_error("notes.md")
    store_results({0: 1})
    assert "is not an earlier report" in get_error("results", "--out", "notes.md")
    write_file("paper/metrics.png", "mine")
    assert "could be lost" in get_error("results", "--out", "paper.md")


def test_archive_is_replaced_only_by_one_with_all_its_runs(run_command, capsys):
    for seed in (0, 1):
        run_command(f"bandit --method plain --first-seed {seed}")
        make_report("--pack")
    next(Path().rglob("seed-0000.json")).unlink()
    assert main(["results", "--pack"]) == 2
    assert "1 of the runs" in capsys.readouterr().err
    assert "n = 2" in make_report("results/report/records.jsonl.xz", "--pack")


def test_links_are_followed_and_unreadable_files_are_left_out(capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.grid.embeddings.find_spec", bool)
    directory = store_results({0: 1}, output_directory="elsewhere")
    directory.get_file(0, ".pt").write_text("truncated")
    directory.get_file(1).symlink_to("missing")
    Path("results").mkdir()
    Path("results/grid").symlink_to("../elsewhere/grid")
    assert "n = 1" in make_report()
    assert re.search("seed-0001.json.*\n.*seed-0000.pt", capsys.readouterr().err)


@pytest.mark.slow
def test_loading_takes_under_5_kilobytes_a_record():
    store_results(dict.fromkeys(range(1000), 50))
    code = (
        "import pathlib, tracemalloc; from benchmarks.report.loading import load_result_sets; tracemalloc.start(); "
        "load_result_sets([pathlib.Path('results')]); print(tracemalloc.get_traced_memory()[1])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 1000 * 5000
