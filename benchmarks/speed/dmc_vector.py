"""Times the native vector environment of DM Control against `SyncVectorEnv`, on all cores.

Mesa fixes its number of threads for each process, so these environments run in a worker process.
"""

import os
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import lru_cache, partial
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym

from benchmarks.speed.dmc_frames import cache_training_frames
from benchmarks.speed.envs import make_vector_stepper
from benchmarks.speed.timing import Case, Work
from pse_envs.dmc.settings import PAPER_TASKS

NUM_ENVS = 16
MEMORY_NUM_ENVS = 64
STEP_COUNT = 2


def iterate_vector_cases(video_directory: Path) -> Iterator[Case]:
    """Yield a step of `NUM_ENVS` sub-environments for each task, in front of the videos in `video_directory`."""
    # The peak memory of a spawned process includes that of its parent. A child of the fork server has only its own.
    with ProcessPoolExecutor(1, get_context("forkserver"), _enable_driver_threads) as executor:

        def run_in_worker(env_id: str, mode: str) -> None:
            executor.submit(_run_steps, env_id, mode, video_directory).result()

        megabytes = executor.submit(_measure_megabytes, PAPER_TASKS["walker-walk"].env_id, video_directory).result()
        for task in PAPER_TASKS.values():
            run_native = partial(run_in_worker, task.env_id, "vector_entry_point")
            run_sync = partial(run_in_worker, task.env_id, "sync")
            run_native()
            run_sync()
            yield Case(
                Work(f"{task.name}: a step of {NUM_ENVS} in make_vec, all cores", run_native, STEP_COUNT),
                Work("SyncVectorEnv", run_sync, STEP_COUNT),
                f"a process with {MEMORY_NUM_ENVS} peaks at {megabytes:.0f} MB" if task.name == "walker-walk" else "",
            )


def _enable_driver_threads() -> None:
    os.environ.pop("LP_NUM_THREADS", None)


def _measure_megabytes(env_id: str, video_directory: Path) -> float:
    cache_training_frames(video_directory, "fast")
    with closing(gym.make_vec(env_id, MEMORY_NUM_ENVS, backgrounds=video_directory)) as envs:
        make_vector_stepper(envs, STEP_COUNT)()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


@lru_cache(maxsize=2)
def _make_stepper(env_id: str, mode: str, video_directory: Path) -> Callable[[], None]:
    return make_vector_stepper(gym.make_vec(env_id, NUM_ENVS, mode, backgrounds=video_directory), STEP_COUNT)


def _run_steps(env_id: str, mode: str, video_directory: Path) -> None:
    _make_stepper(env_id, mode, video_directory)()
