from . import metrics
from .augmentations import rand_conv, random_convolution, random_overlay, random_rotation, random_shift
from .data.files import load_demonstrations, save_demonstrations
from .data.minari_export import export_to_minari
from .data.overlays import load_overlays
from .data.trajectories import Trajectories
from .drq import RAD, SADA, SVEA, DrQ, DrQV2
from .losses import contrastive_metric_loss, l2_embedding_loss, multi_positive_loss
from .metrics import policy_similarity_metric
from .sb3 import (
    PSEDQN,
    PSEPPO,
    PSESAC,
    GymnasiumVecEnv,
    ImageFilterWrapper,
    PSEMixin,
    PSEWarning,
    SplitScoreCallback,
    greedy_policy,
    learn_image_filter,
    record_demonstrations,
)

__all__ = [
    "PSEDQN",
    "PSEPPO",
    "PSESAC",
    "RAD",
    "SADA",
    "SVEA",
    "DrQ",
    "DrQV2",
    "GymnasiumVecEnv",
    "ImageFilterWrapper",
    "PSEMixin",
    "PSEWarning",
    "SplitScoreCallback",
    "Trajectories",
    "contrastive_metric_loss",
    "export_to_minari",
    "greedy_policy",
    "l2_embedding_loss",
    "learn_image_filter",
    "load_demonstrations",
    "load_overlays",
    "metrics",
    "multi_positive_loss",
    "policy_similarity_metric",
    "rand_conv",
    "random_convolution",
    "random_overlay",
    "random_rotation",
    "random_shift",
    "record_demonstrations",
    "save_demonstrations",
]
