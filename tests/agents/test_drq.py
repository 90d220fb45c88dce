import resource
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage
from stable_baselines3.sac import CnnPolicy as SACPolicy
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.nn import functional as F

from pse_agents import RAD, SADA, SVEA, DrQ, DrQV2, PSEWarning, contrastive_metric_loss, policy_similarity_metric
from pse_agents.drq.networks import Actor
from pse_agents.drq.pairs import PairLoss
from pse_agents.drq.preprocessing import FramePreprocessor
from pse_agents.drq.replay import FrameReplay
from tests.agents.pixel_fixtures import (
    BrightnessEnv,
    ConstantImageEnv,
    find_changed_modules,
    have_equal_weights,
    make_channel_first_env,
    make_model,
    make_pairs,
    make_stacked_env,
    stack_frames,
)

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "0.2.0"


def make_pair_loss(pairs, metric="psm"):
    return PairLoss(
        pairs, 3, metric, 0.5, 0.1, 0.1, (9, 12, 12), 3, FramePreprocessor(None, False, 3), torch.device("cpu")
    )


@given(
    st.integers(1, 3),
    st.integers(12, 90),
    st.integers(1, 4),
    st.sampled_from([(BrightnessEnv, 3), (ConstantImageEnv, 1)]),
    st.integers(0, 1000),
)
def test_frame_replay_samples_match_added_transitions(num_envs, buffer_size, n_steps, env_args, seed):
    envs = VecTransposeImage(make_stacked_env(num_envs, *env_args))
    envs.seed(seed)
    replay = FrameReplay(buffer_size, envs.observation_space, envs.action_space, "cpu", num_envs, False, env_args[1])
    replay.n_steps = n_steps
    replay.gamma = 0.5
    history = []
    observations = envs.reset()
    for step in range(40):
        actions = (step * 4 + np.arange(num_envs, dtype=np.float32)[:, None]) / 256  # Identifies the transition.
        next_observations, rewards, dones, infos = envs.step(actions)
        targets = [info.get("terminal_observation", next_observations[index]) for index, info in enumerate(infos)]
        replay.add(observations, np.array(targets), actions, rewards, dones, infos)
        history.append({"start": observations, "end": targets, "rewards": rewards, "dones": dones, "infos": infos})
        observations = next_observations

    batch = replay.sample(1000)
    rows = {divmod(int(action.item() * 256), 4): row for row, action in enumerate(batch.actions)}
    assert {(39, env_index) for env_index in range(num_envs)} <= rows.keys()
    for (step, env_index), row in rows.items():
        expected_return = 0
        discount = 1
        for transition in history[step : step + n_steps]:
            expected_return += discount * transition["rewards"][env_index]
            discount *= 0.5
            if transition["dones"][env_index]:
                break
        is_terminal = transition["dones"][env_index] and not transition["infos"][env_index]["TimeLimit.truncated"]
        assert np.array_equal(batch.observations[row], history[step]["start"][env_index])
        assert np.array_equal(batch.next_observations[row], transition["end"][env_index])
        assert batch.dones[row].item() == is_terminal
        assert batch.rewards[row].item() == pytest.approx(expected_return)
        assert (0.5 if batch.discounts is None else batch.discounts[row].item()) == discount


def test_frame_replay_of_paper_size_takes_about_2_gb():
    replay = FrameReplay(100_000, gym.spaces.Box(0, 255, (9, 84, 84), np.uint8), BrightnessEnv.action_space, "cpu")
    arrays = replay.get_contents()
    assert arrays.keys() == {"frames", "actions", "rewards", "dones", "usable", "written"}  # Keys of checkpoints.
    assert sum(array.nbytes for array in arrays.values()) < 2.15e9


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_pair_observations_match_vec_frame_stack(axes):
    envs = VecTransposeImage(make_stacked_env())
    envs.seed(0)
    expected = [envs.reset()[0]]
    while not (transition := envs.step(np.zeros((1, 1))))[2][0]:
        expected.append(transition[0][0])
    assert len(expected) > 3
    episode = {"observations": np.array(expected)[:, -3:].transpose(axes), "actions": np.zeros(len(expected))}
    actual = make_pair_loss([(episode, episode)]).sample_batch().observations
    assert np.array_equal(actual[: len(expected)], expected)


