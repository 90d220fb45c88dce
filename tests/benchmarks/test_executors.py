"""Real worker processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from tests.benchmarks.commands import TINY_GRID, read_records, write_file

UNRELIABLE_METHOD = """
    import os
    import signal

    def train(demonstrations, env, seed):
        os.system("echo printed by a child process")
        if seed == 1:
            raise FloatingPointError("it diverged")
        if seed == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return lambda observations: [seed]
"""


@pytest.mark.parametrize("options", ["--jobs 1 --seeds 3", pytest.param("--jobs 2 --seeds 5", marks=pytest.mark.slow)])
def test_exception_or_dead_worker_fails_only_its_seed(run_command, options):
    write_file("method.py", UNRELIABLE_METHOD)
    output = run_command(f"bandit --method method.py {options} --json", status=1, use_workers=True)
    assert output.row["failed_seeds"] == [1, 2]
    assert output.row["test_error"] == ([4] if "3" in options else [4, 1, 0])
    assert "seed 1 failed: FloatingPointError: it diverged" in output.stderr
    assert "seed 2 failed: its worker process died" in output.stderr
    assert "Traceback" not in output.stderr
    assert "Traceback" in Path(output.row["folder"], "seed-0001.failed.txt").read_text()


@pytest.mark.slow
def test_custom_method_cannot_change_the_state_of_another_methods_process(run_command):
    source = """
        import os

        def train(demonstrations, env, seed):
            previous = os.environ.get("LAST_METHOD", __name__)
            os.environ["LAST_METHOD"] = __name__
            return lambda observations: [previous != __name__]
    """
    write_file("first.py", source)
    write_file("second.py", source)
    output = run_command("bandit --method first.py second.py --seeds 2 --jobs 1 --json", use_workers=True)
    assert [row["test_error"] for row in output.rows] == [[4, 4], [4, 4]]


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_stopped_command_keeps_seeds_that_equal_those_of_one_job(run_command, signal_number, request):
    options = f"{TINY_GRID} --split validation --save-models"
    process = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.grid", *options.split(), "--seeds", "2000", "--jobs", "2"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell passes on SIG_IGN.
    )
    request.addfinalizer(process.kill)
    while len(list(Path().rglob("seed-000[01].json"))) < 2:
        assert process.poll() is None
        time.sleep(0.1)
    if signal_number == signal.SIGINT:
        os.killpg(process.pid, signal_number)
    else:
        process.kill()
    stderr = process.communicate(timeout=30)[1]  # This returns only when the workers have exited too.
    assert "Traceback" not in stderr
    assert process.returncode == (130 if signal_number == signal.SIGINT else -signal.SIGKILL)

    assert "2 already done, 0 to do" in run_command(f"grid {options} --seeds 2").stderr
    run_command(f"grid {options} --seeds 2 --out serial")
    assert [record["scores"] for record in read_records("serial")] == [
        record["scores"] for record in read_records()[:2]
    ]
    for name in ("seed-0000.pt", "seed-0001.pt"):
        parallel, serial = (torch.load(path)["weights"] for path in Path().rglob(name))
        torch.testing.assert_close(parallel, serial, rtol=0, atol=0)
