"""The speed benchmark's arithmetic, and that its baselines compute the same values. Nothing here asserts a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from benchmarks.speed import command, tensors, timing
from benchmarks.speed.timing import Case, Work, measure_case
from pse_agents import contrastive_metric_loss, multi_positive_loss


@pytest.fixture
def make_work(monkeypatch):
    """Returns a function that makes a workload which advances a fake clock."""
    durations = []
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(durations)))
    return lambda name, seconds, units: Work(name, lambda: durations.append(seconds), units)


def test_timing_is_for_one_unit_of_work(make_work):
    result = measure_case(Case(make_work("actual", 0.04, 4), make_work("reference", 3, 0.5)))
    assert (result.seconds, result.baseline_seconds, result.ratio) == pytest.approx((0.01, 6, 600))


def test_case_marked_once_runs_one_time(make_work):
    assert measure_case(Case(make_work("actual", 8, 4), once=True)).seconds == 2
    assert timing.time.perf_counter() == 8


def test_reference_losses_match_the_library():
    torch.manual_seed(0)
    x, y = torch.randn(2, 9, 4)
    distances = torch.rand(9, 9)
    torch.testing.assert_close(tensors.compute_reference_cme(x, y, distances), contrastive_metric_loss(x, y, distances))
    torch.testing.assert_close(
        tensors.compute_reference_multi_positive(x, distances), multi_positive_loss(x, distances)
    )


def test_command_prints_each_timing_and_its_ratio(make_work, monkeypatch, capsys):
    monkeypatch.setattr(command, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(
        tensors, "iterate_cases", lambda: [Case(make_work("loss", 0.5, 1), make_work("reference", 2, 1))]
    )
    assert command.main(["--only", "Tensors", "--json"]) == 0
    line = json.loads(capsys.readouterr().out)
    assert (line["section"], line["name"], line["seconds"], line["ratio"]) == ("tensors", "loss", 0.5, 4)
    assert command.main(["--only", "tensors"]) == 0
    assert "loss 500 ms 0 reference 2 s 4x" in " ".join(capsys.readouterr().out.split())


def test_unknown_section_lists_the_choices(capsys):
    assert command.main(["--only", "gpu"]) == 2
    assert "envs, rollouts" in capsys.readouterr().err