@pytest.mark.parametrize("byte_limit", [0, 2**30], ids=["on-demand", "resident"])
@pytest.mark.parametrize("metric", ["psm", "time"])
def test_pair_batches_match_episodes_of_any_lengths(metric, byte_limit, monkeypatch):
    monkeypatch.setattr("pse_agents.drq.memory.MAX_HOST_COPY_BYTES", byte_limit)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    episodes = [
        {
            "observations": rng.integers(256, size=(length, 12, 12, 3), dtype=np.uint8),
            "actions": rng.random((length, 1)),
        }
        for length in (4, 4, 4, 4, 2, 5)
    ]
    stacks = [stack_frames(episode["observations"]) for episode in episodes]
    locations = {stack.numpy().tobytes(): (i, j) for i, rows in enumerate(stacks) for j, stack in enumerate(rows)}
    pair_loss = make_pair_loss(list(zip(episodes[::2], episodes[1::2], strict=True)), metric)
    assert bool(pair_loss._tables) == bool(byte_limit)
    sampled_indices = set()
    for _ in range(40):
        batch = pair_loss.sample_batch()
        length = len(batch.distances)
        indices, steps = zip(*(locations[stack.numpy().tobytes()] for stack in batch.observations), strict=True)
        x, y = indices[0], indices[0] ^ 1
        anchors = list(steps[length:])
        assert torch.equal(batch.observations, torch.cat([stacks[x], stacks[y][anchors]]))
        assert len(set(anchors)) == min(3, len(stacks[y]))
        expected = policy_similarity_metric(episodes[x]["actions"], episodes[y]["actions"], 0.5)[:, anchors]
        if metric == "time":
            expected = [[step != min(anchor, length - 1) for anchor in anchors] for step in range(length)]
        np.testing.assert_allclose(batch.distances, expected, rtol=1e-6)
        sampled_indices.add(x)
    assert sampled_indices == set(range(6))


def test_actor_log_probabilities_match_squashed_gaussian():
    torch.manual_seed(0)
    actor = Actor(4, 5, 6, 3).double()
    features = torch.randn(50, 4).double()
    actions, log_probabilities = actor(features)
    mean, unbounded_log_std = actor.head(actor.represent(features)).chunk(2, 1)
    distribution = TransformedDistribution(Normal(mean, torch.exp(6 * unbounded_log_std.tanh() - 4)), TanhTransform())
    assert torch.allclose(distribution.log_prob(actions).sum(1), log_probabilities[:, 0], atol=1e-6)


def test_each_update_changes_only_its_modules():
    model = make_model().learn(20)
    batch = model.replay_buffer.sample(8)
    critic_modules = find_changed_modules(model, lambda: model.update_critic(batch))
    actor_modules = find_changed_modules(model, lambda: model.update_actor(batch.observations))
    pse_modules = find_changed_modules(model, lambda: model.update_pse(make_pairs()))
    assert critic_modules == {"critic.convolutions", "critic.bottleneck", "critic.heads"}
    assert actor_modules == {"actor.represent", "actor.head", "log_temperature"}
    assert pse_modules == {"critic.convolutions", "actor.represent", "projection.0"}


def test_policy_delay_skips_actor_and_target_updates():
    model = make_model().learn(20)
    delayed = {"actor.head", "critic_target.heads", "critic_target.convolutions"}
    assert [delayed & find_changed_modules(model, lambda: model.train(1, 8)) for _ in range(2)] == [delayed, set()]


