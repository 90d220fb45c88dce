"""The training function of the RL methods, which resumes from checkpoints."""

import io
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from benchmarks.dmc import checkpoints
from benchmarks.dmc.config import EPISODE_CONTROL_STEPS, FRAME_STACK, DMCConfig
from benchmarks.dmc.episodes import PolicyFunction, SeedStream, collect_pair, derive_seed
from benchmarks.dmc.filtering import get_filter_name, learn_filter
from benchmarks.harness.context import RunContext
from benchmarks.harness.device import check_finite, resolve_dtype, resolve_dtype_name
from pse_agents import drq
from pse_agents.drq import DrQ
from pse_agents.sb3.observation_filter import ImageFilter

SEGMENT_EPISODES = 25
"""Training is reseeded, and the learning curve gets a point, after this many episodes."""
EXPLORATION_CONTROL_STEPS = {"cheetah": 1_000_000, "reacher": 1_000_000}
DEFAULT_EXPLORATION_CONTROL_STEPS = 200_000


def make_agent(
    config: DMCConfig, env: gym.Env, seed: int, pairs: Any = None, image_filter: ImageFilter | None = None
) -> DrQ:
    """Return an untrained agent in `env`, which must give single frames."""
    training = config.hyperparameters.training
    reinforcement = config.hyperparameters.reinforcement
    assert training
    assert reinforcement
    agent = _get_algorithm(config)(
        "CnnPolicy",
        VecFrameStack(DummyVecEnv([lambda: env]), FRAME_STACK),
        learning_rate=training.learning_rate,
        batch_size=training.batch_size,
        buffer_size=reinforcement.buffer_size,
        learning_starts=reinforcement.random_steps,
        tau=reinforcement.tau,
        gamma=reinforcement.discount,
        pad=reinforcement.pad,
        view_count=reinforcement.views,
        n_steps=reinforcement.n_steps,
        policy_delay=reinforcement.policy_delay,
        reward_coef=reinforcement.reward_coef,
        train_freq=1,
        pairs=pairs,
        image_filter=image_filter,
        policy_kwargs=_make_policy_kwargs(config),
        seed=seed,
        device=config.device,
        **_make_optional_kwargs(config),
    )
    agent.set_logger(Logger(None, []))
    return agent


def copy_weights(source: DrQ, target: DrQ, selection: str) -> None:
    """Copy weights from `source` to `target`: "all", or for "actor" those of the actor and the convolutions."""
    if selection == "all":
        target.policy.load_state_dict(source.policy.state_dict())
        return
    convolutions = source.policy.critic.convolutions.state_dict()
    target.policy.actor.load_state_dict(source.policy.actor.state_dict())
    target.policy.critic.convolutions.load_state_dict(convolutions)
    if target.policy.target_encoder:
        target.policy.critic_target.convolutions.load_state_dict(convolutions)


def train_drq(demonstrations: None, env: gym.Env, seed: int, run_context: RunContext) -> PolicyFunction:
    """Train the method's agent, from the workspace's checkpoint if there is one, and return its greedy policy.

    Raises:
        DivergedError: If the weights become non-finite.
    """
    config = run_context.config
    hyperparameters = config.hyperparameters
    assert run_context.workspace
    pretrained = _load_agent(run_context.dependency_model, config) if run_context.dependency_model else None
    pairs = None
    if pretrained and hyperparameters.pairing:
        pair_indices = range(hyperparameters.pairing.pairs)
        pairs = [_load_pair(env, pretrained, run_context, index) for index in pair_indices]
    image_filter = None
    if hyperparameters.filtering:
        image_filter = learn_filter(hyperparameters.filtering, env, seed)
        run_context.fields["filter"] = get_filter_name(image_filter)
    monitor: Monitor[Any, Any] = Monitor(env)
    agent = make_agent(config, monitor, seed, pairs, image_filter)
    if pretrained and hyperparameters.pretraining:
        copy_weights(pretrained, agent, hyperparameters.pretraining.pretrained_weights)

    run_context.fields["curve"] = _run_episodes(agent, monitor, run_context, run_context.workspace / "checkpoint.pt")
    run_context.fields["precision"] = resolve_dtype_name(hyperparameters.pixels.precision, config.device)
    content = io.BytesIO()
    agent.save(content)
    run_context.model = content.getvalue()
    return _make_policy(agent)


def load_drq_policy(model: bytes, run_context: RunContext) -> PolicyFunction:
    """Return the greedy policy of a saved agent."""
    return _make_policy(_load_agent(model, run_context.config))


def _get_algorithm(config: DMCConfig) -> type[DrQ]:
    algorithm: type[DrQ] = getattr(drq, config.hyperparameters.algorithm)
    return algorithm


def _make_policy_kwargs(config: DMCConfig) -> dict[str, Any]:
    hyperparameters: Any = config.hyperparameters
    network = hyperparameters.network
    return {
        "filters": network.filters,
        "strides": network.strides,
        "hidden": network.hidden,
        "encoder": network.encoder,
        "target_encoder": network.target_encoder == "average",
        "shared_bottleneck": network.bottleneck == "shared",
        "repeat_first_frame": network.padding == "first",
        "bfloat16": resolve_dtype(hyperparameters.pixels.precision, config.device) == torch.bfloat16,
    }


