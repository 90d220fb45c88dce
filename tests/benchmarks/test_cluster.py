"""A real Dask scheduler and two worker processes, over loopback."""

import socket
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from tests.benchmarks.commands import TINY_GRID, read_records, write_file
from tests.benchmarks.test_harness import read_tensorboard_log


@pytest.fixture(scope="module")
def address():
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


@pytest.mark.slow
def test_results_equal_those_of_a_local_run(address, run_command):
    command = f"grid {TINY_GRID} --seeds 3 --curves --split validation"
    run_command(f"{command} --out local")
    assert "--nthreads 1" in run_command(f"{command} --scheduler {address} --tensorboard logs").stderr
    local, remote = (
        [(item["curve"], item["outcomes"]) for item in read_records(name)] for name in ("local", "results")
    )
    assert len(local) == 3
    assert local == remote
    log = read_tensorboard_log(next(Path("logs").rglob("seed-0000")))
    assert [value for _, value in log["loss"]] == pytest.approx(local[0][0]["loss"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["grid --split validation", "rl --split validation", "lqr --distractors 20", "dmc --size 16 --episodes 1"],
)
def test_custom_method_runs_on_workers_that_lack_its_files(address, run_command, command):
    source = """
        import shutil
        import numpy as np

        def train(demonstrations, env, seed, value):
            from helper import make_actions
            shutil.rmtree(__file__.removesuffix("mine.py"), ignore_errors=True)
            return lambda batch: make_actions((len(batch), *env.action_space.shape), value)
    """
    rows = []
    for options in (f"--scheduler {address}", "--out local"):
        write_file("lab/mine.py", source)
        write_file("lab/helper.py", "from numpy import full as make_actions")
        row = run_command(f"{command} --method lab/mine.py --param value=0 --seeds 2 --json {options}").row
        rows.append(row | {"folder": None})
    assert rows[0] == rows[1]
    assert rows[0]["seeds"] == [0, 1]


@pytest.mark.slow
def test_dependency_model_reaches_the_workers(address, run_command):
    options = "--size 16 --episodes 1 --pairs 1 --teacher-steps 4 --steps 2 --rounds 0 --split validation"
    rows = run_command(f"dmc --method student {options} --scheduler {address} --json").rows
    assert [(row["method"], row["seeds"]) for row in rows] == [("teacher", [0]), ("student", [0])]


@pytest.mark.slow
def test_worker_with_other_code_is_an_error(address, run_command, monkeypatch):
    monkeypatch.setattr("benchmarks.harness.cluster.compute_code_digest", lambda: "newer")
    assert "has another version of pse" in run_command(f"grid --scheduler {address}", status=2).stderr


@pytest.mark.slow
def test_seed_of_a_killed_worker_runs_on_another(address, run_command):
    source = """
        import os
        import signal
        from pathlib import Path

        def train(demonstrations, env, seed):
            marker = Path(__file__).with_name("killed")
            if seed == 2 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return lambda observations: [seed]
    """
    write_file("mine.py", source)
    row = run_command(f"bandit --method mine.py --seeds 5 --scheduler {address} --json").row
    assert Path("killed").exists()
    assert row["test_error"] == [4, 3, 2, 1, 0]
    with Client(address) as client:
        client.wait_for_workers(2)  # The cluster then closes cleanly.


def test_unreachable_scheduler_prints_one_line(run_command, monkeypatch):
    monkeypatch.setattr("benchmarks.harness.cluster.CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        output = run_command(f"grid --scheduler 127.0.0.1:{closed_socket.getsockname()[1]}", status=2)
    (line,) = output.stderr.splitlines()
    assert "cannot reach a Dask scheduler" in line
