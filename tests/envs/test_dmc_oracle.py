"""Black-box comparisons with the `distracting-control` package."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import ks_2samp

from benchmarks.speed.oracle import load_oracle, load_paper_oracle, write_davis_frames
from pse_envs.dmc.settings import PAPER_TASKS

SAMPLE_COUNT = 300


@pytest.fixture(scope="module")
def still_directory(tmp_path_factory):
    """Videos of one frame, so that both implementations show the same frame."""
    directory = tmp_path_factory.mktemp("stills")
    for photo_name in ("astronaut", "rocket"):
        write_davis_frames(directory / photo_name, photo_name, 1)
    return directory


@pytest.mark.parametrize("task", PAPER_TASKS.values(), ids=PAPER_TASKS)
def test_frames_match_oracle(task, still_directory):
    oracle = load_paper_oracle(task, 5, still_directory, "astronaut")
    action = np.full(oracle.action_spec().shape, 0.5)
    expected = [oracle.reset().observation["pixels"].astype(int)]
    expected += [[oracle.step(action) for _ in range(task.action_repeat)][-1].observation["pixels"]]
    oracle.physics.free()
    for quality, tolerance in (("reference", 0), ("fast", 1)):
        with gym.make(task.env_id, backgrounds=still_directory, quality=quality) as env:
            actual = [env.reset(seed=5)[0], env.step(action)[0]]
        assert np.abs(np.subtract(actual, expected)).mean() <= tolerance


@pytest.mark.parametrize("name", ["reacher-easy", "walker-walk", "cartpole-swingup"])
def test_floor_alpha_matches_oracle(name, still_directory):
    task = PAPER_TASKS[name]
    oracle_kwargs = {"background_dataset_path": str(still_directory), "background_dataset_videos": ["astronaut"]}
    oracle = load_oracle(task, 0, ["background"], difficulty="hard", **oracle_kwargs)
    kwargs = {"difficulty": "hard", "distractors": "background", "quality": "reference"}
    with gym.make(task.env_id, backgrounds=still_directory, **kwargs) as env:
        assert np.array_equal(env.reset(seed=0)[0], oracle.reset().observation["pixels"])
    oracle.physics.free()


def find_differing_columns(actual, expected):
    """Return the indices of the columns for which a Kolmogorov-Smirnov test rejects a common distribution."""
    column_pairs = zip(np.round(actual, 5).T, np.round(expected, 5).T, strict=True)
    return [index for index, columns in enumerate(column_pairs) if ks_2samp(*columns).pvalue < 1e-4]


@pytest.mark.parametrize(
    ("name", "difficulty"),
    [
        ("cartpole-swingup", "easy"),
        pytest.param("reacher-easy", "hard", marks=pytest.mark.slow),
        ("walker-walk", "medium"),
        ("finger-spin", "hard"),
    ],
)
def test_camera_and_color_distributions_match_oracle(name, difficulty):
    task = PAPER_TASKS[name]
    distractors = ["camera", "color"]
    oracle = load_oracle(task, 0, distractors, difficulty=difficulty, dynamic=True, from_pixels=False)
    kwargs = {"difficulty": difficulty, "distractors": distractors, "dynamic": True, "action_repeat": 1}
    env = gym.make(task.env_id, obs_type="state", **kwargs).unwrapped
    env.reset(seed=0)
    burn_in_steps = 40 if name == "reacher-easy" else 0  # There, the oracle's camera starts with a drift along x.

    def get_features(physics, colors):
        origin = physics.data.subtree_com[1] if name == "walker-walk" else 0
        return np.concatenate([physics.data.cam_xpos[0] - origin, physics.data.cam_xmat[0], colors[:3, :3].ravel()])

    def get_env_features():
        with env.distractions.camera.apply_pose(env.physics):
            return get_features(env.physics, env.distractions.color.colors)

    def get_oracle_features():
        return get_features(oracle.physics, oracle.physics.model.mat_rgba)

    def sample_features_and_changes(sampled_env, get_current_features):
        action = np.zeros(env.action_space.shape)
        sampled_env.reset()
        for _ in range(burn_in_steps):
            sampled_env.step(action)
        initial_features = get_current_features()
        for _ in range(6):
            sampled_env.step(action)
        return np.concatenate([initial_features, get_current_features() - initial_features])

    expected = [sample_features_and_changes(oracle, get_oracle_features) for _ in range(SAMPLE_COUNT)]
    actual = [sample_features_and_changes(env, get_env_features) for _ in range(SAMPLE_COUNT)]
    assert find_differing_columns(actual, expected) == []