@pytest.mark.parametrize("metric", ["psm", "time"])
def test_pse_loss_is_cme_in_one_direction(metric):
    pairs = make_pairs()
    model = make_model(pairs=pairs, pad=0, pse_metric=metric, learning_rate=0.0)
    x, y = (model.policy.compute_embeddings(stack_frames(episode["observations"])) for episode in pairs[0])
    if metric == "psm":
        expected_sum = contrastive_metric_loss(x, y, policy_similarity_metric(*[pairs[0][0]["actions"]] * 2))
    else:
        logits = F.normalize(x) @ F.normalize(y).T / 0.1
        expected_sum = F.cross_entropy(logits, torch.arange(7)) + F.cross_entropy(logits.T, torch.arange(7))
    losses = [model.update_pse(pairs).item() for _ in range(12)]
    assert min(losses) + max(losses) == pytest.approx(expected_sum.item(), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "kwargs",
    [
        {"algorithm": DrQ},
        {"algorithm": RAD, "policy_kwargs": {"target_encoder": False}, "reward_coef": 1},
        {"algorithm": DrQV2, "train_freq": 1, "n_steps": 1, "noise_steps": 400, "learning_rate": 1e-3},
        {"algorithm": SVEA},
        {"algorithm": SADA},
    ],
    ids=lambda kwargs: kwargs["algorithm"].__name__,
)
def test_agent_learns_optimal_actions(kwargs, device):
    model = make_model(**{"gamma": 0.3, "batch_size": 32, "learning_rate": 3e-3, "device": device} | kwargs).learn(400)
    env = BrightnessEnv()
    env.reset(seed=1)
    for _ in range(10):
        action = model.predict(np.concatenate([env.sample_image() for _ in range(3)], -1), deterministic=True)[0]
        assert action.item() == pytest.approx(env.brightness - 0.5, abs=0.25)


@pytest.mark.parametrize("pse_coef", [1, 0.1])
def test_pse_coef_scales_first_adam_step(pse_coef):
    model = make_model(pairs=make_pairs(), pse_coef=pse_coef).learn(21)
    assert model.policy.projection[0].bias.abs().max().item() == pytest.approx(1e-3 * pse_coef, rel=1e-3)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"n_steps": 3},
        {"action_noise": NormalActionNoise(np.zeros(1), np.ones(1))},
        {"replay_buffer_kwargs": {"handle_timeout_termination": False}},
        {"replay_buffer_class": ReplayBuffer},
        {"pad": 1},
        {"train_freq": 3},
        {"gradient_steps": 2},
        {"pse_anchors": 2},
        {"pse_metric": "time"},
        {"pse_gamma": 0.1},
        {"pse_beta": 1.0},
        {"pse_temperature": 1.0},
        {"pse_shared_shift": True},
        {"pse_interval": 2},
        {"view_count": 1},
        {"initial_actions": "greedy"},
    ],
    ids=lambda kwargs: next(iter(kwargs)),
)
def test_argument_changes_training_in_constructor_and_load(kwargs, tmp_path):
    def train_loaded_model(**load_kwargs):
        return DrQ.load(tmp_path / "model", make_stacked_env(), "cpu", pairs=make_pairs(), **load_kwargs).learn(23)

    make_model().save(tmp_path / "model")
    for train_model in (lambda **kwargs: make_model(pairs=make_pairs(), **kwargs).learn(23), train_loaded_model):
        assert not have_equal_weights(train_model(**kwargs), train_model())


def test_critic_uses_discounts_of_custom_replay_buffer():
    def compute_critic_loss(gamma, discount):
        buffer_kwargs = {"n_steps": 2, "gamma": 0.5}
        model = make_model(gamma=gamma, replay_buffer_class=NStepReplayBuffer, replay_buffer_kwargs=buffer_kwargs)
        batch = model.learn(20).replay_buffer.sample(8)
        assert 0.25 in batch.discounts
        return model.update_critic(batch._replace(discounts=discount))

    assert compute_critic_loss(0.99, torch.full((8, 1), 0.25)) == compute_critic_loss(0.25, None)


