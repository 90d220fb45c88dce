import inspect
import pydoc
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

import pse_envs
from pse_agents import PSEDQN, PSEPPO, PSESAC, PSEWarning
from pse_agents.sb3.extractor import ConvExtractor
from tests.agents.sb3_cases import (
    DICT_SPACE,
    JUMPING_ID,
    STEP_COUNT,
    STOCK_CLASSES,
    RandomEnv,
    compute_auxiliary_loss,
    for_each_agent_and_policy,
    get_logged_value,
    get_trajectories,
    get_weights,
    make_demonstrations,
    make_model,
    make_random_vec_env,
    make_state_env,
)


@pytest.mark.filterwarnings("error::pse_agents.PSEWarning")
@for_each_agent_and_policy
def test_zero_coef_matches_stock_sb3_and_positive_coef_changes_policy(agent_class, policy):
    demonstrations = make_demonstrations(agent_class, policy)
    stock = make_model(agent_class, policy, stock=True).learn(STEP_COUNT)
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()[1]  # noqa: NPY002
    observations = stock.policy.obs_to_tensor(demonstrations[0]["observations"])[0]

    def compute_outputs(model):
        if agent_class is PSEPPO:
            return model.policy.get_distribution(observations).distribution.probs
        return model.q_net(observations) if agent_class is PSEDQN else model.actor(observations, deterministic=True)

    for episodes in (demonstrations, None):
        model = make_model(agent_class, policy, demonstrations=episodes, pse_coef=0).learn(STEP_COUNT)
        assert torch.equal(get_weights(model), get_weights(stock))
        model = make_model(agent_class, policy, demonstrations=episodes).learn(STEP_COUNT)
        assert torch.equal(torch.get_rng_state(), torch_state)
        assert np.array_equal(np.random.get_state()[1], numpy_state)  # noqa: NPY002
        assert not torch.allclose(compute_outputs(model), compute_outputs(stock), rtol=0, atol=1e-6)


@for_each_agent_and_policy
@pytest.mark.filterwarnings("ignore:the PSE loss never ran")  # The reference bypasses the agent's train().
def test_zero_grad_hook_matches_stock_update_on_summed_loss(agent_class, policy, monkeypatch):
    kwargs = {
        "demonstrations": make_demonstrations(agent_class, policy),
        "pse_coef": 0.7,
        "learning_rate": 0.05,
        "policy_kwargs": {"optimizer_class": torch.optim.SGD},  # Adam would hide a wrong scale.
    }
    model = make_model(agent_class, policy, **kwargs).learn(STEP_COUNT)

    # The reference runs the stock train(), and adds the auxiliary loss to the one that it calls backward on.
    reference = make_model(agent_class, policy, **kwargs)
    reference.train = lambda **train_kwargs: STOCK_CLASSES[agent_class].train(reference, **train_kwargs)
    optimizer = reference.actor.optimizer if agent_class is PSESAC else reference.policy.optimizer
    projection_optimizer = torch.optim.SGD(reference.projection.parameters(), 0.05)
    original_zero_grad = optimizer.zero_grad
    original_backward = torch.Tensor.backward
    is_actor_step = False

    def zero_grad():
        nonlocal is_actor_step
        is_actor_step = True
        original_zero_grad()
        projection_optimizer.zero_grad()

    def backward(loss):
        nonlocal is_actor_step
        if is_actor_step:
            original_backward(loss + 0.7 * compute_auxiliary_loss(reference))
            projection_optimizer.step()
        else:
            original_backward(loss)
        is_actor_step = False

    monkeypatch.setattr(optimizer, "zero_grad", zero_grad)
    monkeypatch.setattr(torch.Tensor, "backward", backward)
    reference.learn(STEP_COUNT)
    torch.testing.assert_close(get_weights(model), get_weights(reference), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.projection.weight, reference.projection.weight, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the PSE loss stayed at chance")
@pytest.mark.parametrize(
    ("agent_class", "env_id", "step_count", "kwargs", "min_return"),
    [
        (PSEPPO, "CartPole-v1", 6144, {"n_steps": 512, "learning_rate": 1e-3}, 120),
        (PSEDQN, "CartPole-v1", 8000, {"learning_rate": 2e-3, "target_update_interval": 100, "n_steps": 5}, 80),
        (
            PSESAC,
            "Pendulum-v1",
            2000,
            {
                "learning_rate": 5e-3,
                "gamma": 0.95,
                "tau": 0.05,
                "policy_kwargs": {"net_arch": [64, 64]},
                "batch_size": 64,
            },
            -700,
        ),
    ],
)
def test_agent_learns_third_party_env_without_demonstrations(agent_class, env_id, step_count, kwargs, min_return):
    """A random policy returns about 22 on CartPole and -1200 on Pendulum."""
    model = agent_class("MlpPolicy", env_id, seed=0, device="cpu", **kwargs).learn(step_count, log_interval=None)
    assert get_logged_value(model, "nearest_similarity") > 0.05
    env = Monitor(gym.make(env_id))
    env.reset(seed=0)
    assert evaluate_policy(model, env, 5)[0] > min_return


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "options",
    [
        {"pse_loss": "CME", "pse_augment": "randconv"},
        {"pse_metric": "identity"},
        {"pse_metric": "identity", "pse_loss": "cme", "pse_augment": lambda images: images.flip(3)},
        {
            "pse_beta": 0.1,
            "policy_kwargs": {"features_extractor_class": ConvExtractor, "share_features_extractor": False},
        },
    ],
)
def test_training_lowers_auxiliary_loss(options, device):
    demonstrations = pse_envs.collect_demonstrations(JUMPING_ID)[::6]
    kwargs = {"demonstrations": demonstrations, "pse_batch_size": 32, "pse_coef": 100, "device": device, **options}
    model = make_model(PSEPPO, "CnnPolicy", VecFrameStack(make_vec_env(JUMPING_ID), 2), **kwargs)

    def compute_mean_loss():
        return np.mean([compute_auxiliary_loss(model).item() for _ in range(5)])

    initial_loss = compute_mean_loss()
    model.learn(480)
    assert compute_mean_loss() < initial_loss - 0.05


