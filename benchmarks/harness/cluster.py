"""Running jobs on an existing Dask cluster. Results return to the command, so no disk has to be shared."""

import hashlib
import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import cloudpickle

from benchmarks.harness.context import MessageSender
from benchmarks.harness.errors import UsageError
from benchmarks.harness.jobs import Failure, Job, JobResults, RunResult, run_job
from benchmarks.harness.snapshot import PACKAGE_DIRECTORIES

CONNECT_TIMEOUT_SECONDS = 5
MAX_BYTES_IN_FLIGHT = 2 * 2**30
WORKERS_DIED = Failure("every worker that tried it died (a crash, or out of memory)")

# Runs use PyTorch's global random number generator, so the threads of one worker must not run two at once.
_worker_lock = threading.Lock()


@cache
def compute_code_digest() -> str:
    """Return a digest of the project's source, which tells two checkouts of the same version apart."""
    digest = hashlib.sha256()
    for directory in PACKAGE_DIRECTORIES:
        for path in sorted(directory.rglob("*.py")):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:10]


@contextmanager
def connect_cluster(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`.

    Raises:
        UsageError: If Dask is missing, the scheduler is unreachable, or a worker has another version of pse.
    """
    if not find_spec("distributed"):
        raise UsageError('--scheduler needs Dask: run pip install ".[cluster]" in a clone of pse')
    from distributed import Client

    try:
        client = Client(address.strip(), timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"cannot reach a Dask scheduler at {address!r} ({error}): give it as tcp://HOST:PORT"
        raise UsageError(message) from None
    with client:
        for worker, problem in client.run(_make_entry_point(), compute_code_digest()).items():
            if problem:
                raise _make_version_error(f"worker {worker}", problem)
        thread_counts = client.nthreads()
        if not thread_counts:
            print("The cluster has no workers yet: waiting for them.", file=sys.stderr)
        elif max(thread_counts.values()) > 1:
            print("A worker runs one seed at a time: start them with --nthreads 1, one for each core.", file=sys.stderr)
        yield client


def run_on_cluster(
    client: Any, jobs: Iterable[Job], handle_message: MessageSender
) -> Generator[tuple[Job, JobResults]]:
    """Yield each job with its results as it finishes. Dask reassigns the jobs of a worker that dies."""
    from distributed import KilledWorker, as_completed

    entry_point = _make_entry_point()
    topic = f"pse-{uuid.uuid4().hex}"
    client.subscribe_topic(topic, lambda event: handle_message(pickle.loads(event[1]["message"])))
    pending_jobs = enumerate(jobs)
    futures = as_completed(loop=client.loop)
    submitted: dict[Any, tuple[Job, int]] = {}
    bytes_in_flight = 0
    while True:
        while bytes_in_flight < MAX_BYTES_IN_FLIGHT and (item := next(pending_jobs, None)):
            index, job = item
            if job.workspace:  # The worker may not see the command's disk.
                job = replace(job, trained_model=job.workspace.find_trained_model())
            payload = cloudpickle.dumps(job)
            future = client.submit(entry_point, compute_code_digest(), payload, topic, pure=False, priority=-index)
            submitted[future] = job, len(payload)
            futures.add(future)
            bytes_in_flight += len(payload)
        if not submitted:
            return
        future = next(futures)
        job, byte_count = submitted.pop(future)
        bytes_in_flight -= byte_count
        if future.cancelled():
            raise UsageError("the connection to the scheduler was lost. Finished seeds are saved")
        try:
            results = future.result()
        except KilledWorker:
            results = job.fail(WORKERS_DIED)
        if isinstance(results, str):
            raise _make_version_error("a worker", results)
        yield job, results
        if job.workspace and all(isinstance(result, RunResult) for result in results):
            client.run(job.workspace.remove, on_error="ignore")  # The command has saved the result by now.


def run_serialized_job(payload: bytes, topic: str) -> JobResults:
    """Run a job on a Dask worker, and publish its messages under `topic`."""
    from distributed import get_worker

    job = pickle.loads(payload)
    with _worker_lock:
        return run_job(job, lambda message: get_worker().log_event(topic, {"message": pickle.dumps(message)}))


def _make_entry_point() -> Callable[..., Any]:
    """Return a function that is pickled by value, so that it can report a worker on which pse is missing."""

    def run_on_worker(expected_digest: str, payload: bytes | None = None, topic: str = "") -> Any:
        try:
            cluster = import_module("benchmarks.harness.cluster")
            digest = cluster.compute_code_digest()
        except (ImportError, AttributeError) as error:
            return f"cannot import this version of pse ({error})"
        if digest != expected_digest:
            return f"has another version of pse (its source digest is {digest}, not {expected_digest})"
        return payload and cluster.run_serialized_job(payload, topic)

    return run_on_worker


def _make_version_error(worker: str, problem: str) -> UsageError:
    return UsageError(f"{worker} {problem}: install the same version on every worker, and restart them")
