"""The methods of the DM Control benchmark, and their presets."""

from dataclasses import replace
from typing import Any

from benchmarks.dmc.hyperparameters import (
    Anchors,
    Auxiliary,
    Distillation,
    Exploration,
    Filtering,
    Frames,
    Hyperparameters,
    Metric,
    Network,
    Pairing,
    Pixels,
    Pretraining,
    Reinforcement,
    Rendering,
    StrongAugmentation,
    Student,
    Teacher,
    Training,
)
from benchmarks.harness.benchmark import Method

# Values that are not named are the agent's own below, or else the defaults in hyperparameters.py.
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "episodes": 30,
        "size": 64,
        "precision": "auto",
        "batch_size": 16,
        "learning_rate": 3e-3,
        "pairs": 16,
        "coef": 0.03,
        "mask_steps": 3000,
        "mask_margin": 1,  # Without the antialiased edges of the pole, a student cannot balance it.
    },
    "paper": {},
    "small": {
        "episodes": 20,
        "size": 48,
        "precision": "auto",
        "filters": 16,
        "strides": (2, 2, 2),
        "hidden": 256,
        "batch_size": 64,
        "pad": 2,
        "control_steps": 250_000,
        "views": 1,
        "target_encoder": "online",
        "n_steps": 3,
        "discount": 0.98,
        "tau": 0.03,
        "reward_coef": 1.0,
        "pairs": 50,
        "anchors": 32,
        "pse_interval": 4,
        "mask_steps": 3000,
        "mask_margin": 1,
        "quality": "fast",
        "bottleneck": "shared",
        "pse_shift": "image",
        "pair_videos": "different",
        "pretrained_weights": "all",
        "initial_actions": "random",
        "warmup_batches": 0,
    },
}

TEACHER = Hyperparameters(teacher=Teacher())
STUDENT = replace(
    TEACHER, pixels=Pixels(), training=Training(), student=Student(), distillation=Distillation(), pairing=Pairing()
)
DRQ = Hyperparameters(
    pixels=Pixels(), rendering=Rendering(), training=Training(), network=Network(), reinforcement=Reinforcement()
)
RAD = replace(DRQ, algorithm="RAD", reinforcement=Reinforcement(views=1))
DRQV2 = replace(
    DRQ,
    algorithm="DrQV2",
    training=Training(batch_size=256, learning_rate=1e-4),
    network=Network(target_encoder="online", bottleneck="shared"),
    reinforcement=Reinforcement(random_steps=2000, n_steps=3, views=1, update_interval=2, policy_delay=1),
    exploration=Exploration(),
)
SVEA = replace(RAD, algorithm="SVEA", strong_augmentation=StrongAugmentation())
SADA = replace(
    RAD,
    algorithm="SADA",
    training=Training(batch_size=256, learning_rate=5e-4),
    strong_augmentation=StrongAugmentation("mixed"),
)
AGENTS = {"drq": DRQ, "rad": RAD, "drqv2": DRQV2, "svea": SVEA, "sada": SADA}
CEILING = "drq-ceiling"


def add_pse(hyperparameters: Hyperparameters) -> Hyperparameters:
    """Return the `hyperparameters` of an RL agent with the groups of the PSE loss."""
    return replace(hyperparameters, pairing=Pairing(), auxiliary=Auxiliary(), anchors=Anchors(), metric=Metric())


def make_presets(hyperparameters: Hyperparameters, *names: str) -> dict[str, Hyperparameters]:
    """Return `hyperparameters` with the values of each preset in `names`."""
    return {name: hyperparameters.override(PRESETS[name]) for name in names}


def make_student(name: str, hyperparameters: Hyperparameters, baseline: str | None = None) -> Method:
    """Return a method that distills the teacher."""
    presets = make_presets(hyperparameters, "fast")
    return Method(name, "benchmarks.dmc.train:distill_student", presets, baseline, dependency="teacher")


def make_rl_method(
    name: str, hyperparameters: Hyperparameters, baseline: str | None = None, dependency: str | None = None
) -> Method:
    """Return an RL method, which takes its pairs and any initial weights from `dependency`."""
    return Method(
        name,
        "benchmarks.dmc.reinforcement:train_drq",
        make_presets(hyperparameters, "paper", "small"),
        baseline,
        dependency,
        model_suffix=".zip",
        load="benchmarks.dmc.reinforcement:load_drq_policy",
    )


def list_agent_methods(name: str) -> list[Method]:
    """Return the agent called `name` in `AGENTS`: alone, with the PSE loss, and with the filter."""
    return [
        make_rl_method(name, AGENTS[name]),
        make_rl_method(f"{name}-pse", add_pse(AGENTS[name]), baseline=name, dependency=name),
        make_rl_method(f"{name}-filter", replace(AGENTS[name], filtering=Filtering()), baseline=name),
    ]


METHODS = (
    Method(
        "teacher",
        "benchmarks.dmc.train:train_state_teacher",
        make_presets(TEACHER, "fast"),
        model_suffix=".zip",
        load="benchmarks.dmc.train:load_teacher_policy",
    ),
    make_student("student", STUDENT),
    make_student("student-pse", replace(STUDENT, auxiliary=Auxiliary(), metric=Metric()), baseline="student"),
    make_student("student-time", replace(STUDENT, auxiliary=Auxiliary()), baseline="student"),
    make_student("student-filter", replace(STUDENT, filtering=Filtering()), baseline="student"),
    *list_agent_methods("drq"),
    make_rl_method("drq-pretrained", replace(DRQ, pretraining=Pretraining()), dependency="drq"),
    make_rl_method(
        "drq-pse-pretrained",
        replace(add_pse(DRQ), pretraining=Pretraining()),
        baseline="drq-pretrained",
        dependency="drq",
    ),
    make_rl_method("drq-time", replace(add_pse(DRQ), metric=None), baseline="drq", dependency="drq"),
    make_rl_method(CEILING, replace(DRQ, has_distractors=False)),
    *list_agent_methods("rad"),
    *list_agent_methods("drqv2"),
    *list_agent_methods("svea"),
    *list_agent_methods("sada"),
)
STEP_BUDGETS = {name: DRQ.override(PRESETS[name]).to_dict()["control_steps"] for name in ("paper", "small")}
"""The control steps of the RL methods, by preset."""
CUSTOM_PRESETS = make_presets(Hyperparameters(frames=Frames()), "fast", "small") | make_presets(
    Hyperparameters(frames=Frames(), rendering=Rendering()), "paper"
)
