"""The tasks and difficulties of Distracting DM Control, as data."""

from typing import NamedTuple


class ControlTask(NamedTuple):
    """A dm_control task that has a registered id, and its default action repeat."""

    domain_name: str
    task_name: str
    action_repeat: int

    @property
    def name(self) -> str:
        """The command-line name, such as "ball-in-cup-catch"."""
        return f"{self.domain_name}-{self.task_name}".replace("_", "-").lower()

    @property
    def env_id(self) -> str:
        """The Gymnasium id."""
        return f"PSE/Distracting-{self.name.title().replace('-', '')}-v0"


# The suite without its lqr domain, which has no time limit and samples a new model on each load.
TASKS_BY_DOMAIN = {
    "acrobot": ("swingup", "swingup_sparse"),
    "ball_in_cup": ("catch",),
    "cartpole": ("balance", "balance_sparse", "swingup", "swingup_sparse", "two_poles", "three_poles"),
    "cheetah": ("run",),
    "dog": ("stand", "walk", "trot", "run", "fetch"),
    "finger": ("spin", "turn_easy", "turn_hard"),
    "fish": ("upright", "swim"),
    "hopper": ("stand", "hop"),
    "humanoid": ("stand", "walk", "run", "run_pure_state"),
    "humanoid_CMU": ("stand", "walk", "run"),
    "manipulator": ("bring_ball", "bring_peg", "insert_ball", "insert_peg"),
    "pendulum": ("swingup",),
    "point_mass": ("easy", "hard"),
    "quadruped": ("walk", "run", "escape", "fetch"),
    "reacher": ("easy", "hard"),
    "stacker": ("stack_2", "stack_4"),
    "swimmer": ("swimmer6", "swimmer15"),
    "walker": ("stand", "walk", "run"),
}
ACTION_REPEATS = {"cartpole": 8, "finger": 2, "walker": 2}
DEFAULT_ACTION_REPEAT = 4

_ALL_TASKS = {
    task.name: task
    for task in (
        ControlTask(domain_name, task_name, ACTION_REPEATS.get(domain_name, DEFAULT_ACTION_REPEAT))
        for domain_name, task_names in TASKS_BY_DOMAIN.items()
        for task_name in task_names
    )
}
PAPER_TASKS = {
    name: _ALL_TASKS[name]
    for name in ("ball-in-cup-catch", "cartpole-swingup", "cheetah-run", "finger-spin", "reacher-easy", "walker-walk")
}
CONTROL_TASKS = PAPER_TASKS | _ALL_TASKS
"""Every task that has an id, by name. The paper's six come first."""

NO_VIDEO = "none"
"""The name of the task that has the model's own sky."""

DISTRACTORS = ("background", "camera", "color")


class Difficulty(NamedTuple):
    """The distraction settings of one `difficulty`.

    Attributes:
        distractors: The enabled members of `DISTRACTORS`.
        scale: The magnitude of the camera and color distractions.
        videos: The number of training videos, or None for all.
        dynamic: Whether the distractions change within an episode by default.
    """

    distractors: tuple[str, ...]
    scale: float = 0
    videos: int | None = None
    dynamic: bool = False


DIFFICULTIES = {
    "paper": Difficulty(("background",), videos=2, dynamic=True),
    "easy": Difficulty(DISTRACTORS, scale=0.1, videos=4),
    "medium": Difficulty(DISTRACTORS, scale=0.2, videos=8),
    "hard": Difficulty(DISTRACTORS, scale=0.3),
    "none": Difficulty(()),
}


def get_floor_alpha(difficulty: str, domain_name: str) -> float:
    """Return the opacity, from 0 to 1, of the floor of `domain_name` in front of a background at `difficulty`."""
    if difficulty == "paper":
        return 0.3
    return {"reacher": 0.0, "walker": 1.0, "cheetah": 1.0}.get(domain_name, 0.3)
