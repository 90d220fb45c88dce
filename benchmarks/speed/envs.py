"""Timings of steps in the jumping and LQR environments."""

from collections.abc import Callable, Iterator

import gymnasium as gym

from benchmarks.speed.timing import Case, Work
from pse_envs import LQR_ID, get_jumping_id

STEP_COUNT = 60


def iterate_cases() -> Iterator[Case]:
    """Yield the cases of this section."""
    env_ids = {
        "jumping": get_jumping_id("narrow"),
        "colored jumping": get_jumping_id("random", colored=True),
        "LQR": LQR_ID,
    }
    for name, env_id in env_ids.items():
        yield Case(Work(f"{name}: a step of gym.make", make_stepper(gym.make(env_id)), STEP_COUNT))
        for num_envs in (1, 50, 4096):
            step_native = make_vector_stepper(gym.make_vec(env_id, num_envs), STEP_COUNT)
            sync_step_count = min(STEP_COUNT, 20_000 // num_envs)
            step_sync = make_vector_stepper(gym.make_vec(env_id, num_envs, "sync"), sync_step_count)
            yield Case(
                Work(f"{name}: a step of {num_envs:,} in make_vec", step_native, STEP_COUNT),
                Work("SyncVectorEnv", step_sync, sync_step_count),
            )


def make_stepper(env: gym.Env, step_count: int = STEP_COUNT) -> Callable[[], None]:
    """Return a function that takes `step_count` random actions in `env`, and resets it at the end of an episode."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(step_count)]

    def run_steps() -> None:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return run_steps


def make_vector_stepper(envs: gym.vector.VectorEnv, step_count: int) -> Callable[[], None]:
    """Return a function that takes `step_count` batches of random actions in `envs`."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    action_batches = [envs.action_space.sample() for _ in range(step_count)]

    def run_steps() -> None:
        for actions in action_batches:
            envs.step(actions)

    return run_steps
