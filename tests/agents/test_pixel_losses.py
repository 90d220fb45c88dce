"""The losses of DrQ and its variations against loops over single transitions, and their fitness for an accelerator."""

import math
from statistics import fmean

import numpy as np
import pytest
import torch
from PIL import Image
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.utils._python_dispatch import TorchDispatchMode

from pse_agents import RAD, SADA, SVEA, DrQ, DrQV2
from pse_agents.drq.networks import DeterministicActor, KeypointConvolutions
from tests.agents.pixel_fixtures import (
    find_changed_modules,
    have_equal_weights,
    make_model,
    make_pairs,
    make_stacked_env,
)

ALGORITHMS = (DrQ, RAD, DrQV2, SVEA, SADA)
BATCH_SIZE = 6
NOISE = 0.5


class OperatorRecorder(TorchDispatchMode):
    """Records the name and the input shapes of each operator."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function.__name__.split(".")[0], [arg.shape for arg in args if torch.is_tensor(arg)]))
        return function(*args, **kwargs or {})


@pytest.fixture
def _remove_randomness(monkeypatch):
    """Row i of a batch is shifted by i pixels, the strong augmentation inverts it, and Gaussian noise is `NOISE`."""
    monkeypatch.setattr(
        "pse_agents.drq.algorithm.random_shift",
        lambda images, *_, **__: torch.stack([image.roll(row, -1) for row, image in enumerate(images)]),
    )
    monkeypatch.setattr(SVEA, "augment_images", lambda _, images: 1 - images)
    monkeypatch.setattr(torch, "randn_like", lambda tensor: torch.full_like(tensor, NOISE))


def make_model_and_batch(algorithm, **kwargs):
    """Return a model with learning rate 0 and a perturbed target, and a batch whose first row is terminal."""
    model = make_model(algorithm=algorithm, learning_rate=0.0, gamma=0.5, n_steps=1, **kwargs).learn(10)
    for parameter in model.policy.critic_target.parameters():
        parameter += 0.05 * torch.randn(parameter.shape)
    batch = model.replay_buffer.sample(BATCH_SIZE)
    return model, batch._replace(dones=torch.eye(BATCH_SIZE, 1))


def encode(critic, observation, shift, is_augmented=False):
    image = observation.roll(shift, -1)[None] / 255
    return critic.convolutions(1 - image if is_augmented else image)


def compute_q_values(critic, features, action):
    bottlenecks = (critic.bottleneck, critic.second_bottleneck or critic.bottleneck)
    return [
        head(torch.cat([bottleneck(features), action.view(1, 1)], 1)).item()
        for bottleneck, head in zip(bottlenecks, critic.heads, strict=True)
    ]


def select_action(model, features):
    """Return the action, and its log probability if the policy is stochastic."""
    output = model.policy.actor.head(model.policy.actor.represent(features))[0]
    if isinstance(model, DrQV2):
        return (output.tanh() + 0.3).clamp(max=1), 0
    std = torch.exp(6 * output[1].tanh() - 4).double()
    action = torch.tanh(output[0] + NOISE * std)
    return action.float(), TransformedDistribution(Normal(output[0], std), TanhTransform()).log_prob(action).item()


@pytest.mark.usefixtures("_remove_randomness")
@pytest.mark.parametrize(
    ("algorithm", "kwargs", "view_count", "has_target_encoder", "augmentations"),
    [
        (DrQ, {}, 2, True, [False]),
        (DrQ, {"policy_kwargs": {"shared_bottleneck": False, "target_encoder": False}}, 2, False, [False]),
        (RAD, {}, 1, True, [False]),
        (DrQV2, {}, 1, False, [False]),
        (SVEA, {}, 1, True, [False, True]),
        (SADA, {}, 1, True, [False, True]),
    ],
)
def test_critic_loss_matches_reference(algorithm, kwargs, view_count, has_target_encoder, augmentations):
    model, batch = make_model_and_batch(algorithm, **kwargs)
    critic = model.policy.critic
    target_critic = model.policy.critic_target
    expected = 0
    for row in range(BATCH_SIZE):
        shifts = [row + view * BATCH_SIZE for view in range(view_count)]
        next_values = []
        for shift in shifts:
            action, log_probability = select_action(model, encode(critic, batch.next_observations[row], shift))
            features = encode(target_critic if has_target_encoder else critic, batch.next_observations[row], shift)
            next_values.append(min(compute_q_values(target_critic, features, action)) - 0.1 * log_probability)
        target = batch.rewards[row].item() + (0.5 * fmean(next_values) if row else 0)
        for shift in shifts:
            for is_augmented in augmentations:
                features = encode(critic, batch.observations[row], shift, is_augmented)
                errors = [(value - target) ** 2 for value in compute_q_values(critic, features, batch.actions[row])]
                expected += sum(errors) / BATCH_SIZE / len(augmentations)
    assert model.update_critic(batch).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.usefixtures("_remove_randomness")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_actor_loss_matches_reference(algorithm):
    model, batch = make_model_and_batch(algorithm)
    critic = model.policy.critic
    losses = []
    for row, observation in enumerate(batch.observations):
        for is_augmented in [False, True] if algorithm is SADA else [False]:
            action, log_probability = select_action(model, encode(critic, observation, row, is_augmented))
            value = min(compute_q_values(critic, encode(critic, observation, row), action))
            temperature_loss = 0 if algorithm is DrQV2 else -0.1 * (log_probability - 1)
            losses.append(0.1 * log_probability - value + temperature_loss)
    assert model.update_actor(batch.observations).item() == pytest.approx(fmean(losses), rel=1e-4)


@pytest.mark.usefixtures("_remove_randomness")
def test_reward_loss_adds_to_critic_loss():
    model, batch = make_model_and_batch(RAD, reward_coef=2)
    critic = model.policy.critic
    errors = []
    for row, observation in enumerate(batch.observations):
        inputs = torch.cat([critic.bottleneck(encode(critic, observation, row))[0], batch.actions[row]])
        errors.append((model.policy.reward_head(inputs) - batch.rewards[row]).item() ** 2)
    total_loss = model.update_critic(batch)
    model.reward_coef = 0
    assert (total_loss - model.update_critic(batch)).item() == pytest.approx(2 * fmean(errors), rel=1e-4)


def test_target_is_polyak_average():
    model, _ = make_model_and_batch(DrQ, policy_kwargs={"target_encoder": False})
    online = model.policy.critic.state_dict()
    targets = model.policy.critic_target.state_dict()
    expected = {name: 0.75 * weight + 0.25 * online[name] for name, weight in targets.items()}
    model.policy.update_target(0.25)
    torch.testing.assert_close(targets, expected)


def test_drqv2_actor_reads_features_of_critic_update():
    model = make_model(algorithm=DrQV2).learn(20)
    batch_sizes = []
    model.policy.critic.convolutions.register_forward_hook(lambda _, __, output: batch_sizes.append(len(output)))
    assert {"actor.head", "critic.convolutions"} <= find_changed_modules(model, lambda: model.train(1, 8))
    assert batch_sizes == [8, 8]


def test_drqv2_noise_falls_linearly_and_updates_every_second_step():
    model = make_model(algorithm=DrQV2, noise_steps=24)
    actual = [model.learn(8, reset_num_timesteps=False).policy.actor.noise_std.item() for _ in range(4)]
    assert actual == pytest.approx([0.7, 0.4, 0.1, 0.1])
    assert model.logger.name_to_value["train/n_updates"] == (32 - 20) / 2


def test_deterministic_actor_truncates_actions_but_not_gradients():
    torch.manual_seed(0)
    actor = DeterministicActor(4, 5, 6, 1)
    features = torch.randn(200, 4, requires_grad=True)
    actions = actor(features)
    mode = actor.compute_mode(features)
    assert actions.aminmax() == (-1, 1)
    torch.testing.assert_close(*(torch.autograd.grad(output.sum(), features) for output in (actions, mode)))


def test_keypoints_locate_bright_pixel_and_its_motion():
    encoder = KeypointConvolutions((3, 7, 11), 1, (1,), False, frame_channels=1)
    encoder.layers[0].weight.detach().zero_()[0, 0, 1, 1] = 10
    images = torch.zeros(1, 3, 7, 11, dtype=torch.uint8)
    images[0, [0, 1, 2], [1, 2, 5], [1, 5, 5]] = 255  # At (-2, -2), (-1, 0) and (2, 0).
    assert encoder(images)[0].tolist() == pytest.approx([2, 0, 2 * 1, 2 * 2, 2 * 3, 0], abs=1e-5)


def test_mixed_augmentation_gives_each_sixth_its_functions(monkeypatch):
    codes = {"random_convolution": 1, "random_overlay": 2, "random_rotation": 4, "random_shift": 8}
    for name, code in codes.items():
        monkeypatch.setattr(f"pse_agents.drq.variants.{name}", lambda images, *_, code=code, **__: images + code)
    images = torch.zeros(12, 9, 12, 12)
    assert make_model(algorithm=SADA).augment_images(images)[::2, 0, 0, 0].tolist() == [1, 2, 3, 4, 8, 12]
    assert make_model(algorithm=SVEA).augment_images(images).eq(2).all()
    assert make_model(algorithm=SVEA, augmentation="convolution").augment_images(images).eq(1).all()


def test_svea_overlays_images_of_directory_and_loads_without_them(tmp_path):
    Image.new("RGB", (5, 5), (255, 0, 51)).save(tmp_path / "image.png")
    model = make_model(algorithm=SVEA, overlays=tmp_path)
    assert model.augment_images(torch.zeros(2, 9, 12, 12))[1, :, 4, 4].tolist() == pytest.approx([0.5, 0, 0.1] * 3)
    model.save(tmp_path / "model")
    (tmp_path / "image.png").unlink()
    with pytest.raises(ValueError, match="has no image"):
        SVEA.load(tmp_path / "model", make_stacked_env()).learn(1)


@pytest.mark.parametrize(("algorithm", "kwargs"), [(DrQV2, {"noise_clip": 0.1}), (SADA, {"augmentation": "overlay"})])
def test_variation_loads_with_its_parameters_and_trains_pse(algorithm, kwargs, tmp_path):
    make_model(algorithm=algorithm).save(tmp_path / "model")
    actual, default = (
        algorithm.load(tmp_path / "model", make_stacked_env(), "cpu", pairs=make_pairs(), **load_kwargs).learn(24)
        for load_kwargs in (kwargs, {})
    )
    assert not have_equal_weights(actual, default)
    assert math.isfinite(actual.logger.name_to_value["train/pse_loss"])


def test_other_class_does_not_train_drqv2_policy(tmp_path):
    make_model(algorithm=DrQV2).save(tmp_path / "model")
    with pytest.raises(ValueError, match="DrQ cannot train a DrQV2Policy"):
        DrQ.load(tmp_path / "model", make_stacked_env()).learn(1)


def test_logged_loss_is_mean_since_previous_log():
    model = make_model()
    losses = iter(range(100))
    model.update_critic = lambda _: torch.tensor(next(losses))
    assert model.learn(23, log_interval=None).logger.name_to_value["train/critic_loss"] == 1
    assert model.learn(22, log_interval=None).logger.name_to_value["train/critic_loss"] == 3.5


def test_greedy_initial_actions_are_those_of_predict():
    model = make_model(initial_actions="greedy").learn(20)
    batch = model.replay_buffer.sample(8)
    np.testing.assert_allclose(
        batch.actions, model.predict(batch.observations.numpy(), deterministic=True)[0], atol=1e-5
    )


@pytest.mark.parametrize("algorithm", [DrQ, DrQV2, SADA])
def test_update_has_fixed_shapes_and_never_reads_or_uploads_tensors(algorithm):
    model = make_model(algorithm=algorithm, pairs=make_pairs() + make_pairs(), n_steps=3, policy_delay=1, reward_coef=1)
    recordings = []
    for _ in range(2):
        model.learn(22, log_interval=None)
        with OperatorRecorder() as recorder:
            model.train(1)
        recordings.append(recorder.calls)
    assert recordings[0] == recordings[1]
    names = {name for name, _ in recordings[0]}
    assert {"searchsorted", "randperm", "convolution_backward"} <= names
    assert not names & {"_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select", "lift_fresh"}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [DrQ, DrQV2, SADA])
def test_sampling_and_losses_trace_as_one_graph(algorithm):
    model = make_model(algorithm=algorithm, pairs=make_pairs(), n_steps=3).learn(22)

    def compute_losses():
        batch = model.replay_buffer.sample(12)
        targets = model.compute_targets(batch)
        return (
            model.compute_critic_loss(model.encode_critic_views(batch.observations), batch.actions, targets),
            model.compute_actor_loss(model.encode_actor_views(batch.observations)),
            model.compute_pse_loss(model._pair_loss, model._pair_loss.sample_batch()),
        )

    torch.manual_seed(0)
    expected = compute_losses()
    torch.manual_seed(0)
    actual = torch.compile(compute_losses, fullgraph=True, dynamic=False, backend="eager")()
    torch.testing.assert_close(actual, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_cuda_update_does_not_synchronize(algorithm):
    model = make_model(algorithm=algorithm, pairs=make_pairs(), n_steps=3, device="cuda").learn(24)
    assert model.replay_buffer.frames.is_cuda
    torch.cuda.set_sync_debug_mode("error")
    try:
        model.train(2)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.gpu
def test_data_that_does_not_fit_cuda_stays_on_host(monkeypatch):
    monkeypatch.setattr("pse_agents.drq.memory.MAX_FREE_MEMORY_FRACTION", 0)
    model = make_model(pairs=make_pairs(), device="cuda").learn(24)
    assert model.replay_buffer.frames.is_cpu
    assert math.isfinite(model.logger.name_to_value["train/pse_loss"])
