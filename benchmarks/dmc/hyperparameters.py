"""The hyperparameters of the DM Control benchmark. The defaults are the paper's, and `methods.py` holds the presets."""

from dataclasses import dataclass

from benchmarks.harness import hyperparameters
from benchmarks.harness.hyperparameters import define_hyperparameter
from benchmarks.harness.options import FRACTION, NON_NEGATIVE, POSITIVE, make_bounds


@dataclass(frozen=True)
class Evaluation:
    episodes: int = define_hyperparameter(
        100, make_bounds(1, 10_000), "Episodes on the test videos. The other splits get a fifth.", affects="evaluation"
    )


@dataclass(frozen=True)
class Frames:
    size: int = define_hyperparameter(84, make_bounds(16, 256), "Size of a frame, in pixels.")


@dataclass(frozen=True)
class Pixels(Frames):
    precision: str = define_hyperparameter(
        "float32",
        ["auto", "float32", "bfloat16"],
        "Arithmetic of the convolutions. auto is bfloat16 where the hardware has it.",
    )


@dataclass(frozen=True)
class Rendering:
    quality: str = define_hyperparameter("reference", ["fast", "reference"], "RL: the quality of the frames.")


@dataclass(frozen=True)
class Network:
    filters: int = define_hyperparameter(32, make_bounds(1, 512), "RL: filters of each convolution.")
    strides: tuple[int, ...] = define_hyperparameter(
        (2, 1, 1, 1), make_bounds(1, 4), "RL: a stride for each 3x3 convolution."
    )
    hidden: int = define_hyperparameter(1024, make_bounds(1, 8192), "RL: size of the heads' hidden layers.")
    encoder: str = define_hyperparameter(
        "flatten",
        ["flatten", "keypoints"],
        "RL: pass on the last feature maps, or a keypoint for each filter and frame.",
    )
    target_encoder: str = define_hyperparameter(
        "average", ["average", "online"], "RL: the target critic's convolutions. online saves a forward pass."
    )
    bottleneck: str = define_hyperparameter(
        "separate", ["separate", "shared"], "RL: the first layers of the two Q functions."
    )
    padding: str = define_hyperparameter(
        "first", ["first", "zeros"], "RL: what fills a stack of frames at the start of an episode."
    )


@dataclass(frozen=True)
class Student:
    student_filters: int = define_hyperparameter(
        16, make_bounds(1, 512), "Filters of a student's first two convolutions."
    )
    keypoints: int = define_hyperparameter(8, make_bounds(1, 512), "Keypoints that a student finds in each frame.")
    student_hidden: int = define_hyperparameter(256, make_bounds(1, 8192), "Size of a student's two hidden layers.")


@dataclass(frozen=True)
class Training:
    batch_size: int = define_hyperparameter(
        512, make_bounds(2, 8192), "Transitions in an update; for a student, states seen twice."
    )
    learning_rate: float = define_hyperparameter(1e-3, POSITIVE, "Adam's rate; for a student, its peak.")


@dataclass(frozen=True)
class Reinforcement:
    control_steps: int = define_hyperparameter(
        500_000, make_bounds(1, 10**9), "RL: control steps, rounded up to whole episodes."
    )
    pad: int = define_hyperparameter(4, make_bounds(0, 64), "RL: largest random shift, in pixels.")
    random_steps: int = define_hyperparameter(1000, make_bounds(1, 10**7), "RL: agent steps before the first update.")
    buffer_size: int = define_hyperparameter(100_000, make_bounds(100, 10**7), "RL: frames in the replay buffer.")
    checkpoint_episodes: int = define_hyperparameter(
        25, make_bounds(1, 10**6), "RL: episodes between checkpoints.", affects=None
    )
    action_repeat: int = define_hyperparameter(
        0, make_bounds(0, 1000), "RL: control steps in an agent step. 0 is the task's own."
    )
    discount: float = define_hyperparameter(0.99, FRACTION, "RL: discount of the return, for each agent step.")
    n_steps: int = define_hyperparameter(1, make_bounds(1, 100), "RL: rewards in the critic's target.")
    views: int = define_hyperparameter(2, make_bounds(1, 16), "RL: shifts of each image in the critic's update.")
    update_interval: int = define_hyperparameter(1, make_bounds(1, 1000), "RL: agent steps for each update.")
    policy_delay: int = define_hyperparameter(
        2, make_bounds(1, 1000), "RL: critic updates for each update of the actor and the target."
    )
    tau: float = define_hyperparameter(0.01, FRACTION, "RL: coefficient of the target's Polyak average.")
    reward_coef: float = define_hyperparameter(
        0.0, NON_NEGATIVE, "RL: weight of an auxiliary loss in which the critic's features predict the reward."
    )


@dataclass(frozen=True)
class Exploration:
    exploration_steps: int = define_hyperparameter(
        0,
        make_bounds(0, 10**9),
        "DrQ-v2: control steps over which the action noise falls. 0 is 1,000,000 on cheetah and reacher, else 200,000.",
    )


