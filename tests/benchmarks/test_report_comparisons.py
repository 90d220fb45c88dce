"""The report's probabilities of improvement and performance profiles, and its scores in pandas."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.harness.store import ResultDirectory
from benchmarks.registry import BENCHMARKS
from benchmarks.report import load_scores
from benchmarks.report.command import main
from benchmarks.report.profiles import MAX_LINES
from tests.benchmarks.commands import write_file

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def figures(monkeypatch, tmp_path):
    """The figures of the report by file name. They are not rendered."""
    monkeypatch.chdir(tmp_path)
    saved = {}
    monkeypatch.setattr("benchmarks.report.page.save_figure", lambda figure, path: saved.update({path.name: figure}))
    return saved


def store_scores(benchmark_name, method, values, **fields):
    config = BENCHMARKS[benchmark_name].make_config(method, **fields)
    directory = ResultDirectory.locate(config, Path("results"))
    for seed, value in enumerate(values):
        directory.save(seed, {"scores": dict.fromkeys(config.score_names, value), "seconds": 1})


def make_report():
    assert main(["results"]) == 0
    return Path("results/report.md").read_text(encoding="utf-8")


def get_profile_value(line, threshold):
    """Return the height of a step line, whose positions ascend or descend, at `threshold`."""
    positions, fractions = line.get_data()
    direction = np.sign(positions[-1] - positions[0])
    return fractions[np.searchsorted(direction * positions, direction * threshold) - 1]


def test_columns_are_averaged_and_pooled_with_equal_weights(figures):
    store_scores("rl", "ppo", [10, 20], grid="wide")
    store_scores("rl", "ppo", [50, 60], grid="narrow")
    store_scores("rl", "ppo-pse", [30, 40], grid="wide")
    store_scores("rl", "ppo-pse", [10, 10, 10, 60], grid="narrow")
    assert re.search(r"\| ppo-pse \| ppo \| 1.00 \\\[1.00, 1.00\\\] \| 0.19 \\\[.*\| 0.59 \\\[", make_report())
    wide, _, pooled = figures["profiles-reinforcement-learning-test.png"].axes
    assert [get_profile_value(line, 15) for line in wide.lines] == [0.5, 1]
    assert [get_profile_value(line, 35) for line in pooled.lines] == [0.5, 0.375]


def test_lower_error_wins_and_unstable_run_is_worst(figures):
    store_scores("lqr", "overparametrized", [20, 30])
    store_scores("lqr", "pse", [0.01, 0.02, 25, None])
    assert "| pse | overparametrized | 0.62 \\[" in make_report()
    (axes,) = figures["profiles-lqr-test.png"].axes
    assert axes.get_xscale() == "log"
    assert [get_profile_value(axes.lines[1], threshold) for threshold in (0.009, 0.015, 1, 29)] == [0, 0.25, 0.5, 0.75]
    assert load_scores().test_error.tolist().count(np.inf) == 1


@pytest.mark.parametrize(("values", "expected"), [([None, None], 0), ([0, 0], 1)])
def test_profile_of_equal_runs_is_plotted(values, expected, figures):
    store_scores("lqr", "pse", values)
    make_report()
    figure = figures["profiles-lqr-test.png"]
    figure.savefig(io.BytesIO(), dpi=20)
    assert figure.axes[0].lines[0].get_ydata().max() == expected


def test_sweep_is_split_into_figures_until_the_preset_has_run(figures):
    for steps in range(1, MAX_LINES + 2):
        store_scores("lqr", "pse", [1, 2], overrides={"steps": steps})
    make_report()
    assert [len(figure.axes[0].lines) for figure in figures.values()] == [MAX_LINES, 1]
    figures.clear()
    store_scores("lqr", "pse", [1, 2])
    make_report()
    assert [[text.get_text() for text in figure.legends[0].texts] for figure in figures.values()] == [["pse"]]


def test_load_scores_equals_csv_without_its_quoting(run_command):
    write_file("mine.py", "def train(demonstrations, env, seed, text, sizes): return lambda _: [seed]")
    run_command("bandit --method mine.py --param text=@x sizes=[1,2] --seeds 2")
    assert main(["results", "--pack"]) == 0
    expected = pd.read_csv("results/report/scores.csv").replace('"@x"', "@x")
    actual = load_scores("results/report/records.jsonl.xz")
    assert actual.test_error.tolist() == [4, 3]
    assert actual.to_csv() == expected.to_csv()
    with pytest.raises(ValueError, match="there is no missing"):
        load_scores("missing")


@pytest.mark.slow
def test_pandas_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    (code,) = re.findall(r"```py\n(.*?)```", Path("docs/report.md").read_text(encoding="utf-8"), re.DOTALL)
    variables = {}
    exec(code, variables)
    assert not variables["scores"].duplicated(["method", "augment", "grid", "seed"]).any()
    low, high = variables["improvement"].interval
    assert 0.5 < low < variables["improvement"].center < high < 1
