import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

import pse_envs
from pse_agents import PSEPPO, greedy_policy, record_demonstrations
from tests.agents.sb3_cases import (
    VECTOR_SPACE,
    RandomEnv,
    VecHalveObservations,
    VecPassThrough,
    VecSwapActions,
    get_logged_value,
    make_model,
    make_random_vec_env,
    make_state_env,
)

CONTINUOUS_ACTIONS = spaces.Box(-1, 1, (2,))
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (8, 3)).astype(np.float32)


def make_envs():
    return make_random_vec_env(action_space=CONTINUOUS_ACTIONS)


def predict_normalized(model, normalizer):
    return model.predict(normalizer.normalize_obs(OBSERVATIONS), deterministic=True)[0]


@pytest.mark.parametrize("model_class", [PSEPPO, PPO])
@pytest.mark.parametrize("make_load_env", [lambda: None, make_envs, lambda: VecNormalize(make_envs())])
def test_loaded_policy_uses_saved_statistics(model_class, make_load_env, tmp_path):
    model = make_model(env=VecNormalize(make_envs())).learn(24)
    model.save(tmp_path / "first")
    model_class.load(tmp_path / "first", make_load_env()).save(tmp_path / "second")
    for name in ("first", "second"):
        policy = greedy_policy(model_class.load(tmp_path / name, make_load_env()))
        np.testing.assert_array_equal(policy(OBSERVATIONS), predict_normalized(model, model.env))


@pytest.mark.parametrize("model_class", [PSEPPO, PPO])
def test_policy_follows_new_statistics_after_further_training(model_class, tmp_path):
    make_model(env=VecNormalize(make_envs())).learn(24).save(tmp_path / "model")
    model = model_class.load(tmp_path / "model", VecNormalize(make_envs()), seed=1)
    policy = greedy_policy(model)
    policy(OBSERVATIONS)
    model.learn(24)
    np.testing.assert_array_equal(policy(OBSERVATIONS), predict_normalized(model, model.env))


def test_policy_keeps_statistics_through_set_env_and_set_parameters(tmp_path):
    model = make_model(env=VecNormalize(make_envs())).learn(24)
    expected = predict_normalized(model, model.env)
    model.set_env(make_envs())
    np.testing.assert_array_equal(greedy_policy(model)(OBSERVATIONS), expected)
    model.save(tmp_path / "model")
    new_model = make_model(env=VecNormalize(make_envs()), seed=1)
    new_model.set_parameters(tmp_path / "model")
    np.testing.assert_array_equal(greedy_policy(new_model)(OBSERVATIONS), expected)
    expected = model.learn(24).predict(OBSERVATIONS, deterministic=True)[0]
    np.testing.assert_array_equal(greedy_policy(model)(OBSERVATIONS), expected)


def test_stock_model_needs_its_statistics(tmp_path):
    model = make_model(env=VecNormalize(make_envs()), stock=True).learn(24)
    model.save(tmp_path / "model")
    model.env.save(tmp_path / "statistics")
    for env in (None, make_envs(), VecNormalize(make_envs())):
        loaded = PPO.load(tmp_path / "model", env)
        with pytest.raises(ValueError, match=r"VecNormalize.*VecNormalize\.load"):
            greedy_policy(loaded)(OBSERVATIONS)
        with pytest.raises(ValueError, match=r"VecNormalize.*VecNormalize\.load"):
            record_demonstrations(loaded, VecNormalize(make_envs()))
    envs = VecNormalize.load(tmp_path / "statistics", make_envs())
    policy = greedy_policy(PPO.load(tmp_path / "model", envs))
    np.testing.assert_array_equal(policy(OBSERVATIONS), predict_normalized(model, model.env))
    assert len(record_demonstrations(PPO.load(tmp_path / "model"), envs, 1)) == 1


class VecClipObservations(VecPassThrough):
    def step_wait(self):
        observations, *results = self.venv.step_wait()
        return observations.clip(-20, 20), *results


class VecRaiseOnStep(VecPassThrough):
    def step_wait(self):
        raise KeyError("level")


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("wrapper_class", [VecHalveObservations, VecClipObservations, VecSwapActions, VecRaiseOnStep])
def test_policy_raises_with_name_of_custom_wrapper(wrapper_class, stock, tmp_path):
    envs = make_random_vec_env(spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(2))
    models = [make_model(env=VecFrameStack(wrapper_class(envs), 2), stock=stock)]
    if not stock:
        models[0].save(tmp_path / "model")
        models.append(PSEPPO.load(tmp_path / "model"))
    for model in models:
        with pytest.raises(ValueError, match=wrapper_class.__name__):
            greedy_policy(model)(np.tile(OBSERVATIONS, 2))