def test_channel_first_env_and_pairs_train_as_channel_last():
    expected = make_model(pairs=make_pairs()).learn(23)
    actual = make_model(make_stacked_env(make_env=make_channel_first_env), pairs=make_pairs((0, 3, 1, 2))).learn(23)
    assert have_equal_weights(actual, expected)


def test_actions_are_scaled_to_bounds_of_matrix_action_space():
    actions = []

    def record_action(action):
        actions.append(action)
        return action[0, :1]

    space = gym.spaces.Box(np.float32([[2, 10], [0, -5]]), np.float32([[4, 30], [1, -4]]))
    env = make_stacked_env(make_env=lambda: gym.wrappers.TransformAction(BrightnessEnv(), record_action, space))
    replay = make_model(env).learn(23).replay_buffer
    expected = 2 * (np.array(actions) - space.low) / (space.high - space.low) - 1
    np.testing.assert_allclose(replay.actions[replay.usable], expected.reshape(23, 4), atol=1e-5)


def test_second_learn_keeps_replay_buffer_and_pairs():
    model = make_model(pairs=make_pairs()).learn(22)
    assert "projection.0" in find_changed_modules(model, lambda: model.learn(22))
    assert model.replay_buffer.size() == 44


def test_learn_uses_attributes_assigned_after_construction():
    expected = make_model(pairs=make_pairs(), pse_beta=1.0, n_steps=2).learn(23)
    model = make_model()
    model.pairs = make_pairs()
    model.pse_beta = 1.0
    model.n_steps = 2
    assert have_equal_weights(model.learn(23), expected)
    model.pairs = []
    with pytest.raises(ValueError, match="at least one pair"):
        model.learn(23)


def test_learn_warns_if_pse_loss_cannot_run():
    with pytest.warns(PSEWarning, match="PSE loss never ran.*learning_starts=20"):
        make_model(pairs=make_pairs()).learn(20)
    with pytest.warns(UserWarning, match="pse_beta=1.0 has no effect without pairs"):
        make_model(pse_beta=1.0).learn(21)


def test_learn_warns_if_pse_loss_stays_at_chance():
    blank_pairs = [
        tuple({**episode, "observations": np.zeros_like(episode["observations"])} for episode in pair)
        for pair in make_pairs()
    ]
    with pytest.warns(PSEWarning, match="PSE loss stayed at chance"):
        make_model(pairs=blank_pairs).learn(40)


def test_load_and_set_parameters_restore_weights_and_optimizers(tmp_path):
    model = make_model(pairs=make_pairs()).learn(24)
    model.save(tmp_path / "model")
    other_model = make_model(seed=1)
    other_model.set_parameters(tmp_path / "model")
    for restored in (DrQ.load(tmp_path / "model", device="cpu"), other_model):
        assert have_equal_weights(restored, model)
        for name in ("critic_optimizer", "actor_optimizer", "pse_optimizer"):
            actual, expected = (getattr(each.policy, name).state_dict()["state"] for each in (restored, model))
            torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    model.policy.save(tmp_path / "policy")
    policy = type(model.policy).load(tmp_path / "policy", device="cpu")
    torch.testing.assert_close(policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)


def test_loaded_pse_model_needs_pairs_even_before_first_update(tmp_path):
    make_model(pairs=make_pairs()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"give load\(\) its pairs"):
        DrQ.load(tmp_path / "model", make_stacked_env()).learn(22)
    model = DrQ.load(tmp_path / "model", make_stacked_env(), pse_coef=0)
    assert "projection.0" not in find_changed_modules(model, lambda: model.learn(22))


@pytest.mark.parametrize(("method_name", "file_name"), [("save", "file.zip"), ("save_replay_buffer", "file.pkl")])
def test_failed_save_keeps_previous_file(method_name, file_name, tmp_path):
    save = getattr(make_model(), method_name)
    save(tmp_path / "file")
    expected = (tmp_path / file_name).read_bytes()
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected) // 2, original_limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save(tmp_path / "file")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {file_name: expected}


