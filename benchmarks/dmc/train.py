"""The training functions of the `fast` preset: a teacher that reads the state, and students that read pixels."""

import io

import gymnasium as gym
from stable_baselines3 import SAC

from benchmarks.dmc.distillation import make_student_policy, make_teacher_policy, train_student, train_teacher
from benchmarks.dmc.episodes import PolicyFunction
from benchmarks.dmc.filtering import FilteredPolicy, get_filter_name, learn_filter
from benchmarks.harness.context import RunContext
from benchmarks.harness.device import check_finite, resolve_dtype_name
from benchmarks.harness.wrappers import EpisodeReturnLogger
from pse_agents.sb3.observation_filter import ImageFilterWrapper


def train_state_teacher(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> PolicyFunction:
    """Train SAC on the state, and save it for the students."""
    hyperparameters = run_context.config.hyperparameters.teacher
    teacher = train_teacher(hyperparameters, EpisodeReturnLogger(env, run_context), seed, run_context.report_progress)
    check_finite(teacher.policy)
    content = io.BytesIO()
    teacher.save(content)
    run_context.model = content.getvalue()
    run_context.fields["precision"] = "float32"
    return make_teacher_policy(teacher)


def load_teacher_policy(model: bytes, run_context: RunContext) -> PolicyFunction:
    """Return the policy of a saved teacher."""
    return make_teacher_policy(SAC.load(io.BytesIO(model), device="cpu"))


def distill_student(
    demonstrations: None, env: gym.Env, seed: int, device: str, run_context: RunContext
) -> PolicyFunction:
    """Distill the teacher of the same seed into a student."""
    assert run_context.dependency_model
    hyperparameters = run_context.config.hyperparameters
    teacher = SAC.load(io.BytesIO(run_context.dependency_model), device="cpu")
    image_filter = None
    if hyperparameters.filtering:
        image_filter = learn_filter(hyperparameters.filtering, env, seed)
        run_context.fields["filter"] = get_filter_name(image_filter)
        env = ImageFilterWrapper(env, image_filter)
    env = EpisodeReturnLogger(env, run_context)
    student = train_student(hyperparameters, device, env, teacher, seed, run_context.report_progress)
    run_context.fields["precision"] = resolve_dtype_name(hyperparameters.pixels.precision, device)
    policy = make_student_policy(student)
    return policy if image_filter is None else FilteredPolicy(policy, image_filter)
