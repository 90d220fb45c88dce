"""Running jobs in local worker processes, so that a job that kills its process fails alone."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Generator, Iterable
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle

from benchmarks.harness.context import MessageSender
from benchmarks.harness.jobs import Failure, Job, JobResults, run_job

POLL_SECONDS = 1
WORKER_DIED = Failure("its worker process died (a crash, or out of memory)")


def count_workers(job_count: int, run_count: int) -> int:
    """Return the number of workers for `run_count` runs, where a `job_count` of -1 means one for each core."""
    from joblib import cpu_count  # It respects a container's CPU quota, and is slow to import.

    return min(cpu_count() if job_count == -1 else job_count, run_count)


def run_locally(
    worker_count: int, jobs: Iterable[Job], handle_message: MessageSender
) -> Generator[tuple[Job, JobResults]]:
    """Yield each job with its results as it finishes. A job is taken from `jobs` only when a worker is free.

    The process pools of joblib and concurrent.futures stop all their workers when one dies, which loses the other
    jobs in flight. Here each worker has its own pipe.
    """
    pending_jobs = iter(jobs)
    idle_workers: list[_Worker] = []
    active_jobs: dict[_Worker, Job] = {}
    try:
        while True:
            while len(active_jobs) < worker_count and (job := next(pending_jobs, None)):
                free_indices = set(range(worker_count)) - {worker.index for worker in active_jobs}
                worker = idle_workers.pop() if idle_workers else _Worker(min(free_indices))
                active_jobs[worker] = job
                worker.submit(job)
            if not active_jobs:
                return
            wait([worker.connection for worker in active_jobs], POLL_SECONDS)
            for worker, job in list(active_jobs.items()):
                try:
                    results = worker.receive(handle_message)
                except EOFError, OSError:
                    worker.kill()
                    del active_jobs[worker]
                    yield job, job.fail(WORKER_DIED)
                    continue
                if results is not None:
                    del active_jobs[worker]
                    idle_workers.append(worker)
                    yield job, results
    finally:
        for worker in active_jobs:
            worker.kill()
        for worker in idle_workers:
            worker.connection.close()
        for worker in idle_workers:
            worker.process.join(POLL_SECONDS * 10)
            worker.kill()


class _Worker:
    def __init__(self, index: int) -> None:
        self.index = index
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=_serve_jobs, args=(child_connection, index))
        self.process.start()
        child_connection.close()

    def submit(self, job: Job) -> None:
        try:
            self.connection.send_bytes(cloudpickle.dumps(job))
        except OSError:
            self.process.kill()  # `receive` then reports the death.

    def receive(self, handle_message: MessageSender) -> JobResults | None:
        """Handle the waiting messages, and return the job's results if they are among them."""
        is_alive = self.process.is_alive()
        while self.connection.poll():
            message: Any = self.connection.recv()
            if isinstance(message, list):
                return message
            handle_message(message)
        if not is_alive:  # A process that it forked can keep the pipe open.
            raise EOFError
        return None

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


def _serve_jobs(connection: Connection, worker_index: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command handles Ctrl-C.
    os.environ["OMP_NUM_THREADS"] = "1"  # A worker has one core, also for libraries that a custom method loads.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Standard output is reserved for the command's results.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            job = pickle.loads(connection.recv_bytes())
        except EOFError:
            return
        results = run_job(job, connection.send, worker_index)
        sys.stdout.flush()
        connection.send(results)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
