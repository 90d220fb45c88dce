import pickle
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from pse_agents import PSEDQN, PSEPPO, PSESAC, ImageFilterWrapper, PSEWarning, greedy_policy, learn_image_filter
from pse_agents.distractors import UnusablePairsError
from pse_agents.frame_filters import BackgroundMask, ColorNormalization, learn_frame_filter
from tests.agents.sb3_cases import STEP_COUNT, STOCK_CLASSES, RandomEnv, get_weights, make_model

pytestmark = pytest.mark.filterwarnings("error::pse_agents.PSEWarning")

SIZE = 16
IMAGE_SPACE = spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
OBJECT_COLOR = (250, 200, 20)


def render_frames(seed, background=0, color=OBJECT_COLOR):
    """Return 32 frames of a square at random positions."""
    frames = np.zeros((32, SIZE, SIZE, 3), np.uint8)
    frames[:] = background
    for frame, (row, column) in zip(frames, np.random.default_rng(seed).integers(SIZE - 4, size=(32, 2)), strict=True):
        frame[row : row + 4, column : column + 4] = color
    return frames


def render_tinted(seed, task):
    rng = np.random.default_rng(task)
    return (render_frames(seed) * rng.uniform(0.3, 0.6, 3) + rng.uniform(0, 100, 3)).round().astype(np.uint8)


def render_on_video(seed, task):
    rng = np.random.default_rng([seed, task])
    blocks = np.random.default_rng(task).uniform(0, 120, 3) + rng.uniform(0, 60, (32, 4, 4, 3))
    return render_frames(seed, blocks.repeat(4, axis=1).repeat(4, axis=2))


def render_with_second_object(seed, task):
    return np.maximum(render_frames(seed), render_frames(seed + 100, color=[(0, 0, 255), (0, 255, 0)][task]))


def make_pairs(render, actions=None):
    actions = np.arange(32) % 2 if actions is None else actions
    return [[{"observations": render(seed, task), "actions": actions} for task in (0, 1)] for seed in range(4)]


def compute_rms_error(actual, expected):
    return np.sqrt(np.mean((actual.astype(float) - expected) ** 2))


def test_color_normalization_matches_formula():
    frames = np.random.default_rng(0).integers(100, 156, (5, 3, 4, 4)).astype(np.uint8)
    mean = frames.mean(axis=(2, 3), keepdims=True)
    std = frames.std(axis=(2, 3), keepdims=True)
    expected = (frames - mean) / std * std.mean(axis=0) + mean.mean(axis=0)
    actual = ColorNormalization(torch.from_numpy(frames))(torch.from_numpy(frames))
    np.testing.assert_allclose(actual, expected, atol=0.51)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda frames: frames,
        lambda frames: frames.transpose(0, 3, 1, 2),
        lambda frames: frames[..., 0],
        lambda frames: np.stack([frames[::-1], frames], axis=1),
    ],
    ids=["channels last", "channels first", "grayscale", "stacked"],
)
def test_filter_removes_unseen_tint_and_keeps_state(arrange):
    image_filter = learn_image_filter(make_pairs(lambda seed, task: arrange(render_tinted(seed, task))))
    expected = image_filter.filter_arrays(arrange(render_tinted(50, 0)))
    assert compute_rms_error(image_filter.filter_arrays(arrange(render_tinted(50, 7))), expected) < 1
    assert compute_rms_error(image_filter.filter_arrays(arrange(render_tinted(51, 0))), expected) > 20


@pytest.mark.slow
def test_filter_masks_unseen_background_and_keeps_object():
    state = torch.get_rng_state()
    image_filter = learn_image_filter(make_pairs(render_on_video), mask_steps=400)
    assert torch.equal(torch.get_rng_state(), state)
    for task in range(5, 10):
        assert compute_rms_error(image_filter.filter_arrays(render_on_video(50, task)), render_frames(50)) < 12


