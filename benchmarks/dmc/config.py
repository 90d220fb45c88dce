"""The options of the DM Control benchmark."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from gymnasium.error import DependencyNotInstalled

from benchmarks.dmc import published
from benchmarks.dmc.hyperparameters import Hyperparameters
from benchmarks.dmc.methods import CEILING
from benchmarks.dmc.overlays import check_overlays_are_not_backgrounds, parse_overlays
from benchmarks.harness.config import Config, format_labels
from benchmarks.harness.errors import UsageError
from benchmarks.harness.options import FRACTION, Option, expand_path, make_bounds, make_choice_option
from benchmarks.harness.results import ResultSet
from pse_envs.dmc.extra import require_extra
from pse_envs.dmc.settings import CONTROL_TASKS, DIFFICULTIES, ControlTask
from pse_envs.validation import parse_choice

FRAME_STACK = 3
EPISODE_CONTROL_STEPS = 1000

DEFAULT_TOKENS: dict[str, dict[str, Any]] = {
    "fast": {"method": ["teacher", "student", "student-pse", "student-time", "student-filter"], "seeds": "3"},
    "paper": {
        "method": ["drq", "drq-pse", "drq-pretrained", "drq-pse-pretrained"],
        "seeds": "5",
        "task": published.TASKS,
        "device": "auto",
    },
    "small": {"method": ["drq"], "seeds": "1"},
}


def parse_task(token: str, flag: str) -> str:
    """Return the task that `token` spells, with hyphens or underscores."""
    return parse_choice(CONTROL_TASKS, token.replace("_", "-"), flag)


def parse_backgrounds(token: str, flag: str) -> dict[str, Any]:
    """Return the fields of a config for a value of `--backgrounds`.

    Raises:
        ValueError: If `token` is neither "embedded" nor a directory of videos.
    """
    if token.strip().lower() == "embedded":
        return {"backgrounds": "embedded"}
    return {
        "backgrounds": load_backgrounds(token).compute_label(),
        "backgrounds_path": expand_path(token).resolve(),
    }


def load_backgrounds(path: str | Path | None) -> Any:
    """Return the videos under `path`, or the embedded ones.

    Raises:
        UsageError: If the `dmc` extra is not installed.
    """
    try:
        require_extra()
    except DependencyNotInstalled as error:
        raise UsageError(error) from None
    from pse_envs.dmc import backgrounds

    return backgrounds.load_backgrounds(path)


@dataclass(frozen=True, kw_only=True)
class DMCConfig(Config[Hyperparameters]):
    """A config of the DM Control benchmark.

    Attributes:
        backgrounds: The label of the videos, which identifies them in results.
        backgrounds_path: Where the videos are, if they are not the embedded ones.
        overlays: The label of the overlay images, which identifies them in results.
        overlays_path: Where those images are, if the overlays are not generated noise.
    """

    task: str = Option(f"The control task: {', '.join(CONTROL_TASKS)}.", parse_task, "TASK", is_swept=True).as_field(
        "cartpole-swingup"
    )
    difficulty: str = make_choice_option(DIFFICULTIES, "The distractors.").as_field("paper")
    scale: float | None = Option(
        "The magnitude of the camera and color distractions, from 0 to 1, in place of the difficulty's.",
        FRACTION.make_parser(float),
        "FLOAT",
        is_swept=True,
    ).as_field(None)
    num_videos: int | None = Option(
        "The number of training videos, in place of the difficulty's. With 0, training has no background.",
        make_bounds(0, 10**6).make_parser(int),
        "INT",
        is_swept=True,
    ).as_field(None)
    preset: str = make_choice_option(
        DEFAULT_TOKENS,
        "fast distills a teacher into pixel students. paper is the paper's DrQ experiment, which needs a GPU: it "
        "defaults to all six tasks, 5 seeds and --device auto. small is RL with a small encoder, for a CPU: it "
        "defaults to drq and 1 seed.",
        preset_values=list(DEFAULT_TOKENS),
    ).as_field("fast")
    backgrounds: str = Option(
        "DAVIS's directory, a directory of your own videos, or embedded. The paper preset has no default.",
        parse_backgrounds,
        "DIR",
    ).as_field("embedded")
    backgrounds_path: Path | None = None
    overlays: str = Option(
        "SVEA and SADA: a directory of your own images to overlay, or noise.", parse_overlays, "DIR"
    ).as_field("noise")
    overlays_path: Path | None = None

    def __post_init__(self) -> None:
        if self.difficulty == "none":
            object.__setattr__(self, "backgrounds", "none")

    @classmethod
    def get_default_tokens(cls, tokens: Mapping[str, Any]) -> dict[str, Any]:
        return DEFAULT_TOKENS.get(tokens.get("preset", cls.preset).strip().lower(), {})

    @classmethod
    def check_options(cls, given: Mapping[str, Sequence[Any]], configs: Sequence[Self]) -> None:
        config = configs[0]
        if config.overlays_path:
            if not any(item.uses_overlays for item in configs):
                raise UsageError("--overlays would change nothing: it needs svea or sada, with overlay augmentation")
            check_overlays_are_not_backgrounds(config.overlays_path, config.backgrounds_path)
        for item in configs:
            item._check_distractors()
        if config.difficulty == "none":
            return
        if config.preset == "paper" and "backgrounds" not in given:
            raise UsageError(
                "the paper's backgrounds are DAVIS: get it with `python -m pse_envs.dmc.davis` and give its directory "
                "as --backgrounds, or give `--backgrounds embedded` to run on other videos"
            )
        backgrounds = load_backgrounds(config.backgrounds_path)
        for item in configs:
            if (item.num_videos or 0) > len(backgrounds.training):
                raise UsageError(f"--num-videos must be from 0 to {len(backgrounds.training)}, not {item.num_videos}")
            if not backgrounds.make_splits(item.training_video_count)[item.split]:
                cause = f"--num-videos {item.num_videos}" if item.num_videos else f"difficulty {item.difficulty}"
                raise UsageError(f"{cause} uses every training video, so none is left for validation")

    def _check_distractors(self) -> None:
        distractors = set(DIFFICULTIES[self.difficulty].distractors)
        if self.scale is not None and "camera" not in distractors:
            raise UsageError("--scale would change nothing: it needs --difficulty easy, medium or hard")
        if self.num_videos is not None and not distractors:
            raise UsageError("--num-videos would change nothing: it needs a --difficulty other than none")
        if self.num_videos == 0:
            distractors.discard("background")
        if self.hyperparameters.filtering and not distractors:
            raise UsageError(
                f"{self.method.name} learns from the distractors of the training episodes, and they have none: "
                "give --difficulty paper, with at least one training video"
            )

    @property
    def preset_key(self) -> Hashable:
        return self.preset

    @property
    def control_task(self) -> ControlTask:
        return CONTROL_TASKS[self.task]

    @property
    def action_repeat(self) -> int:
        reinforcement = self.hyperparameters.reinforcement
        return (reinforcement.action_repeat if reinforcement else 0) or self.control_task.action_repeat

    @property
    def episode_length(self) -> int:
        """The number of agent steps in an episode."""
        return math.ceil(EPISODE_CONTROL_STEPS / self.action_repeat)

    @property
    def warmup_steps(self) -> int:
        """The number of on-policy agent steps that a pretrained start collects before its first update."""
        pretraining = self.hyperparameters.pretraining
        training = self.hyperparameters.training
        return pretraining.warmup_batches * training.batch_size if pretraining and training else 0

    @property
    def training_episode_count(self) -> int:
        """The number of episodes that an RL agent trains for."""
        assert self.hyperparameters.reinforcement
        control_steps = self.hyperparameters.reinforcement.control_steps
        return math.ceil(control_steps / EPISODE_CONTROL_STEPS) + math.ceil(self.warmup_steps / self.episode_length)

    @property
    def training_video_count(self) -> int | None:
        """The number of training videos, or None for all."""
        return DIFFICULTIES[self.difficulty].videos if self.num_videos is None else self.num_videos

    @property
    def uses_overlays(self) -> bool:
        strong_augmentation = self.hyperparameters.strong_augmentation
        return strong_augmentation is not None and strong_augmentation.augmentation != "convolution"

    @property
    def distractor_changes(self) -> dict[str, Any]:
        """The options that replace values of the difficulty."""
        options = {"scale": self.scale, "num_videos": self.num_videos}
        return {name: value for name, value in options.items() if value is not None}

    @property
    def difficulty_label(self) -> str:
        """The difficulty, followed by its `distractor_changes`."""
        return ", ".join(filter(None, (self.difficulty, format_labels(self.distractor_changes))))

    @property
    def labels(self) -> dict[str, Any]:
        labels = {"method": self.method.name, "task": self.task, "difficulty": self.difficulty, "preset": self.preset}
        return labels | self.distractor_changes

    @property
    def conditions(self) -> dict[str, Any]:
        conditions = {"backgrounds": self.backgrounds} | super().conditions | {"env_id": self.control_task.env_id}
        return conditions | {"overlays": self.overlays} if self.uses_overlays else conditions

    @property
    def caption(self) -> str:
        name = self.method.name
        if self.uses_overlays and self.overlays != "noise":
            return f"{name} (overlays {self.overlays})"
        return name

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.preset != "paper":
            notes.append("This is a scaled-down benchmark, not the paper's experiment.")
        elif "DAVIS" not in self.backgrounds:
            notes.append("The paper's figures are on DAVIS, and these are not.")
        if self.hyperparameters.filtering:
            notes.append("The filter is pse's own method, not the paper's.")
        if not self.hyperparameters.has_distractors:
            notes.append("A ceiling trains and is evaluated with no distractors.")
        return notes

    def estimate_gpu_bytes(self) -> int:
        """Return the default, plus the size of an RL agent's replay buffer, pairs and feature maps."""
        hyperparameters: Any = self.hyperparameters
        reinforcement = hyperparameters.reinforcement
        if not reinforcement:
            return super().estimate_gpu_bytes()
        pair_count = hyperparameters.pairing.pairs if hyperparameters.pairing else 0
        frame_count = reinforcement.buffer_size + 2 * pair_count * self.episode_length
        view_count = reinforcement.views * (2 if hyperparameters.strong_augmentation else 1)
        # Each image has float32 inputs and feature maps, with gradients, for both the state and the next state.
        network = hyperparameters.network
        values_per_pixel = 3 * FRAME_STACK + network.filters * len(network.strides) / network.strides[0] ** 2
        update_bytes_per_pixel = 16 * values_per_pixel * view_count * hyperparameters.training.batch_size
        bytes_per_pixel = 3 * frame_count + update_bytes_per_pixel
        return super().estimate_gpu_bytes() + int(hyperparameters.pixels.size**2 * bytes_per_pixel)

    def get_published_figure(self, subset: str = "") -> str | None:
        mean_return = published.get_return(self.method.name, self.task)
        is_comparable = self.preset == self.difficulty == "paper" and not self.distractor_changes
        return str(mean_return) if mean_return and is_comparable else None

    def format_extra_columns(self, results: ResultSet, result_sets: Sequence[ResultSet]) -> dict[str, str]:
        """Return the mean return as a percentage of the teacher's or the ceiling's, on the same seeds."""
        if not (results.runs and (self.hyperparameters.teacher or self.hyperparameters.reinforcement)):
            return {}
        role, method_name = ("teacher", "teacher") if self.hyperparameters.teacher else ("ceiling", CEILING)
        reference_settings = replace(self, method=self.benchmark.get_method(method_name)).settings
        returns = results.get_scores(self.get_score_name(self.split))
        for reference in result_sets:
            if reference.config.settings == reference_settings and returns.keys() <= reference.runs.keys():
                reference_returns = reference.get_scores(self.get_score_name(self.split))
                if reference_mean := fmean(reference_returns[seed] for seed in returns):
                    return {f"of the {role}": f"{100 * fmean(returns.values()) / reference_mean:.0f}%"}
        return {}
