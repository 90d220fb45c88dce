"""Training: the grid presets, the SB3 agents beside stock SB3, and the LQR methods."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from stable_baselines3.common.logger import Logger

from benchmarks.grid.imitation import iterate_training_steps
from benchmarks.harness.config import Config
from benchmarks.harness.jobs import Failure, Job, run_job
from benchmarks.jumping.protocol import collect_demonstrations, make_training_env
from benchmarks.registry import GRID, LQR, RL
from benchmarks.rl.agents import make_agent
from benchmarks.speed.timing import Case, Work

AGENT_STEP_COUNT = 6144
GRID_STEP_COUNT = 25


def iterate_cases() -> Iterator[Case]:
    """Yield the cases of this section."""
    for augment in ("randconv", "shift", "none"):
        run = partial(_run_seed, GRID.make_config("pse", augment=augment))
        yield Case(Work(f"grid: a fast seed of pse, --augment {augment}", run), once=augment != "randconv")
    yield Case(
        _make_paper_steps("grid: a paper step of pse + randconv", use_patches=True),
        _make_paper_steps("whole images", use_patches=False),
    )

    for method in ("ppo", "dqn"):
        work = _make_agent_steps(f"{method}-pse", f"PSE{method.upper()}: 1000 steps")
        yield Case(work, _make_agent_steps(method, "stock SB3"))

    for method, description in (("pse-weighting", "a pse-weighting seed"), ("pse", "a pse seed of 10 steps")):
        for distractors in (10_000, 100_000):
            config = LQR.make_config(method, distractors=distractors, overrides={"steps": 10})
            yield Case(Work(f"LQR: {description}, {distractors:,} distractors", partial(_run_seed, config)))


def _run_seed(config: Config[Any]) -> None:
    (result,) = run_job(Job(config, seeds=[0], run_indices=[0]), lambda _: None)
    if isinstance(result, Failure):
        raise RuntimeError(result.traceback)


def _make_paper_steps(name: str, use_patches: bool) -> Work:
    config = GRID.make_config("pse", preset="paper")
    demonstrations = collect_demonstrations(make_training_env(config, 0), config, 0)
    steps = iterate_training_steps([demonstrations], config.hyperparameters, [0], "cpu", use_patches)
    deque(islice(steps, GRID_STEP_COUNT), 0)  # oneDNN compiles its kernels.
    return Work(name, lambda: deque(islice(steps, GRID_STEP_COUNT), 0), GRID_STEP_COUNT)


def _make_agent_steps(method: str, name: str) -> Work:
    """Return the RL benchmark's training at a learning rate of 0, so that both sides keep seeing similar episodes."""
    config = RL.make_config(method, overrides={"learning_rate": 0.0})
    env = make_training_env(config, 0)
    agent = make_agent(config, collect_demonstrations(env, config, 0), env, 0)
    agent.set_logger(Logger(None, []))
    return Work(name, partial(agent.learn, AGENT_STEP_COUNT, reset_num_timesteps=False), AGENT_STEP_COUNT / 1000)
