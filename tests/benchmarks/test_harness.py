"""The harness, on the toy benchmark in bandit.py."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from benchmarks.__main__ import main as list_benchmarks
from benchmarks.harness.cli import run_benchmark
from benchmarks.harness.parser import list_benchmark_arguments, list_common_arguments, list_hyperparameter_arguments
from benchmarks.registry import BENCHMARKS
from benchmarks.report.command import main as report
from tests.benchmarks import bandit
from tests.benchmarks.commands import get_baseline_command, read_records, write_file


def read_tensorboard_log(directory):
    accumulator = EventAccumulator(str(directory)).Reload()
    return {
        tag: [(event.step, make_ndarray(event.tensor_proto).item()) for event in accumulator.Tensors(tag)]
        for tag in accumulator.Tags()["tensors"]
    }


def test_new_benchmark_gets_command_resume_json_and_report(run_command):
    assert len(Path(bandit.__file__).read_text().splitlines()) < 60
    assert "0 already done, 4 to do" in run_command("bandit --seeds 2").stderr
    output = run_command("bandit --seeds 3 --json", save_figures=True)
    assert "4 already done, 2 to do" in output.stderr
    assert {row["method"]: row["test_error"] for row in output.rows} == {"plain": [4, 3, 2], "scaled": [4, 2, 0]}
    assert len(list(Path("results").rglob("curves.png"))) == 2

    assert report(["results"]) == 0
    page = Path("results/report.md").read_text()
    assert "| scaled | 2.0 (2.0), n = 3 |" in page
    assert r"| -1.0 \[-2.0, 0.0\] |" in page
    assert pd.read_csv("results/report/scores.csv").groupby("method").test_error.mean().tolist() == [3, 2]


def test_record_describes_how_it_was_made(run_command):
    run_command("bandit --method scaled --first-seed 3")
    (record,) = read_records()
    assert (record["format"], record["study"], record["seed"]) == (1, "bandit", 3)
    assert record["settings"]["recipe"] == {"factor": 2}
    assert record["versions"]["numpy"] == np.__version__
    assert record["seconds"] >= record["training_seconds"] > 0


def test_sweep_runs_every_combination_and_csv_has_varying_columns(run_command):
    output = run_command("bandit --first-seed 1 --factor 1,2 4 --offset 1 2 --json")
    errors = {(row["offset"], row["recipe"].get("factor")): row["test_error"][0] for row in output.rows}
    assert errors == {
        (offset, factor): abs(3 + offset - (factor or 1)) for offset in (1, 2) for factor in (None, 1, 2, 4)
    }
    assert ["scaled", "2.0", "4.0", "1", "1.0"] in [line.split()[:5] for line in output.stderr.splitlines()]
    assert report(["results"]) == 0
    scores = pd.read_csv("results/report/scores.csv").dropna(subset="factor")
    assert (scores.test_error == (3 + scores.offset - scores.factor).abs()).all()
    assert len(scores) == 6


def test_baseline_is_shown_if_stored_and_otherwise_its_command(run_command):
    command = "bandit --method scaled --factor 3 --offset 5 --first-seed 2 --out 'my results'"
    run_command(get_baseline_command(run_command(command)))
    lines = run_command(command).stdout.splitlines()
    assert [line.split()[0] for line in lines if " 5.0 " in line] == ["scaled", "plain"]
    assert not any("python -m" in line for line in lines)


def test_only_equal_settings_and_version_are_reused(run_command):
    assert "1 to do" in run_command("bandit --method scaled").stderr
    assert "0 to do" in run_command("bandit --method SCALED --factor 2 --jobs 2").stderr
    assert "1 to do" in run_command("bandit --method scaled --factor 3").stderr
    BENCHMARKS["bandit"] = type(bandit.BENCHMARK)(**vars(bandit.BENCHMARK) | {"version": 2})
    assert "1 to do" in run_command("bandit --method scaled").stderr


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[:40],
        lambda content: b"",
        lambda content: b"\xff\xfe\x00junk",
        lambda content: b"[]",
        lambda content: b'{"format": 1}',
        lambda content: content.replace(b'"test_error": 3.0', b'"test_error": 0.0'),
        lambda content: next(Path().rglob("seed-0000.json")).read_bytes(),
    ],
)
def test_corrupt_record_is_named_and_run_again(run_command, corrupt):
    command = "bandit --method plain --seeds 2 --json"
    path = Path(run_command(command).row["folder"], "seed-0001.json")
    path.write_bytes(corrupt(path.read_bytes()))
    output = run_command(command)
    assert f"{path} is corrupt" in output.stderr
    assert output.row["test_error"] == [4, 3]
    assert "0 to do" in run_command(command).stderr


def test_reformatted_record_and_stray_file_are_accepted(run_command):
    path = Path(run_command("bandit --method plain --json").row["folder"], "seed-0000.json")
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    path.with_name(".DS_Store").write_text("junk")
    assert "0 to do" in run_command("bandit --method plain").stderr


def test_record_of_newer_format_is_not_overwritten(run_command):
    path = Path(run_command("bandit --method plain --json").row["folder"], "seed-0000.json")
    path.write_text('{"format": 2}')
    assert "newer pse" in run_command("bandit --method plain", status=2).stderr
    assert path.read_text() == '{"format": 2}'


def test_unwritable_output_directory_is_an_error_before_training(run_command):
    Path("results").write_text("a file")
    assert "choose another --out" in run_command("bandit", status=2).stderr


def test_tensorboard_gets_points_before_training_ends(run_command):
    source = """
        from pathlib import Path

        def train(demonstrations, env, seed, run_context):
            run_context.add_curve_point(5, lambda observations: [1], loss=0.5)
            assert b"test_error" in next(Path("logs").rglob("events.*")).read_bytes()
            return lambda observations: [2]
    """
    write_file("method.py", source)
    directory = Path(run_command("bandit --method method.py --tensorboard logs --json").row["folder"])
    log = read_tensorboard_log(Path("logs/bandit", directory.name, "seed-0000"))
    assert (log["loss"], log["test_error"], log["final/test_error"]) == ([(5, 0.5)], [(5, 3)], [(5, 2)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method ppo", "choose from plain, scaled"),
        ("--method", "choose from plain, scaled"),
        ("--split train", "test, validation"),
        ("--seeds 0", "--seeds must be from 1"),
        ("--seeds 1.5", "--seeds must be an integer"),
        ("--first-seed -1", "--first-seed must be from 0"),
        ("--first-seed 4294967295 --seeds 2", "--first-seed must be from 0 to 4294967294"),
        ("--jobs 0", "--jobs"),
        ("--factor nan", "--factor must be above 0"),
        ("--factor big", "--factor must be a number"),
        ("--factor 0,5", "decimal point"),
        ("--factor 10,000", "ambiguous"),
        ("--method plain --factor 1", "needs --method scaled"),
        ("--device tpu", "cpu"),
        ("--param rate=1", "needs a custom method"),
        (f"--factor {' '.join(map(str, range(1, 101)))} --offset {' '.join(map(str, range(1, 101)))}", "the limit is"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_option_prints_one_line_and_writes_nothing(run_command, options, message):
    (line,) = run_command(f"bandit {options}", status=2).stderr.splitlines()
    assert message in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize("benchmark", BENCHMARKS.values(), ids=BENCHMARKS)
def test_help_shows_a_default_for_every_option(benchmark, capsys):
    with pytest.raises(SystemExit):
        run_benchmark(benchmark, ["--help"])
    text = " ".join(capsys.readouterr().out.replace("│", " ").split())
    groups = (list_common_arguments, list_benchmark_arguments, list_hyperparameter_arguments)
    assert text.count("(default: ") == sum(len(list_arguments(benchmark)) for list_arguments in groups)
    assert "(default: None)" not in text
    assert all(f"--{name} " in text for name in ("seeds", "first-seed", "split", "jobs", "scheduler", "out", "json"))


def test_package_command_lists_every_benchmark(capsys):
    assert list_benchmarks([]) == 0
    commands = [line.split()[2] for line in capsys.readouterr().out.splitlines() if line.startswith("python")]
    assert commands == [f"benchmarks.{name}" for name in ("grid", "rl", "lqr", "dmc", "transfer", "report", "speed")]
    assert list_benchmarks(["grid"]) == 2


@pytest.mark.slow
def test_two_commands_can_fill_one_directory_at_once(run_command, tmp_path):
    command = [sys.executable, "-m", bandit.__name__, "--seeds", "40", "--jobs", "1", "--json", "--out", tmp_path]
    root = Path(__file__).parents[2]
    processes = [subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    outputs = [process.communicate(timeout=120)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert outputs[0] == outputs[1] == run_command(f"bandit --seeds 40 --json --out {tmp_path}").stdout