def test_probe_of_custom_wrapper_has_no_side_effects(tmp_path):
    class VecNoisyRewards(VecPassThrough):
        def step_wait(self):
            observations, rewards, dones, infos = super().step_wait()
            return observations, rewards + np.random.rand() + torch.rand(()).item(), dones, infos  # noqa: NPY002

    envs = VecNoisyRewards(make_envs())
    model = make_model(env=envs, stock=True).learn(24)
    torch_state = torch.get_rng_state()
    numpy_position = np.random.get_state()[2]  # noqa: NPY002
    remaining_steps = envs.get_attr("remaining_steps")
    with (tmp_path / "log").open("w") as envs.log_file:
        actions = greedy_policy(model)(OBSERVATIONS)
    np.testing.assert_array_equal(actions, model.predict(OBSERVATIONS, deterministic=True)[0])
    assert envs.step_count == 24
    assert envs.get_attr("remaining_steps") == remaining_steps
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert np.random.get_state()[2] == numpy_position  # noqa: NPY002


@pytest.mark.filterwarnings("ignore::pse_agents.PSEWarning")
@pytest.mark.parametrize("normalize_first", [False, True])
def test_evaluate_of_loaded_policy_matches_rollout_in_training_wrappers(normalize_first, tmp_path):
    envs = make_vec_env("pse_envs:PSE/LQR-v0", env_kwargs={"distractors": 0, "max_episode_steps": 4})
    envs = VecFrameStack(VecNormalize(envs), 2) if normalize_first else VecNormalize(VecFrameStack(envs, 2))
    model = make_model(env=envs).learn(24)
    model.save(tmp_path / "model")
    model.get_vec_normalize_env().training = False
    task = envs.get_attr("tasks")[0][0]
    envs.seed(0)
    envs.set_options({"task": task})
    observations = envs.reset()
    expected_actions = []
    for _ in range(4):
        expected_actions.append(model.predict(observations, deterministic=True)[0][0])
        observations = envs.step(expected_actions[-1][None])[0]

    class FixedSeed(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=0, options=options)

    env = FixedSeed(gym.make("pse_envs:PSE/LQR-v0", distractors=0, max_episode_steps=4))
    episodes = pse_envs.collect_demonstrations(
        env, policy=greedy_policy(PSEPPO.load(tmp_path / "model")), frame_stack=2
    )
    (episode,) = [episode for episode in episodes if episode["task"] == task]
    np.testing.assert_allclose(episode["actions"], expected_actions, atol=1e-6)


def test_model_with_tuple_space_inside_custom_wrapper_trains_and_saves(tmp_path):
    class VecFirstElement(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()[0]

        def step_wait(self):
            observations, rewards, dones, _ = self.venv.step_wait()
            return observations[0], rewards, dones, [{}]

    envs = make_random_vec_env(spaces.Tuple([VECTOR_SPACE, VECTOR_SPACE]))
    make_model(env=VecFirstElement(envs, VECTOR_SPACE)).learn(24).save(tmp_path / "model")
    assert greedy_policy(PSEPPO.load(tmp_path / "model"))(OBSERVATIONS).shape == (8,)


def test_evaluate_without_frame_stack_raises():
    model = make_model(env=VecNormalize(VecFrameStack(make_vec_env(make_state_env), 2)))
    with pytest.raises(ValueError, match="VecFrameStack on stacks of 2 frames"):
        pse_envs.evaluate(greedy_policy(model), make_state_env())


@pytest.mark.parametrize("action_space", [spaces.MultiBinary(3), spaces.MultiDiscrete([2, 4])])
def test_policy_and_demonstration_actions_are_in_action_space(action_space):
    model = make_model(env=RandomEnv(action_space=action_space)).learn(24)
    actions = greedy_policy(model)(OBSERVATIONS)
    assert actions.dtype == action_space.dtype
    assert all(action in action_space for action in actions)
    model.demonstrations = record_demonstrations(model, RandomEnv(action_space=action_space), 2)
    assert get_logged_value(model.learn(24), "updates") == 8


def test_policy_carries_recurrent_state_until_reset():
    recurrent_class = pytest.importorskip("sb3_contrib").RecurrentPPO
    env = RandomEnv(action_space=CONTINUOUS_ACTIONS)
    model = recurrent_class("MlpLstmPolicy", env, seed=0, device="cpu", policy_kwargs={"lstm_hidden_size": 4})

    def predict_sequence(batches):
        state = None
        actions = []
        for step, batch in enumerate(batches):
            action, state = model.predict(batch, state, np.full(len(batch), step == 0), deterministic=True)
            actions.append(action)
        return np.array(actions)

    policy = greedy_policy(model)
    expected = predict_sequence([OBSERVATIONS] * 3)
    assert not np.array_equal(expected[0], expected[1])
    for _ in range(2):
        policy.reset()
        np.testing.assert_array_equal([policy(OBSERVATIONS) for _ in range(3)], expected)
    with pytest.raises(ValueError, match="reset"):
        policy(OBSERVATIONS[:2])
    for episode in record_demonstrations(model, env, 3):
        np.testing.assert_array_equal(episode["actions"], predict_sequence(episode["observations"][:, None])[:, 0])
