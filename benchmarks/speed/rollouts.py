"""Timings of SB3's vector environments, and of rollouts on a complete split."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.speed.envs import STEP_COUNT
from benchmarks.speed.timing import Case, Work
from pse_agents import GymnasiumVecEnv, greedy_policy
from pse_envs import collect_demonstrations, evaluate, get_jumping_id


def iterate_cases() -> Iterator[Case]:
    """Yield the cases of this section."""
    env_id = get_jumping_id("narrow")
    for num_envs in (8, 32, 256):
        native_env = GymnasiumVecEnv(gym.make_vec(env_id, num_envs, autoreset_mode="SameStep"))
        dummy_env = make_vec_env(partial(gym.make, env_id), num_envs)
        yield Case(
            Work(f"jumping: a step of {num_envs} in GymnasiumVecEnv", make_sb3_stepper(native_env), STEP_COUNT),
            Work("SB3's make_vec_env", make_sb3_stepper(dummy_env), STEP_COUNT),
        )

    env = gym.make(env_id)
    select_expert_action = env.get_wrapper_attr("expert_action")
    yield Case(
        Work("evaluate: 268 tasks", partial(evaluate, predict_from_pixel, env)),
        Work("a loop over tasks", partial(run_task_loop, env, "test", select_pixel_action)),
    )
    wrapped_env = gym.wrappers.TransformObservation(env, np.copy, env.observation_space)
    yield Case(
        Work("evaluate: 268 tasks, through a user's wrapper", partial(evaluate, predict_from_pixel, wrapped_env)),
        Work("a loop over tasks", partial(run_task_loop, wrapped_env, "test", select_pixel_action)),
    )
    cnn_policy = greedy_policy(PPO("CnnPolicy", env, n_steps=64, seed=0, device="cpu"))
    yield Case(
        Work("evaluate: the same, with SB3's CNN", partial(evaluate, cnn_policy, wrapped_env)),
        Work(
            "a loop over tasks", partial(run_task_loop, wrapped_env, "test", lambda frame: cnn_policy(frame[None])[0])
        ),
        once=True,
    )
    yield Case(
        Work("collect_demonstrations: 286 tasks", partial(collect_demonstrations, env, "all")),
        Work("a loop over tasks", partial(run_task_loop, env, "all", lambda _: select_expert_action())),
    )


def predict_from_pixel(frames: Any) -> Any:
    """Jump in those of `frames` where one fixed pixel is white: a policy that takes almost no time."""
    return frames[:, 35, 8, 0] // 255


def select_pixel_action(frame: Any) -> Any:
    """Return the action of `predict_from_pixel` for one `frame`."""
    return predict_from_pixel(frame[None])[0]


def make_sb3_stepper(env: VecEnv) -> Callable[[], None]:
    """Return a function that takes `STEP_COUNT` batches of random binary actions in `env`."""
    env.seed(0)
    env.reset()
    action_batches = np.random.default_rng(0).integers(2, size=(STEP_COUNT, env.num_envs))

    def run_steps() -> None:
        for actions in action_batches:
            env.step(actions)

    return run_steps


def run_task_loop(env: gym.Env, split: str, select_action: Callable[[Any], Any]) -> list[Any]:
    """Return an episode of `select_action` on each task of `split`, run one at a time in `env`: the baseline."""
    episodes = []
    for task in env.get_wrapper_attr("splits")[split]:
        frame, _ = env.reset(options={"task": task})
        terminated = False
        steps = []
        while not terminated:
            action = select_action(frame)
            next_frame, reward, terminated, _, _ = env.step(action)
            steps.append((frame, action, reward))
            frame = next_frame
        episodes.append([np.array(column) for column in zip(*steps, strict=True)])
    return episodes