@dataclass(frozen=True)
class StrongAugmentation:
    augmentation: str = define_hyperparameter(
        "overlay", ["overlay", "convolution", "mixed"], "SVEA and SADA: the strong augmentation."
    )


@dataclass(frozen=True)
class Pretraining:
    pretrained_weights: str = define_hyperparameter(
        "actor", ["actor", "all"], "What a pretrained start copies. actor includes the convolutions."
    )
    initial_actions: str = define_hyperparameter(
        "greedy", ["greedy", "random"], "The actions of a pretrained start's first --random-steps steps."
    )
    warmup_batches: int = define_hyperparameter(
        50,
        make_bounds(0, 1000),
        "A pretrained start then collects this many batches before it updates, in addition to --control-steps.",
    )


@dataclass(frozen=True)
class Filtering:
    filter_steps: int = define_hyperparameter(
        2048, make_bounds(4, 20_000), "Agent steps in the random pairs that the filter is learned from."
    )
    mask_steps: int = define_hyperparameter(1000, make_bounds(1, 10**6), "Gradient steps of the filter's mask.")
    mask_margin: int = define_hyperparameter(0, make_bounds(0, 16), "Pixels by which the filter's mask is widened.")


@dataclass(frozen=True)
class Teacher:
    teacher_steps: int = define_hyperparameter(
        10_000, make_bounds(1, 10**8), "Agent steps of the teacher, which is SAC on the state."
    )


@dataclass(frozen=True)
class Distillation:
    steps: int = define_hyperparameter(8000, make_bounds(1, 10**8), "Gradient steps of a student.")
    noise: float = define_hyperparameter(
        0.4, NON_NEGATIVE, "Standard deviation of the noise on the teacher's recorded actions."
    )
    state_weight: float = define_hyperparameter(3.0, NON_NEGATIVE, "Weight of a student's regression on the state.")
    overlay: float = define_hyperparameter(
        0.5, NON_NEGATIVE, "Strength of the random color patches that are added to training frames."
    )
    rounds: int = define_hyperparameter(
        5, make_bounds(0, 100), "DAgger rounds, in which the student acts and the teacher labels."
    )
    round_episodes: int = define_hyperparameter(4, make_bounds(1, 1000), "Episodes in each round.")


@dataclass(frozen=True)
class Pairing:
    pairs: int = define_hyperparameter(
        500, make_bounds(1, 10_000), "Episodes that are recorded in front of two videos."
    )


@dataclass(frozen=True)
class Auxiliary:
    coef: float = define_hyperparameter(1.0, POSITIVE, "Weight of the auxiliary loss.")
    temperature: float = define_hyperparameter(0.1, POSITIVE, "Temperature of the auxiliary loss.")


@dataclass(frozen=True)
class Anchors:
    anchors: int = define_hyperparameter(
        128, make_bounds(1, 1000), "RL: states of one episode to contrast with all of the other one."
    )
    pse_shift: str = define_hyperparameter(
        "pair", ["pair", "image"], "RL: what gets one random shift in the auxiliary loss."
    )
    pse_interval: int = define_hyperparameter(1, make_bounds(1, 1000), "RL: updates for each auxiliary step.")
    pair_videos: str = define_hyperparameter(
        "independent", ["independent", "different"], "RL: how the two videos of a pair are sampled."
    )


@dataclass(frozen=True)
class Metric:
    gamma: float = define_hyperparameter(0.99, FRACTION, "Discount of the PSM.")
    beta: float = define_hyperparameter(0.1, POSITIVE, "Scale of the similarity exp(-PSM / beta).")


@dataclass(frozen=True)
class Hyperparameters(hyperparameters.Hyperparameters):
    """The hyperparameters of a teacher, a student, an RL agent or a custom method.

    Attributes:
        frames: The frames of a custom method, which has no `pixels` group.
        pretraining: The agent starts from the weights of its dependency.
        algorithm: The name of an RL agent's class in `pse_agents`.
        has_distractors: If False, the method is a ceiling, which trains and is evaluated at difficulty none.
    """

    evaluation: Evaluation = Evaluation()
    frames: Frames | None = None
    pixels: Pixels | None = None
    training: Training | None = None
    network: Network | None = None
    reinforcement: Reinforcement | None = None
    teacher: Teacher | None = None
    student: Student | None = None
    distillation: Distillation | None = None
    pairing: Pairing | None = None
    auxiliary: Auxiliary | None = None
    anchors: Anchors | None = None
    metric: Metric | None = None
    rendering: Rendering | None = None
    exploration: Exploration | None = None
    strong_augmentation: StrongAugmentation | None = None
    pretraining: Pretraining | None = None
    filtering: Filtering | None = None
    algorithm: str = "DrQ"
    has_distractors: bool = True