def _make_optional_kwargs(config: DMCConfig) -> dict[str, Any]:
    """Return the agent's arguments from the groups that only some methods have."""
    hyperparameters = config.hyperparameters
    kwargs: dict[str, Any] = {}
    if hyperparameters.auxiliary and hyperparameters.anchors:
        kwargs["pse_coef"] = hyperparameters.auxiliary.coef
        kwargs["pse_temperature"] = hyperparameters.auxiliary.temperature
        kwargs["pse_anchors"] = hyperparameters.anchors.anchors
        kwargs["pse_interval"] = hyperparameters.anchors.pse_interval
        kwargs["pse_shared_shift"] = hyperparameters.anchors.pse_shift == "pair"
        kwargs["pse_metric"] = "psm" if hyperparameters.metric else "time"
    if hyperparameters.metric:
        kwargs["pse_gamma"] = hyperparameters.metric.gamma
        kwargs["pse_beta"] = hyperparameters.metric.beta
    if hyperparameters.pretraining:
        kwargs["initial_actions"] = hyperparameters.pretraining.initial_actions
    if hyperparameters.exploration:
        task_steps = EXPLORATION_CONTROL_STEPS.get(config.control_task.domain_name, DEFAULT_EXPLORATION_CONTROL_STEPS)
        kwargs["noise_steps"] = (hyperparameters.exploration.exploration_steps or task_steps) // config.action_repeat
    if hyperparameters.strong_augmentation:
        kwargs["augmentation"] = hyperparameters.strong_augmentation.augmentation
        kwargs["overlays"] = config.overlays_path if config.uses_overlays else None
    return kwargs


def _run_episodes(
    agent: DrQ, monitor: Monitor[Any, Any], context: RunContext, checkpoint_path: Path
) -> dict[str, list[float]]:
    """Train to the last episode, and return the learning curve. Neither depends on when checkpoints are saved."""
    reinforcement = context.config.hyperparameters.reinforcement
    episode_length = context.config.episode_length
    episode_count = context.config.training_episode_count
    last_warmup_step = reinforcement.random_steps + context.config.warmup_steps
    history = checkpoints.load_checkpoint(checkpoint_path, agent)
    first_episode = agent.num_timesteps // episode_length

    def handle_step(*_: Any) -> bool:
        # With a `train_freq` above 1, `learn` would not stop at the end of an episode.
        step = agent.num_timesteps
        agent.gradient_steps = int(step > last_warmup_step and step % reinforcement.update_interval == 0)
        context.report_progress(step / (episode_count * episode_length))
        return True

    for episode in range(first_episode, episode_count):
        if episode % SEGMENT_EPISODES == 0:
            _start_segment(agent, context.seed, episode)
        elif episode == first_episode:
            _resume_segment(agent, context.seed, episode, history)
        agent.learn(episode_length, handle_step, log_interval=None, reset_num_timesteps=False)
        check_finite(agent.policy)

        finished_count = episode + 1
        history.episode_returns.append(monitor.get_episode_rewards()[-1])
        context.log_scalars(finished_count * EPISODE_CONTROL_STEPS, {"episode_return": history.episode_returns[-1]})
        if finished_count % SEGMENT_EPISODES == 0 or finished_count == episode_count:
            history.curve["step"].append(finished_count * EPISODE_CONTROL_STEPS)
            history.curve["train_return"].append(fmean(history.episode_returns))
            history.episode_returns.clear()
        if finished_count % reinforcement.checkpoint_episodes == 0 or finished_count == episode_count:
            checkpoints.save_checkpoint(checkpoint_path, agent, history)
    agent.train_freq = reinforcement.update_interval  # For whoever trains the saved model further.
    agent.gradient_steps = 1
    return history.curve


def _start_segment(agent: DrQ, seed: int, episode: int) -> None:
    assert agent.env
    agent.set_random_seed(derive_seed(seed, SeedStream.TRAINING, episode))
    agent.set_env(agent.env, force_reset=True)


def _resume_segment(agent: DrQ, seed: int, episode: int, history: checkpoints.TrainingHistory) -> None:
    """Restore the random state at the start of `episode`. The environment's depends only on its number of resets."""
    if history.rng_states is None:
        _start_segment(agent, seed, episode)
        return
    assert agent.env
    _start_segment(agent, seed, episode - episode % SEGMENT_EPISODES)
    for _ in range(episode % SEGMENT_EPISODES):
        agent.env.reset()
    checkpoints.restore_rng_states(agent, history.rng_states)


def _load_agent(model: bytes, config: DMCConfig) -> DrQ:
    return _get_algorithm(config).load(io.BytesIO(model), device=config.device, buffer_size=1)


def _make_policy(agent: DrQ) -> PolicyFunction:
    return lambda stack, _: agent.predict(stack, deterministic=True)[0]


def _load_pair(env: gym.Env, pretrained: DrQ, context: RunContext, index: int) -> list[dict[str, Any]]:
    """Return a pair of episodes, and record it first if needed. Its frames stay on disk: 500 pairs take up to 11 GB."""
    assert context.workspace
    path = context.workspace / f"pair-{index:04d}.pt"
    pair = checkpoints.load_tensors(path)
    if pair is None:
        seed = derive_seed(context.seed, SeedStream.PAIRS, index)
        independent_videos = context.config.hyperparameters.anchors.pair_videos == "independent"
        episodes = collect_pair(env, _make_policy(pretrained), seed, independent_videos)
        keys = ("observations", "actions")
        checkpoints.save_tensors(path, [{key: torch.from_numpy(episode[key]) for key in keys} for episode in episodes])
        pair = checkpoints.load_tensors(path)
    return [{key: tensor.numpy() for key, tensor in episode.items()} for episode in pair]