@pytest.mark.parametrize(("remainder", "is_accepted"), [(0.14, True), (0.5, False)])
def test_mask_of_one_pixel_object_is_accepted_if_it_leaves_a_faint_background(remainder, is_accepted, monkeypatch):
    """With 14% of the background left, the error within pairs is about 60% of that between unrelated states."""
    generator = torch.Generator().manual_seed(0)
    frames = torch.randint(200, (2, 256, 1, 1024), generator=generator, dtype=torch.uint8)
    frames[:, torch.arange(256), 0, torch.randperm(1024, generator=generator)[:256]] = 212
    monkeypatch.setattr(BackgroundMask, "fit", lambda *_: None)
    monkeypatch.setattr(BackgroundMask, "transform", lambda _, x: x.where(x > 200, remainder * x))
    with nullcontext() if is_accepted else pytest.raises(UnusablePairsError):
        assert isinstance(learn_frame_filter(*frames.unflatten(3, (32, 32)), seed=0), BackgroundMask)


@pytest.mark.parametrize(
    "render",
    [
        lambda seed, task: np.roll(render_frames(seed), 5 * task, axis=1),
        lambda seed, task: render_tinted(seed + 100 * task, task),
        render_with_second_object,
    ],
    ids=["camera", "unrelated states", "color of one object"],
)
def test_filter_that_cannot_work_warns_and_changes_nothing(render):
    with pytest.warns(PSEWarning, match="not applied to the observations, because neither"):
        image_filter = learn_image_filter(make_pairs(render), mask_steps=100)
    np.testing.assert_array_equal(image_filter.filter_arrays(render(0, 0)), render(0, 0))


def test_invalid_filter_input_raises_value_error():
    with pytest.raises(ValueError, match="no uint8 image"):
        learn_image_filter(make_pairs(lambda seed, task: render_tinted(seed, task) / 255))
    with pytest.raises(ValueError, match="mask_steps"):
        learn_image_filter(make_pairs(render_tinted), mask_steps=0)
    with pytest.raises(ValueError, match=r"shape \(16, 16, 3\)"):
        ImageFilterWrapper(RandomEnv(), learn_image_filter(make_pairs(render_tinted)))


@pytest.mark.parametrize("agent_class", STOCK_CLASSES)
def test_agent_with_filter_matches_stock_agent_on_wrapped_env(agent_class):
    is_continuous = agent_class is PSESAC
    pairs = make_pairs(render_tinted, np.zeros((32, 2)) if is_continuous else None)
    kwargs = {"policy_kwargs": {"net_arch": [8]}}

    def make_env():
        return RandomEnv(IMAGE_SPACE, spaces.Box(-2, 2, (2,)) if is_continuous else None)

    model = make_model(agent_class, env=make_env(), pairs=pairs, **kwargs).learn(STEP_COUNT)
    wrapped_env = ImageFilterWrapper(make_env(), pickle.loads(pickle.dumps(learn_image_filter(pairs))))
    stock = make_model(agent_class, env=wrapped_env, stock=True, **kwargs).learn(STEP_COUNT)
    torch.testing.assert_close(get_weights(model), get_weights(stock))


def compute_probabilities(model, observations):
    return model.policy.get_distribution(model.policy.obs_to_tensor(observations)[0]).distribution.probs


def test_every_way_of_loading_keeps_filter_or_raises(tmp_path):
    env = RandomEnv(IMAGE_SPACE)
    model = make_model(env=env, pairs=make_pairs(render_tinted), pse_coef=1).learn(24)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    other = make_model(env=env, pairs=make_pairs(lambda seed, task: render_tinted(seed, task + 2)))
    other.set_parameters(tmp_path / "model")
    frames = render_tinted(50, 7)
    expected = compute_probabilities(model, frames)
    torch.testing.assert_close(compute_probabilities(model, render_tinted(50, 8)), expected, rtol=0, atol=1e-4)
    for loaded in (other, PPO.load(tmp_path / "model"), PSEPPO.load(tmp_path / "model")):
        assert torch.equal(compute_probabilities(loaded, frames), expected)
        np.testing.assert_array_equal(greedy_policy(loaded)(frames), expected.argmax(dim=1))
    other.policy = type(model.policy).load(tmp_path / "policy")
    assert torch.equal(compute_probabilities(other, frames), expected)
    PSEPPO.load(tmp_path / "model", env).learn(24)
    with pytest.raises(RuntimeError, match="image_filter"):
        make_model(env=env, stock=True).set_parameters(tmp_path / "model")
    with pytest.raises(ValueError, match="cannot remove the image filter"):
        PSEPPO.load(tmp_path / "model", pse_filter=False)


