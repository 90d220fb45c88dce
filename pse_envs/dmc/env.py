"""Distracting DM Control as a Gymnasium environment."""

import os
from collections.abc import Collection
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pse_envs.core import SPLITS, TaskSampler
from pse_envs.dmc.backgrounds import Backgrounds, load_backgrounds
from pse_envs.dmc.distractions import parse_distractors, parse_scale
from pse_envs.dmc.gl import check_opengl
from pse_envs.dmc.physics import suite
from pse_envs.dmc.quality import DEFAULT_SIZE, QUALITIES
from pse_envs.dmc.renderer import Renderer
from pse_envs.dmc.settings import (
    ACTION_REPEATS,
    DEFAULT_ACTION_REPEAT,
    DIFFICULTIES,
    NO_VIDEO,
    TASKS_BY_DOMAIN,
    get_floor_alpha,
)
from pse_envs.dmc.simulation import Simulation, SimulationConfig, sample_episode_start
from pse_envs.rendering import RenderableEnv
from pse_envs.validation import check_flag, check_integer, check_seed, parse_choice, validate_action

MAX_SIZE = 4096
MAX_FRAME_STACK = 64
MAX_ACTION_REPEAT = 1000


class DistractingEnv(RenderableEnv):
    """A dm_control task with a video background, a displaced camera and perturbed colors.

    Actions are dm_control's, repeated for `action_repeat` control steps, and rewards are summed over the repeat.
    Observations are uint8 frames, by default of shape (size, size, 3). `info["task"]` is the name of the background
    video. Episodes are truncated at dm_control's time limit of 1000 control steps.

    After `reset(seed=s)`, states and rewards equal those of `suite.load(..., task_kwargs={"random": s})` under any
    distraction. A copy by `copy.deepcopy` or pickle continues the episode identically.

    Args:
        domain_name: A dm_control domain. The id sets it.
        task_name: A task of that domain. The id sets it.
        split: "train", "validation", "test" or "all": the videos that `reset` samples.
        difficulty: "paper", "easy", "medium", "hard" or "none".
        distractors: A subset of the difficulty's "background", "camera" and "color". None selects all.
        scale: The magnitude of the camera and color distractions, from 0 to 1. None selects the difficulty's.
        num_videos: The number of training videos. With 0, training has no background. None selects the difficulty's.
        dynamic: Whether the distractions change within an episode. None means True only for "paper".
        backgrounds: The path of DAVIS or of a directory of videos. None selects the embedded clips.
        distraction_seed: Environments that differ in it have the same physics for a reset seed, but different
            distractions.
        obs_type: "pixels", or "state" for dm_control's observations as one vector, which needs no OpenGL.
        quality: "fast", or "reference" for the exact pixels of the `distracting-control` package.
        size: The width and height of a frame, in pixels.
        frame_stack: The number of observations that are concatenated, oldest first, on the channel axis of frames or
            on the only axis of states. A reset repeats the first observation.
        channels_first: Whether frames have the shape (3 * frame_stack, size, size).
        render_size: The width and height of the frames of `render`, in pixels. None selects `size`.
        camera_id: The index of a camera in the model.
        action_repeat: The number of control steps in one step. None selects the domain's default.
        render_mode: None, "rgb_array" or "human".

    Raises:
        ValueError: If an argument is invalid, or the videos in `backgrounds` are unreadable or ambiguous.
        OSError: If `backgrounds` is not a directory.
        DependencyNotInstalled: If `obs_type` is "pixels" and no OpenGL backend works.
        RuntimeError: If `obs_type` is "pixels" and the process was forked after a render.
    """

    def __init__(
        self,
        domain_name: str,
        task_name: str,
        *,
        split: str = "train",
        difficulty: str = "paper",
        distractors: str | Collection[str] | None = None,
        scale: float | None = None,
        num_videos: int | None = None,
        dynamic: bool | None = None,
        backgrounds: str | os.PathLike[str] | None = None,
        distraction_seed: int = 0,
        obs_type: str = "pixels",
        quality: str = "fast",
        size: int = DEFAULT_SIZE,
        frame_stack: int = 1,
        channels_first: bool = False,
        render_size: int | None = None,
        camera_id: int = 0,
        action_repeat: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        domain_name = parse_choice(TASKS_BY_DOMAIN, domain_name, "domain_name")
        task_name = parse_choice(TASKS_BY_DOMAIN[domain_name], task_name, f"{domain_name} task_name")
        difficulty = parse_choice(DIFFICULTIES, difficulty, "difficulty")
        distractor_names = parse_distractors(distractors, difficulty)
        if dynamic is None:
            dynamic = DIFFICULTIES[difficulty].dynamic
        if action_repeat is None:
            action_repeat = ACTION_REPEATS.get(domain_name, DEFAULT_ACTION_REPEAT)
        if render_size is None:
            render_size = size
        check_flag(dynamic, "dynamic")
        check_flag(channels_first, "channels_first")
        check_seed(distraction_seed, "distraction_seed")
        check_integer(action_repeat, 1, MAX_ACTION_REPEAT, "action_repeat")
        check_integer(size, 1, MAX_SIZE, "size")
        check_integer(render_size, 1, MAX_SIZE, "render_size")
        check_integer(frame_stack, 1, MAX_FRAME_STACK, "frame_stack")
        self.distraction_seed = distraction_seed

        self.backgrounds = load_backgrounds(backgrounds)
        has_background = "background" in distractor_names
        self.splits = _make_splits(self.backgrounds if has_background else None, difficulty, num_videos)
        self.split = parse_choice(SPLITS, split, "split")
        self.tasks = self.splits[self.split]
        if not self.tasks:
            cause = f"difficulty {difficulty!r}" if num_videos is None else f"num_videos={num_videos}"
            raise ValueError(f"{cause} trains on every training video, so none is left for validation")
        self.config = SimulationConfig(
            domain_name=domain_name,
            task_name=task_name,
            distractors=frozenset(distractor_names),
            scale=parse_scale(scale, difficulty, distractor_names),
            dynamic=dynamic,
            videos=self.backgrounds.videos if has_background else {},
            floor_alpha=get_floor_alpha(difficulty, domain_name),
            obs_type=parse_choice(("pixels", "state"), obs_type, "obs_type"),
            quality=parse_choice(QUALITIES, quality, "quality"),
            size=int(size),
            frame_stack=int(frame_stack),
            channels_first=channels_first,
            render_size=int(render_size),
            camera_id=camera_id,
            action_repeat=int(action_repeat),
        )
        self.task_sampler = TaskSampler(self.tasks, partial(_parse_task, self.config.videos, self.splits["all"]))

        control_env = suite.load(domain_name, task_name)
        self.physics = control_env.physics
        check_integer(camera_id, 0, self.physics.model.ncam - 1, "camera_id")
        self._renderer = Renderer(self.physics, domain_name, camera_id, self.config.quality)
        self._simulation = Simulation(self.config, control_env, self._renderer, self.tasks[0])
        self.distractions = self._simulation.distractions
        self._needs_reset = True

        step_seconds = control_env.control_timestep() * self.action_repeat
        self.metadata = self.metadata | {"render_fps": round(1 / step_seconds, 9)}
        action_spec = control_env.action_spec()
        self.action_space = spaces.Box(action_spec.minimum.astype(np.float32), action_spec.maximum.astype(np.float32))
        if self.config.obs_type == "pixels":
            check_opengl()
            shape = (3 * frame_stack, size, size) if channels_first else (size, size, 3 * frame_stack)
            self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        else:
            self.observation_space = spaces.Box(-np.inf, np.inf, (frame_stack * len(self.state),), np.float64)

    @property
    def action_repeat(self) -> int:
        """The number of control steps in one step."""
        return self.config.action_repeat

    @property
    def task(self) -> str:
        """The name of the current video."""
        return self._simulation.task

    @property
    def state(self) -> NDArray[np.float64]:
        """dm_control's current observations as one vector, for any `obs_type` and `frame_stack`."""
        return self._simulation.compute_state()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Seeds the physics and the distractions.
            options: `{"task": name}` selects a video of any split. By default, one is sampled from `tasks`.

        Returns:
            The first observation and `info`.

        Raises:
            ValueError: If `options` has an unknown key or video.
        """
        super().reset(seed=seed)
        start = sample_episode_start(self.task_sampler, self.np_random, self.distraction_seed, options)
        if seed is not None:
            self._simulation.seed_physics(seed)
        self._simulation.reset(start)
        self._needs_reset = False
        return self._get_observation(), {"task": self.task}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Apply `action` for `action_repeat` control steps, or until the episode ends.

        Args:
            action: Finite numbers with the shape of `action_space`.

        Returns:
            The last observation, the summed reward, `terminated`, `truncated` and `info`.

        Raises:
            ResetNeeded: If no episode is in progress.
            ValueError: If `action` is invalid.
        """
        if self._needs_reset:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() before step()")
        reward = self._simulation.step(validate_action(action, self.action_space.shape))
        self._needs_reset = self._simulation.truncated
        return self._get_observation(), reward, False, self._simulation.truncated, {"task": self.task}

    def close(self) -> None:
        """Close the window and free the OpenGL context."""
        super().close()
        self._renderer.close()

    def _get_observation(self) -> NDArray[Any]:
        observation = self._simulation.read_observation()
        if self.render_mode == "human":
            self.render()
        return observation

    def _render_frame(self) -> NDArray[np.uint8]:
        return self._simulation.render_frame()


def _make_splits(
    backgrounds: Backgrounds | None, difficulty: str, num_videos: int | None
) -> dict[str, tuple[str, ...]]:
    """Return the tasks of each split. `backgrounds` is None if the background distractor is disabled."""
    if backgrounds is None:
        if num_videos is not None:
            raise ValueError(f"num_videos={num_videos!r} needs the background distractor, which is not enabled")
        return dict.fromkeys(SPLITS, (NO_VIDEO,))
    if num_videos is None:
        return backgrounds.make_splits(DIFFICULTIES[difficulty].videos)
    check_integer(num_videos, 0, len(backgrounds.training), "num_videos")
    if num_videos == 0 and NO_VIDEO in backgrounds.videos:
        raise ValueError(f"num_videos=0 reserves the name {NO_VIDEO!r} for the clean scene: rename that video")
    return backgrounds.make_splits(num_videos)


def _parse_task(video_names: Collection[str], tasks: Collection[str], task: Any) -> str:
    if isinstance(task, str) and task in video_names:
        return task
    return parse_choice(tasks, task, "video")