@pytest.mark.slow
def test_subproc_vec_env_matches_dummy_vec_env():
    def train_weights(**kwargs):
        envs = make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 10}, **kwargs)
        model = make_model(env=VecNormalize(VecFrameStack(envs, 3))).learn(2 * STEP_COUNT)
        envs.close()
        return get_weights(model)

    # Not bit for bit: SubprocVecEnv returns float64 rewards, and DummyVecEnv float32.
    actual = train_weights(vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "spawn"})
    torch.testing.assert_close(actual, train_weights())


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: make_state_env(max_episode_steps=5),
        lambda: gym.make("MountainCar-v0", max_episode_steps=5),
        lambda: gym.make("MountainCar-v0"),
    ],
    ids=["failures", "equal returns", "no finished episode"],
)
def test_learn_warns_if_loss_never_ran(make_env):
    with pytest.warns(PSEWarning, match="never ran in 8 gradient steps"):
        model = make_model(env=make_env()).learn(STEP_COUNT)
    assert get_logged_value(model, "updates") == get_logged_value(model, "episodes") == 0
    assert "pse/loss" not in model.logger.name_to_value


def test_learn_does_not_warn_without_coef():
    with warnings.catch_warnings(record=True, action="always", category=PSEWarning) as caught:
        make_model(env=gym.make("MountainCar-v0"), pse_coef=0).learn(24)
        make_model(PSEDQN, env=gym.make("MountainCar-v0"), pse_coef=0).learn(8)
    assert not caught


@pytest.mark.parametrize(
    ("constant_key", "pse_loss"),
    [("observations", "multi-positive"), ("observations", "cme"), ("actions", "multi-positive"), ("actions", "cme")],
)
def test_learn_warns_early_if_loss_cannot_leave_chance(constant_key, pse_loss):
    demonstrations = [episode | {constant_key: 0 * episode[constant_key]} for episode in make_demonstrations()]
    with pytest.warns(PSEWarning, match="stayed at chance"):
        make_model(demonstrations=demonstrations, pse_loss=pse_loss, n_epochs=8).learn(24)


@pytest.mark.parametrize("is_learnable", [False, True])
def test_learn_warns_after_many_updates_only_if_loss_is_at_chance(is_learnable):
    rng = np.random.default_rng(0)
    observations = rng.uniform(-1, 1, (2000, 3))
    actions = (observations[:, 0] > 0) if is_learnable else rng.integers(2, size=2000)
    demonstrations = [{"observations": observations, "actions": actions}]
    model = make_model(demonstrations=demonstrations, pse_gamma=0, batch_size=24, n_epochs=200)
    with warnings.catch_warnings(record=True, action="always", category=PSEWarning) as caught:
        model.learn(24)
    assert ["stayed at chance" in str(warning.message) for warning in caught] == ([] if is_learnable else [True])


@pytest.mark.parametrize(
    ("policy", "fields", "message"),
    [
        ("MlpPolicy", {"observations": np.zeros((2, 4))}, r"observations of shape \(4,\).*gives shape \(3,\)"),
        ("CnnPolicy", {"observations": np.zeros((2, 36, 36, 1))}, "dtype float.*dtype uint8"),
        ("MultiInputPolicy", {"observations": {"vector": np.zeros((2, 3))}}, "image"),
        ("MlpPolicy", {"observations": np.full((2, 3), np.nan)}, "NaN"),
        ("MlpPolicy", {"actions": [0.5, 1.0]}, r"Discrete\(3\).*dtype float64"),
        ("MlpPolicy", {"actions": [0, 3]}, r"Discrete\(3\).*include 3"),
        ("MlpPolicy", {"actions": [[0, 1], [1, 0]]}, r"shape \(2, 2\), not \(2,\)"),
        ("MlpPolicy", {"actions": [0, 1, 2]}, "2 observations and 3 actions"),
    ],
)
def test_invalid_demonstration_raises_at_construction(policy, fields, message):
    invalid_episode = {"observations": np.zeros((2, 3)), "actions": [0, 1]} | fields
    with pytest.raises(ValueError, match=f"demonstration 4 .*{message}"):
        make_model(PSEPPO, policy, demonstrations=[*make_demonstrations(PSEPPO, policy), invalid_episode])