def test_dict_observations_get_filter_and_shrinkage_under_wrappers():
    def render(seed, task):
        return {"image": render_tinted(seed, task), "vector": np.full((32, 2), task, np.float32)}

    def stack_frames(task):
        return {key: np.concatenate([array, array[::-1]], axis=-1) for key, array in render(50, task).items()}

    space = spaces.Dict(image=spaces.Box(0, 255, (36, 36, 3), np.uint8), vector=spaces.Box(-9, 9, (2,)))

    def enlarge(observations):
        return observations | {"image": observations["image"].repeat(3, axis=1).repeat(3, axis=2)[:, :36, :36]}

    envs = VecNormalize(VecFrameStack(DummyVecEnv([lambda: RandomEnv(space)]), 2), norm_obs_keys=["vector"])
    pairs = make_pairs(lambda seed, task: enlarge(render(seed, task)))
    model = make_model(PSEPPO, "MultiInputPolicy", envs, pairs=pairs).learn(24)
    values = [
        model.policy.predict_values(model.policy.obs_to_tensor(enlarge(stack_frames(task)))[0]) for task in (7, 8)
    ]
    assert (values[0] - values[1]).abs().max() < 0.2 * values[0].std()


def test_replay_buffer_without_filtered_images_is_filtered_in_each_update(tmp_path):
    kwargs = {"env": RandomEnv(IMAGE_SPACE), "pairs": make_pairs(render_tinted)}
    make_model(PSEDQN, env=RandomEnv(IMAGE_SPACE), stock=True).learn(28).save_replay_buffer(tmp_path / "raw")
    filtered = make_model(PSEDQN, **kwargs).learn(28)
    filtered.save_replay_buffer(tmp_path / "filtered")
    weights = []
    for name in ("raw", "filtered"):
        model = make_model(PSEDQN, learning_starts=0, **kwargs)
        model.load_replay_buffer(tmp_path / name)
        weights.append(get_weights(model.learn(8)))
    torch.testing.assert_close(*weights)
    model = make_model(PSEDQN, env=RandomEnv(IMAGE_SPACE))
    model.load_replay_buffer(tmp_path / "filtered")
    with pytest.raises(ValueError, match="holds filtered images"):
        model.learn(8)


def test_agent_matches_stock_if_filter_is_off_or_pairs_are_equal():
    expected = get_weights(make_model(env=RandomEnv(IMAGE_SPACE), stock=True).learn(24))
    for kwargs in (
        {"pairs": make_pairs(render_tinted), "pse_filter": False},
        {"pairs": make_pairs(lambda seed, task: render_frames(seed))},
    ):
        assert torch.equal(get_weights(make_model(env=RandomEnv(IMAGE_SPACE), **kwargs).learn(24)), expected)


def test_policy_that_ignores_features_extractor_class_raises_value_error():
    class FixedPolicy(ActorCriticPolicy):
        def __init__(self, *args, features_extractor_class=None, features_extractor_kwargs=None, **kwargs):
            super().__init__(*args, **kwargs)

    with pytest.raises(ValueError, match="FixedPolicy ignores features_extractor_class"):
        make_model(policy=FixedPolicy, env=RandomEnv(IMAGE_SPACE), pairs=make_pairs(render_tinted))


def test_agent_warns_if_differing_images_are_floats_or_pairs_come_after_construction():
    env = gym.wrappers.DtypeObservation(RandomEnv(IMAGE_SPACE), np.float32)
    with pytest.warns(PSEWarning, match="not uint8"):
        make_model(env=env, pairs=make_pairs(lambda seed, task: render_tinted(seed, task).astype(np.float32)))
    make_model(env=env, pairs=make_pairs(lambda seed, task: render_frames(seed).astype(np.float32)))
    model = make_model(env=RandomEnv(IMAGE_SPACE), pse_coef=0)
    model.pairs = make_pairs(render_tinted)
    with pytest.warns(PSEWarning, match="only the constructor"):
        model.learn(0)
