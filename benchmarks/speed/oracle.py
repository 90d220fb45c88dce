"""Loads the `distracting-control` package, the oracle for the tests and timings of the DM Control environments."""

import contextlib
import io
import warnings
from pathlib import Path
from typing import Any

from PIL import Image

from pse_envs.dmc.gl import import_control_suite
from pse_envs.dmc.settings import ControlTask

DAVIS_FRAME_SIZE = (854, 480)


def load_oracle(task: ControlTask, seed: int, distractors: list[str], **kwargs: Any) -> Any:
    """Create an oracle environment with 84 x 84 frames and no action repeat.

    Args:
        task: The dm_control task.
        seed: Seeds the physics and the distractions.
        distractors: A subset of "background", "camera" and "color".
        **kwargs: Further parameters of `distracting_control.suite.load`.

    Returns:
        A `dm_env.Environment`.
    """
    import_control_suite()
    from dm_control.mujoco.wrapper import MjModel

    MjModel.tex_rgb = property(lambda model: model.tex_data)  # The oracle uses the name from before MuJoCo 3.2.1.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):  # Gym prints notices.
        from distracting_control import suite

    return suite.load(
        task.domain_name,
        task.task_name,
        distraction_types=distractors,
        distraction_seed=seed,
        task_kwargs={"random": seed},
        render_kwargs={"width": 84, "height": 84, "camera_id": 0},
        **kwargs,
    )


def load_paper_oracle(task: ControlTask, seed: int, directory: Path, video_name: str) -> Any:
    """Create the oracle's equivalent of `difficulty="paper"`, with one video.

    Args:
        task: The dm_control task.
        seed: Seeds the physics and the distractions.
        directory: The directory of the videos.
        video_name: The name of a subdirectory of frames.

    Returns:
        A `dm_env.Environment`.
    """
    return load_oracle(
        task,
        seed,
        ["background"],
        difficulty="easy",
        dynamic=True,
        background_dataset_path=str(directory),
        background_dataset_videos=[video_name],
        background_kwargs={"num_videos": 1, "ground_plane_alpha": 0.3},
    )


def write_davis_frames(directory: Path, photo_name: str, frame_count: int) -> None:
    """Write the first frames of an embedded clip in the format and size of DAVIS.

    Args:
        directory: The directory to create.
        photo_name: The photo of the clip.
        frame_count: The number of frames.
    """
    from pse_envs.dmc.embedded import Clip
    from pse_envs.dmc.videos import REFERENCE_SIZE

    directory.mkdir(parents=True)
    for index in range(frame_count):
        image = Image.fromarray(Clip(photo_name, 1).get_frame(index, REFERENCE_SIZE))
        image.resize(DAVIS_FRAME_SIZE).save(directory / f"{index:05d}.jpg", quality=95)
