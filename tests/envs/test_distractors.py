"""The distractor wrappers, against their formulas."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from pse_envs import DistractorCoordinates, DistractorTint

VECTOR_SPACE = spaces.Box(-1, 1, (3,))
IMAGE_SPACE = spaces.Box(0, 255, (6, 5, 3), np.uint8)


def make_env(observation_space):
    env = gym.Env()
    env.observation_space = observation_space
    observation_space.seed(0)
    return env


@pytest.mark.parametrize("space", [VECTOR_SPACE, spaces.Box(0, 9, (2,), np.int64), spaces.Box(-1, 1, (4,), np.float64)])
def test_coordinates_append_an_affine_function(space):
    env = DistractorCoordinates(make_env(space), "a", size=5)
    state = space.sample()
    expected = [*state, *(sum(row * state) + offset for row, offset in zip(env.weights, env.offsets, strict=True))]
    np.testing.assert_allclose(env.observation(state), expected, rtol=1e-6)
    assert env.observation(state) in env.observation_space


def test_coordinates_have_the_requested_scales():
    env = DistractorCoordinates(make_env(VECTOR_SPACE), 0, size=4000, scale=3, offset_scale=0.5)
    np.testing.assert_allclose([env.weights.std(), env.offsets.std()], [3 / np.sqrt(3), 0.5], rtol=0.05)


@pytest.mark.parametrize(("wrapper", "space"), [(DistractorCoordinates, VECTOR_SPACE), (DistractorTint, IMAGE_SPACE)])
def test_distractor_depends_only_on_task_and_seed(wrapper, space):
    dict_space = spaces.Dict({"main": space, "other": spaces.Discrete(3)})
    observation = make_env(dict_space).observation_space.sample()

    def transform(task, seed=0):
        env = wrapper(make_env(dict_space), task, seed=seed, key="main")
        result = env.observation(observation)
        assert result in env.observation_space
        assert result["other"] == observation["other"]
        return result["main"].tobytes()

    assert transform((1, 2)) == transform(np.array([1, 2]))
    assert len({transform(0), transform(1), transform(-1), transform("0"), transform(0, seed=1)}) == 5


def test_spec_recreates_the_wrapper():
    env = DistractorCoordinates(gym.make("CartPole-v1"), 3, size=2, seed=1)
    np.testing.assert_array_equal(gym.make(env.spec).reset(seed=0)[0], env.reset(seed=0)[0])


@pytest.mark.parametrize(
    ("space", "color_shape"),
    [
        (IMAGE_SPACE, (3,)),
        (spaces.Box(0, 255, (3, 6, 5), np.uint8), (3, 1, 1)),
        (spaces.Box(0, 255, (6, 5), np.uint8), ()),
        (spaces.Box(-1, 1, (6, 5, 1)), (1,)),
    ],
)
def test_tint_blends_toward_its_color(space, color_shape):
    env = DistractorTint(make_env(space), 7, strength=0.25)
    image = space.sample()
    low = float(space.low.min())
    high = float(space.high.max())
    expected = 0.75 * image + 0.25 * (low + (high - low) * env.color.reshape(color_shape))
    np.testing.assert_allclose(env.observation(image), expected, atol=0.5 if high == 255 else 1e-6)
    assert env.observation(image) in space


def test_tint_with_threshold_leaves_bright_pixels_unchanged():
    env = DistractorTint(make_env(IMAGE_SPACE), 7, strength=1, threshold=0.2)
    image = np.full(IMAGE_SPACE.shape, 50, np.uint8)
    image[2, 3] = (0, 52, 0)
    expected = np.tile(np.round(255 * env.color), (6, 5, 1))
    expected[2, 3] = image[2, 3]
    np.testing.assert_array_equal(env.observation(image), expected)


@pytest.mark.parametrize(
    ("wrapper", "space", "kwargs", "message"),
    [
        (DistractorCoordinates, IMAGE_SPACE, {}, "needs vector observations"),
        (DistractorCoordinates, spaces.Discrete(2), {}, "needs a Box"),
        (DistractorCoordinates, spaces.Dict({"a": VECTOR_SPACE}), {}, r"one of \['a'\]"),
        (DistractorCoordinates, VECTOR_SPACE, {"key": "a"}, "needs a Dict"),
        (DistractorCoordinates, VECTOR_SPACE, {"size": 0}, "size"),
        (DistractorCoordinates, VECTOR_SPACE, {"scale": np.nan}, "scale"),
        (DistractorTint, VECTOR_SPACE, {}, "needs images"),
        (DistractorTint, spaces.Box(0, np.inf, (4, 4)), {}, "finite bounds"),
        (DistractorTint, IMAGE_SPACE, {"strength": 2}, "strength"),
        (DistractorTint, IMAGE_SPACE, {"seed": -1}, "seed"),
    ],
)
def test_invalid_argument_raises_value_error(wrapper, space, kwargs, message):
    with pytest.raises(ValueError, match=message):
        wrapper(make_env(space), 0, **kwargs)
