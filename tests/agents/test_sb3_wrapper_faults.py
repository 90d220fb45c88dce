"""Wrappers and files under which an agent must give the right result or an error, and never a wrong result."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

import pse_envs
from pse_agents import PSEDQN, PSEPPO, PSEWarning, greedy_policy, record_demonstrations

SETTINGS = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0, "device": "cpu"}
STATES = np.array([[-20, 0], [-14, 0], [3, 8]], np.float32)


def make_env(**kwargs):
    return gym.make("PSE/Jumping-Wide-v0", obs_type="state", **kwargs)


def test_probe_writes_nothing_to_a_wrappers_log(tmp_path):
    class LogRewards(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            result = self.venv.step_wait()
            print(result[1], file=self.file)
            return result

    envs = LogRewards(DummyVecEnv([make_env]))
    with (tmp_path / "log").open("w") as envs.file:
        greedy_policy(PSEPPO("MlpPolicy", envs, pse_coef=0, **SETTINGS).learn(16))(STATES)
    assert len((tmp_path / "log").read_text().splitlines()) == 16


@pytest.mark.parametrize("source", ["parameters", "stock file"])
def test_loaded_weights_are_not_evaluated_under_new_statistics(source, tmp_path):
    trained = PPO("MlpPolicy", VecNormalize(DummyVecEnv([make_env])), **SETTINGS).learn(16)
    trained.save(tmp_path / "model.zip")
    model = PSEPPO("MlpPolicy", VecNormalize(DummyVecEnv([make_env])), **SETTINGS)
    model.set_parameters(trained.get_parameters() if source == "parameters" else tmp_path / "model.zip")
    with pytest.raises(ValueError, match=r"VecNormalize.*has new statistics"):
        greedy_policy(model)(STATES)


def test_stock_file_that_normalized_only_rewards_evaluates_once_its_env_is_given(tmp_path):
    envs = VecNormalize(DummyVecEnv([make_env]), norm_obs=False)
    model = PPO("MlpPolicy", envs, **SETTINGS).learn(16)
    model.save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="norm_obs"):
        greedy_policy(PPO.load(tmp_path / "model.zip", device="cpu"))(STATES)
    actions = greedy_policy(PPO.load(tmp_path / "model.zip", envs, device="cpu"))(STATES)
    np.testing.assert_array_equal(actions, model.predict(STATES, deterministic=True)[0])


def test_greedy_policy_of_a_masked_model_raises_value_error():
    with pytest.raises(ValueError, match="MaskablePPO needs action masks"):
        greedy_policy(MaskablePPO("MlpPolicy", make_env(), **SETTINGS))


@pytest.mark.parametrize("wrap", [VecMonitor, lambda envs: VecFrameStack(envs, 2)])
def test_record_demonstrations_accepts_the_normalized_training_env(wrap):
    envs = VecNormalize(
        wrap(DummyVecEnv([lambda: gym.wrappers.GrayscaleObservation(gym.make("PSE/ColoredJumping-Wide-v0"))]))
    )
    model = PPO("MlpPolicy", envs, **SETTINGS).learn(16)
    (episode,) = record_demonstrations(model, envs, 1)
    assert episode["actions"][0] == model.predict(envs.normalize_obs(episode["observations"][0]), deterministic=True)[0]


def test_task_split_does_not_report_the_action_inside_an_action_wrapper():
    def make_task(position):
        env = make_env(train_tasks=[(position, 10)])
        return gym.wrappers.TransformAction(env, lambda action: 1 - action, None)

    env = pse_envs.TaskSplit(make_task, train=[20, 25], test=[30])
    model = PPO("MlpPolicy", env, **SETTINGS)
    (episode,) = record_demonstrations(model, env, 1)
    np.testing.assert_array_equal(episode["actions"], model.predict(episode["observations"], deterministic=True)[0])


def test_task_split_rejects_an_inner_monitor_log(tmp_path):
    with pytest.raises(ValueError, match="Monitor inside make_env would overwrite its log"):
        pse_envs.TaskSplit(lambda task: Monitor(make_env(), str(tmp_path / str(task))), train=[0], test=[1])


def test_learn_warns_if_it_ends_before_learning_starts():
    demonstrations = pse_envs.collect_demonstrations(make_env())
    model = PSEDQN("MlpPolicy", make_env(), demonstrations=demonstrations, learning_starts=100, buffer_size=100)
    with pytest.warns(PSEWarning, match="never ran.*learning_starts"):
        model.learn(20)
