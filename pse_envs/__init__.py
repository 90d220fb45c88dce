"""Gymnasium environments with train and test splits. Importing this package registers them."""

from pse_envs.core import SPLITS
from pse_envs.distractors import DistractorCoordinates, DistractorTint
from pse_envs.evaluation import Demonstration, Scores, collect_demonstrations, evaluate
from pse_envs.jumping import JUMPING_IDS, get_jumping_id
from pse_envs.jumping.grids import Task
from pse_envs.lqr import LQR_ID
from pse_envs.pairs import collect_pairs
from pse_envs.registration import DMC_IDS, ENV_IDS, register_envs
from pse_envs.rollout import Policy
from pse_envs.task_split import TaskSplit

__all__ = [
    "DMC_IDS",
    "ENV_IDS",
    "JUMPING_IDS",
    "LQR_ID",
    "SPLITS",
    "Demonstration",
    "DistractorCoordinates",
    "DistractorTint",
    "Policy",
    "Scores",
    "Task",
    "TaskSplit",
    "collect_demonstrations",
    "collect_pairs",
    "evaluate",
    "get_jumping_id",
]

register_envs()
