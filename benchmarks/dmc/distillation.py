"""The scaled-down benchmark: a teacher that reads the state, distilled into a student that reads pixels."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from torch import Tensor
from torch.nn import functional as F

from benchmarks.dmc.config import FRAME_STACK
from benchmarks.dmc.episodes import Array, Episode, PolicyFunction, SeedStream, collect_pair, derive_seed
from benchmarks.dmc.hyperparameters import Auxiliary, Hyperparameters, Metric, Teacher
from benchmarks.dmc.student import KeypointStudent
from benchmarks.harness.device import check_finite, resolve_dtype
from pse_agents import Trajectories
from pse_agents.auxiliary import AuxiliaryLoss
from pse_agents.data.frame_stacking import gather_frame_stacks
from pse_agents.data.trajectories import Indices
from pse_agents.drq.pairs import compute_time_distances, make_alignment_loss
from pse_agents.schedules import compute_rate_factor

WARMUP_STEPS = 50
COOLDOWN_FRACTION = 0.5
STATE_HUBER_THRESHOLD = 0.1


class ViewLoss(AuxiliaryLoss[Indices]):
    """The CME loss between the two views of a batch of states. The student's main loss shares its batches.

    Args:
        trajectories: The labeled episodes.
        hyperparameters: A student's hyperparameters. Without a `metric`, the loss aligns equal states only.
        rng: The generator of batches.
    """

    def __init__(self, trajectories: Trajectories, hyperparameters: Hyperparameters, rng: np.random.Generator) -> None:
        assert hyperparameters.training
        self.metric = "psm" if hyperparameters.metric else "time"
        temperature = (hyperparameters.auxiliary or Auxiliary()).temperature
        super().__init__(make_alignment_loss(self.metric, temperature, (hyperparameters.metric or Metric()).beta))
        self.trajectories = trajectories
        self.batch_size = hyperparameters.training.batch_size
        self.rng = rng

    def sample_batch(self) -> Indices:
        """Return uniformly sampled state indices."""
        return self.trajectories.sample(self.batch_size, self.rng)

    def compute_distances(self, batch: Indices) -> Array:
        """Return the symmetric distances between the states in `batch`."""
        if self.metric == "time":
            return compute_time_distances(batch, batch)
        return self.trajectories.distances(batch, batch)

    def compute_loss(self, batch: Indices, embeddings: Tensor) -> Tensor:
        """Return the mean over both directions of the loss on `embeddings`, which has view x and then view y."""
        distances = self.compute_distances(batch)
        x, y = embeddings.chunk(2)
        compare_sets = self.embedding_loss.compare_sets
        return (compare_sets(x, y, distances) + compare_sets(y, x, distances)) / 2


def train_teacher(
    teacher_hyperparameters: Teacher, env: gym.Env, seed: int, progress_callback: Callable[[float], None]
) -> SAC:
    """Return a SAC agent that is trained on the CPU.

    Args:
        teacher_hyperparameters: The number of steps.
        env: An environment with state observations.
        seed: Seeds the agent and `env`.
        progress_callback: Receives the completed fraction of training.
    """
    step_count = teacher_hyperparameters.teacher_steps
    teacher = SAC(
        "MlpPolicy",
        env,
        learning_rate=1e-3,
        buffer_size=step_count,
        learning_starts=min(1000, step_count // 2),
        batch_size=128,
        policy_kwargs={"net_arch": [128, 128], "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
    )
    teacher.set_logger(Logger(None, []))

    def report_progress(*_: Any) -> bool:
        progress_callback(teacher.num_timesteps / step_count)
        return True

    return teacher.learn(step_count, report_progress, log_interval=None)  # type: ignore[arg-type]


def train_student(
    hyperparameters: Hyperparameters,
    device: str,
    env: gym.Env,
    teacher: SAC,
    seed: int,
    progress_callback: Callable[[float], None],
) -> KeypointStudent:
    """Return a student that is trained by DAgger. All methods share the initial weights, episodes and batch indices.

    Args:
        hyperparameters: A student's hyperparameters.
        device: The PyTorch device.
        env: An environment with pixel observations.
        teacher: Labels the states with actions.
        seed: Seeds the weights, the episodes and the batches.
        progress_callback: Receives the completed fraction of training.

    Raises:
        DivergedError: If the weights are not finite at the start of a round.
    """
    distillation = hyperparameters.distillation
    assert distillation
    assert hyperparameters.training
    assert hyperparameters.pairing
    assert hyperparameters.pixels
    assert hyperparameters.student
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    student = KeypointStudent(
        hyperparameters.student,
        hyperparameters.pixels.size,
        gym.spaces.flatdim(teacher.action_space),
        gym.spaces.flatdim(teacher.observation_space),
        resolve_dtype(hyperparameters.pixels.precision, device),
    ).to(device)
    optimizer = torch.optim.AdamW(student.parameters(), betas=(0.9, 0.99), fused=True)
    teacher_policy = make_teacher_policy(teacher)

    def predict_noisy_action(frames: Array, state: Array) -> Array:
        action = teacher_policy(frames, state)
        return (action + rng.normal(0, distillation.noise, action.shape)).clip(-1, 1).astype(np.float32)

    episodes: list[Episode] = []
    for round_index, steps in enumerate(np.array_split(np.arange(distillation.steps), distillation.rounds + 1)):
        policy = make_student_policy(student) if round_index else predict_noisy_action
        for pair_index in range(distillation.round_episodes if round_index else hyperparameters.pairing.pairs):
            pair = collect_pair(env, policy, derive_seed(seed, SeedStream.PAIRS, round_index, pair_index))
            episodes.append(_label_pair(pair, teacher))
        trajectories = Trajectories(episodes, (hyperparameters.metric or Metric()).gamma)
        if round_index == 0:
            state_scales = trajectories.observations["state"].std(0).clip(min=1)
        trajectories.observations["state"] /= state_scales
        view_loss = ViewLoss(trajectories, hyperparameters, rng)
        for step in steps.tolist():
            progress = step / distillation.steps
            rate_factor = compute_rate_factor(1 - progress, COOLDOWN_FRACTION, step, WARMUP_STEPS)
            optimizer.param_groups[0]["lr"] = hyperparameters.training.learning_rate * rate_factor
            optimizer.zero_grad()
            compute_student_loss(student, view_loss, hyperparameters).backward()
            torch.nn.utils.clip_grad_norm_(student.parameters(), 1, foreach=True)
            optimizer.step()
            progress_callback(progress)
    return student


def compute_student_loss(student: KeypointStudent, view_loss: ViewLoss, hyperparameters: Hyperparameters) -> Tensor:
    """Return the regression losses on the teacher's action and on the state, plus the method's auxiliary loss.

    Args:
        student: The network, which reads both views of each state.
        view_loss: Samples the batch, also for a method without an auxiliary loss.
        hyperparameters: The weights of the losses, and the strength of the augmentation.
    """
    assert hyperparameters.distillation
    trajectories = view_loss.trajectories
    batch = view_loss.sample_batch()
    stacks = [
        gather_frame_stacks(
            trajectories.observations[view].__getitem__, batch, trajectories.elapsed[batch], FRAME_STACK
        )
        for view in ("x", "y")
    ]
    pixels = torch.from_numpy(np.concatenate(stacks))
    representations = student.compute_representations(pixels, hyperparameters.distillation.overlay)

    def gather_targets(values: Array) -> Tensor:
        return torch.as_tensor(values[batch], dtype=torch.float32, device=representations.device).repeat(2, 1)

    action_loss = F.mse_loss(student.action_head(representations), gather_targets(trajectories.actions))
    states = gather_targets(trajectories.observations["state"])
    state_loss = F.smooth_l1_loss(student.state_head(representations), states, beta=STATE_HUBER_THRESHOLD)
    loss = action_loss + hyperparameters.distillation.state_weight * state_loss
    if hyperparameters.auxiliary:
        embeddings = student.projection(representations)
        loss = loss + hyperparameters.auxiliary.coef * view_loss.compute_loss(batch, embeddings)
    return loss


def make_teacher_policy(teacher: SAC) -> PolicyFunction:
    """Return the deterministic policy of `teacher`, which reads only the state."""
    return lambda _, state: teacher.predict(state, deterministic=True)[0]


def make_student_policy(student: KeypointStudent) -> PolicyFunction:
    """Return the policy of `student`, which reads only the frames.

    Raises:
        DivergedError: If the weights of `student` are not finite.
    """
    check_finite(student)

    @torch.inference_mode()
    def predict_action(observation: Array, _: Array) -> Array:
        frames = torch.from_numpy(observation).unflatten(-1, (FRAME_STACK, -1)).movedim(-2, 0)
        representations = student.compute_representations(frames[None].contiguous())
        return student.action_head(representations)[0].clamp(-1, 1).cpu().numpy()

    return predict_action


def _label_pair(pair: tuple[Episode, Episode], teacher: SAC) -> Episode:
    """Return one episode with both views of each step, its state, and the teacher's action in that state."""
    x, y = pair
    observations: Any = {"x": x["observations"], "y": y["observations"], "state": x["states"]}
    return {"observations": observations, "actions": teacher.predict(x["states"], deterministic=True)[0]}
