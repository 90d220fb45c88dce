"""Stored and evaluated observations reach the policy exactly as those of a rollout do."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

from pse_agents import PSEPPO, Trajectories, greedy_policy, record_demonstrations
from pse_agents.data.trajectories import map_observations
from pse_agents.sb3.recording import EpisodeRecorder
from tests.agents.sb3_cases import (
    DICT_SPACE,
    IMAGE_SPACE,
    VECTOR_SPACE,
    VecHalveObservations,
    VecPassThrough,
    get_logged_value,
    make_demonstrations,
    make_model,
    make_random_vec_env,
)

CHANNEL_FIRST_SPACE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
FLOAT_SPACE = spaces.Box(0, 1, (2, 8, 8))
BINARY_SPACE = spaces.Box(0, 1, (1,), np.int64)  # Half of its observations equal a stack's padding.
FRAME_STACK = 3

stack = partial(VecFrameStack, n_stack=FRAME_STACK)
normalize_vector = partial(VecNormalize, norm_obs_keys=["vector"])


class VecNormalizeSubclass(VecNormalize):
    def step_wait(self):
        return super().step_wait()


CASES = {
    "image": (IMAGE_SPACE, []),
    "image stack": (IMAGE_SPACE, [VecMonitor, stack]),
    "image transpose stack": (IMAGE_SPACE, [VecTransposeImage, stack]),
    "image normalize stack": (IMAGE_SPACE, [VecTransposeImage, VecNormalize, stack]),
    "channel-first stack normalize": (CHANNEL_FIRST_SPACE, [stack, VecNormalize]),
    "float stack first": (FLOAT_SPACE, [partial(stack, channels_order="first")]),
    "vector stack normalize": (VECTOR_SPACE, [stack, VecNormalize, VecCheckNan]),
    "vector normalize stack": (VECTOR_SPACE, [VecNormalize, stack]),
    "binary normalize stack": (BINARY_SPACE, [VecNormalize, stack]),
    "custom": (VECTOR_SPACE, [VecPassThrough, VecNormalizeSubclass, VecPassThrough]),
    "dict stack normalize": (DICT_SPACE, [stack, normalize_vector]),
    "dict normalize stack": (DICT_SPACE, [normalize_vector, stack]),
    "dict normalize image": (DICT_SPACE, [VecMonitor, VecNormalize]),
    "dict extract": (DICT_SPACE, [partial(VecExtractDictObs, key="vector"), VecNormalize]),
}


def wrap_env(space, wrappers):
    envs = make_random_vec_env(space)
    for wrapper in wrappers:
        envs = wrapper(envs)
    return envs


def make_small_model(envs, **kwargs):
    policy = "MultiInputPolicy" if isinstance(envs.observation_space, spaces.Dict) else "MlpPolicy"
    policy_kwargs = {"net_arch": [4]}
    if policy == "MultiInputPolicy":
        policy_kwargs["features_extractor_kwargs"] = {"cnn_output_dim": 4}
    return make_model(PSEPPO, policy, envs, policy_kwargs=policy_kwargs, n_epochs=1, pse_batch_size=8, **kwargs)


def run_episodes(envs):
    """Return the recorded episodes of 25 steps with frozen statistics, and the observations that `envs` returned."""
    layer = envs
    while hasattr(layer, "venv"):
        layer.training = False
        layer = layer.venv
    finished = []
    recorder = EpisodeRecorder(envs, finished.append)
    envs.seed(0)
    observations = envs.reset()
    recorder.record_observations(observations)
    batches = []
    for _ in range(25):
        batches.append(map_observations(np.copy, observations))
        observations, *results = envs.step(np.array([1]))
        recorder.record_step([1], observations, *results)
    episodes = [each.episode for each in finished]
    step_count = sum(len(episode["actions"]) for episode in episodes)
    return episodes, map_observations(lambda *arrays: np.concatenate(arrays), *batches[:step_count])


def has_frame_stack(wrappers):
    return any(getattr(wrapper, "func", None) is VecFrameStack for wrapper in wrappers)


@pytest.mark.parametrize(("space", "wrappers"), CASES.values(), ids=CASES)
def test_stored_observations_match_rollout(space, wrappers):
    model = make_small_model(wrap_env(space, wrappers)).learn(24)
    self_collected, expected = run_episodes(model.env)

    def assert_matches_rollout(episodes):
        stored = Trajectories(episodes)
        actual = model._pipeline(stored.observations, stored.elapsed, np.arange(len(stored.actions)))
        assert data_equivalence(actual, expected, exact=True)

    assert_matches_rollout(self_collected)
    demonstration_sets = [self_collected, run_episodes(wrap_env(space, []))[0]]
    if has_frame_stack(wrappers):
        demonstration_sets.append(run_episodes(wrap_env(space, [stack]))[0])
    for demonstrations in demonstration_sets:
        model.demonstrations = demonstrations
        model.learn(0)
        assert_matches_rollout(demonstrations)


@pytest.mark.parametrize(("space", "wrappers"), CASES.values(), ids=CASES)
def test_greedy_policy_input_matches_rollout_before_and_after_load(space, wrappers, tmp_path, monkeypatch):
    model = make_small_model(wrap_env(space, wrappers)).learn(24)
    model.save(tmp_path / "model")
    _, expected = run_episodes(model.env)
    episodes, _ = run_episodes(wrap_env(space, [stack] if has_frame_stack(wrappers) else []))
    inputs = []

    def predict(self, observations, *args, **kwargs):
        inputs.append(observations)
        return np.zeros(1), None

    monkeypatch.setattr(PSEPPO, "predict", predict)
    loaded_models = [PSEPPO.load(tmp_path / "model", env) for env in (None, wrap_env(space, wrappers))]
    for policy in map(greedy_policy, [model, *loaded_models]):
        inputs.clear()
        for episode in episodes:
            policy.reset()
            for step in range(len(episode["actions"])):
                policy(map_observations(lambda array, step=step: array[step : step + 1], episode["observations"]))
        assert data_equivalence(map_observations(lambda *arrays: np.concatenate(arrays), *inputs), expected, exact=True)


@pytest.mark.parametrize(("space", "wrappers"), CASES.values(), ids=CASES)
def test_record_demonstrations_uses_training_statistics(space, wrappers):
    model = make_small_model(wrap_env(space, wrappers)).learn(24)
    envs_list = [model.env, wrap_env(space, wrappers), wrap_env(space, [stack] if has_frame_stack(wrappers) else [])]
    _, observations = run_episodes(model.env)
    expected_actions = model.predict(observations, deterministic=True)[0]
    for envs in envs_list:
        envs.seed(0)
        demonstrations = record_demonstrations(model, envs, 3)
        actions = np.concatenate([episode["actions"] for episode in demonstrations])
        np.testing.assert_array_equal(actions, expected_actions[: len(actions)])
        model.demonstrations = demonstrations
        assert len(model.learn(0).demonstrations) == 3


@pytest.mark.parametrize("wrappers", [[VecHalveObservations], [VecHalveObservations, stack]])
def test_custom_observation_wrapper_raises_only_with_demonstrations(wrappers):
    with pytest.raises(ValueError, match="VecHalveObservations changes observations"):
        make_model(env=wrap_env(VECTOR_SPACE, wrappers), demonstrations=make_demonstrations())
    assert get_logged_value(make_model(env=wrap_env(VECTOR_SPACE, wrappers)).learn(24), "updates") == 4


def test_custom_observation_wrapper_outside_vec_normalize_raises():
    with pytest.raises(ValueError, match="VecHalveObservations changes observations"):
        make_model(env=wrap_env(VECTOR_SPACE, [VecNormalize, VecHalveObservations]))