def test_released_model_and_replay_buffer_load_and_resume():
    model = DrQ.load(RELEASED_DIRECTORY / "drq.zip", make_stacked_env(), "cpu", pairs=make_pairs())
    model.load_replay_buffer(RELEASED_DIRECTORY / "drq-replay.pkl")
    observations = stack_frames(make_pairs()[0][0]["observations"][:3]).numpy()
    expected = [0.177454, 0.124049, 0.31523]
    assert model.predict(observations, deterministic=True)[0].ravel() == pytest.approx(expected, abs=1e-5)
    assert model.replay_buffer.size() == 8
    assert "projection.0" in find_changed_modules(model, lambda: model.learn(2, reset_num_timesteps=False))
    assert model.policy.pse_optimizer.state[model.policy.projection[0].bias]["step"] == 4 + 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DrQ("CnnPolicy", "Pendulum-v1"), "needs uint8 images"),
        (lambda: DrQ("CnnPolicy", make_stacked_env()), "too small for the strides"),
        (lambda: DrQ(SACPolicy, make_stacked_env()), "subclass of DrQPolicy"),
        (lambda: make_model(VecTransposeImage(make_stacked_env(), skip=True)), "did not transpose"),
        (lambda: make_model(make_stacked_env(frame_stack=5)), "did not transpose"),
        (lambda: make_model(VecNormalize(make_stacked_env(), norm_obs=False)).learn(1), "wrap VecTransposeImage"),
        (lambda: make_model(frame_stack=2), "9 channels cannot hold"),
        (lambda: make_model(frame_stack=0), "frame_stack must be an integer of at least 1"),
        (lambda: make_model(frame_stack=9).learn(5), "not stacks of 9 frames"),
        (lambda: make_model(frame_stack=3, replay_buffer_kwargs={"frame_stack": 1}), "contradicts frame_stack=3"),
        (lambda: make_model(n_steps=2, replay_buffer_class=ReplayBuffer), "n_steps=2 needs the default"),
        (lambda: make_model(pad=0.5), "pad must be an integer"),
        (lambda: make_model(pairs=[]), "at least one pair"),
        (lambda: make_model(pairs=make_pairs()[0]), "pair 0 must be two episodes"),
        (lambda: make_model(pairs=make_pairs(), frame_stack=1), r"single uint8 frames of shape \(12, 12, 9\)"),
        (lambda: make_model(pse_metric="l2"), "psm, time"),
        (lambda: make_model(view_count=0), "view_count must be an integer of at least 1"),
        (lambda: make_model(initial_actions="best"), "random, greedy"),
        (lambda: make_model(policy_kwargs={"encoder": "pooled"}), "flatten, keypoints"),
        (lambda: make_model(frame_stack=9, policy_kwargs={"repeat_first_frame": True}), "frame_channels=1"),
        (lambda: DrQ.load(RELEASED_DIRECTORY / "drq.zip", reward_coef=1), "constructed with a reward_coef"),
        (lambda: DrQV2.load(RELEASED_DIRECTORY / "drq.zip"), "subclass of DrQV2Policy"),
        (lambda: make_model(algorithm=DrQV2, noise_clip=-1), "noise_clip must not be negative"),
        (lambda: make_model(algorithm=SVEA, augmentation="blur"), "overlay, convolution, mixed"),
        (lambda: make_model(algorithm=SVEA, augmentation="convolution", overlays="."), "overlays has no effect"),
        (lambda: make_model(algorithm=SADA, overlays="missing").learn(1), "'missing' is not a directory"),
    ],
)
def test_invalid_argument_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: make_model(use_sde=True),
        lambda: make_model(algorithm=SADA, use_sde=True),
        lambda: make_model(replay_buffer_kwargs={"use_sde": True}),
        lambda: make_model(policy_kwargs={"use_sde": True}),
        lambda: DrQ.load(RELEASED_DIRECTORY / "drq.zip", use_sde=True),
    ],
)
def test_unknown_argument_raises_type_error(call):
    with pytest.raises(TypeError, match="'use_sde'"):
        call()