@pytest.mark.parametrize("invalid_value", [0.5, 256])
def test_multi_binary_demonstration_accepts_only_zeros_and_ones(invalid_value):
    env = RandomEnv(action_space=spaces.MultiBinary(2))
    episode = {"observations": np.zeros((2, 3)), "actions": np.eye(2)}
    assert make_model(env=env, demonstrations=[episode]).demonstrations[0]["actions"].dtype == np.int8
    with pytest.raises(ValueError, match="actions include"):
        make_model(env=env, demonstrations=[episode | {"actions": invalid_value * np.eye(2)}])


@pytest.mark.parametrize(
    ("kwargs", "error_type", "message"),
    [
        ({"pse_coeff": 1}, TypeError, "pse_coeff: choose from pse_coef,"),
        ({"pse_batch_size": 64.0}, ValueError, "pse_batch_size must be an integer"),
        ({"pse_coef": -1}, ValueError, "pse_coef must be 0 or more"),
        ({"pse_gamma": "high"}, ValueError, "pse_gamma must be from 0 to 1"),
        ({"pse_loss": "triplet"}, ValueError, "multi-positive, cme"),
        ({"pse_augment": "shift"}, ValueError, "needs image observations"),
        ({"demonstrations": []}, ValueError, "at least one episode"),
        ({"policy_kwargs": {"net_arch": []}}, ValueError, "no hidden layer"),
    ],
)
def test_invalid_option_raises_with_its_name(kwargs, error_type, message):
    with pytest.raises(error_type, match=message):
        make_model(**kwargs)


@pytest.mark.parametrize("agent_class", STOCK_CLASSES)
def test_signature_and_help_show_each_option(agent_class):
    parameters = inspect.signature(agent_class).parameters
    help_text = pydoc.render_doc(agent_class, renderer=pydoc.plaintext)
    for name, default in vars(make_model(agent_class).pse_options).items():
        assert parameters[f"pse_{name}"].default == (None if name in ("coef", "loss", "shrinkage") else default)
        assert parameters[f"pse_{name}"].annotation is not inspect.Parameter.empty
        assert f"  pse_{name}: " in help_text


def test_attributes_assigned_after_construction_take_effect():
    class WarmUpCallback(BaseCallback):
        def _on_step(self):
            self.model.pse_coef = self.num_timesteps // 48
            return True

    model = make_model(pse_coef=0).learn(48, WarmUpCallback())
    assert get_logged_value(model, "updates") == 4
    model.demonstrations = make_demonstrations()[:1]
    assert get_logged_value(model.learn(24, WarmUpCallback()), "episodes") == 1


def test_pse_every_adds_loss_to_every_other_step_at_twice_the_weight():
    demonstrations = make_demonstrations()

    def train_model(n_epochs, **options):
        return make_model(demonstrations=demonstrations, batch_size=24, n_epochs=n_epochs, **options).learn(24)

    assert get_logged_value(train_model(5, pse_every=2), "updates") == 3
    assert torch.equal(get_weights(train_model(1, pse_every=2)), get_weights(train_model(1, pse_coef=2)))


@pytest.mark.parametrize("reset_num_timesteps", [False, True])
def test_second_learn_keeps_self_collected_episodes(reset_num_timesteps):
    """VecNormalize declares the Dict's image as float32, while the recorded frames are uint8."""
    envs = VecNormalize(make_random_vec_env(DICT_SPACE))
    model = make_model(PSEPPO, "MultiInputPolicy", envs).learn(24)
    expected = get_trajectories(model).observations["image"]
    model.learn(0, reset_num_timesteps=reset_num_timesteps)
    np.testing.assert_array_equal(get_trajectories(model).observations["image"], expected)


def test_set_env_converts_self_collected_episodes_to_new_wrappers():
    model = make_model(env=VecFrameStack(VecNormalize(make_random_vec_env()), 2)).learn(24)
    frames = get_trajectories(model).observations
    model.set_env(VecFrameStack(make_random_vec_env(), 2))
    stacks = get_trajectories(model.learn(0)).observations
    np.testing.assert_array_equal(stacks[:, 3:], frames)
    np.testing.assert_array_equal(stacks[:2, :3], [np.zeros(3), frames[0]])


def test_set_env_warns_if_self_collected_episodes_cannot_be_converted():
    model = make_model(env=VecFrameStack(make_random_vec_env(), 2)).learn(24)
    model.set_env(VecFrameStack(VecNormalize(make_random_vec_env()), 2))
    with pytest.warns(PSEWarning, match="discarding"):
        model.learn(24)
    assert get_trajectories(model).observations.shape[1:] == (3,)
