"""Fixtures and functions for running benchmark commands."""

import json
import pickle
import shlex
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import cloudpickle
import pytest

from benchmarks.harness.cli import run_benchmark
from benchmarks.harness.jobs import run_job
from benchmarks.registry import BENCHMARKS
from tests.benchmarks import bandit

TINY_GRID = "--steps 12 --channels 4 4 4 --hidden 8 --batch-size 16"


@dataclass
class CommandOutput:
    stdout: str
    stderr: str

    @property
    def rows(self):
        return list(map(json.loads, self.stdout.splitlines()))

    @property
    def row(self):
        (row,) = self.rows
        return row


def run_in_process(worker_count, jobs, handle_message):
    """Replaces the worker processes, each of which takes seconds to import PyTorch."""
    for job in jobs:
        yield job, run_job(pickle.loads(cloudpickle.dumps(job)), handle_message)


@pytest.fixture
def run_command(tmp_path, capsys, monkeypatch):
    """Returns a function that runs a benchmark command with one seed in `tmp_path`, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(BENCHMARKS, "bandit", bandit.BENCHMARK)

    def run(command, status=0, use_workers=False, save_figures=False):
        name, *argv = shlex.split(command)
        with monkeypatch.context() as patches:
            if not use_workers:
                patches.setattr("benchmarks.harness.runner.run_locally", run_in_process)
            if not save_figures:
                patches.setattr("benchmarks.harness.summary.resolve_name", lambda _: lambda *_: [])
            actual_status = run_benchmark(BENCHMARKS[name], ["--seeds", "1", *argv])
        output = CommandOutput(*capsys.readouterr())
        assert actual_status == status, output.stderr
        return output

    return run


def read_records(directory="results"):
    return [json.loads(path.read_text()) for path in sorted(Path(directory).rglob("seed-*.json"))]


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text))


def flip_middle_byte(path):
    """Corrupts the largest member of a ZIP archive. The middle of the file itself can be padding."""
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        member = max(archive.infolist(), key=lambda info: info.compress_size)
    header_size = 30 + sum(struct.unpack_from("<HH", content, member.header_offset + 26))
    content[member.header_offset + header_size + member.compress_size // 2] ^= 0xFF
    path.write_bytes(content)


def get_baseline_command(output):
    """Returns the command that `output` suggests, in the form that `run_command` takes."""
    (line,) = [line for line in output.stdout.splitlines() if "python -m benchmarks." in line]
    return line.strip().removeprefix("python -m benchmarks.")
