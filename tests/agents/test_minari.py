"""Exchanging episodes with Minari, through local datasets."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import pse_envs
from pse_agents import PSEPPO, DrQ, Trajectories, export_to_minari, load_demonstrations, save_demonstrations
from tests.envs.cases import COLORED_ID, GRAY_ID, make_lqr_env, make_state_env

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore:`.*` is set to None")  # Minari asks for an author and other metadata.


@pytest.fixture(autouse=True)
def datasets_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


def export_expert(env, episode_count=3):
    episodes = pse_envs.collect_demonstrations(env, final_observation=True)[:episode_count]
    export_to_minari("expert-v0", episodes, env)
    return minari.load_dataset("expert-v0")


def record_expert(env, task, seed):
    """Return the episode that Minari's own collector records."""
    collector = minari.DataCollector(env, record_infos=True, jpeg_encoding=False)
    collector.reset(seed=seed, options={"task": task})
    while not any(collector.step(env.unwrapped.expert_action())[2:4]):
        pass
    return collector.create_dataset("recorded-v0")[0]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", pse_envs.ENV_IDS)
def test_data_collector_records_infos_of_every_id(env_id, tmp_path):
    is_rendered = env_id not in pse_envs.DMC_IDS[1:]
    env = gym.make(env_id, max_episode_steps=2, **({} if is_rendered else {"obs_type": "state"}))
    collector = minari.DataCollector(env, record_infos=True)
    tasks = []
    for _ in range(2):
        tasks.append(collector.reset()[1]["task"])  # Minari supplies a 64-bit seed.
        for _ in range(2):
            collector.step(collector.action_space.sample())
    save_demonstrations(tmp_path / "episodes.npz", collector.create_dataset("random-v0"))
    collector.close()
    episodes = load_demonstrations(tmp_path / "episodes.npz")
    assert [(episode["task"], len(episode["observations"])) for episode in episodes] == [(task, 3) for task in tasks]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_env", "task"),
    [(lambda: gym.make(GRAY_ID), (20, 10)), (lambda: gym.make(COLORED_ID), (20, 10, 1)), (make_lqr_env, 0)],
)
def test_exported_episode_equals_that_of_data_collector(make_env, task):
    actual = vars(export_expert(make_env(), 1)[0])
    expected = vars(record_expert(make_env(), task, seed=0))
    np.testing.assert_equal(actual.pop("infos")["task"], expected.pop("infos")["task"])
    assert data_equivalence(actual, expected)


@pytest.mark.parametrize("convert", [lambda dataset: dataset, list, iter, lambda dataset: list(map(vars, dataset))])
def test_minari_episodes_give_same_trajectories_as_demonstrations(convert):
    env = make_state_env()
    actual = Trajectories(convert(export_expert(env)))
    expected = Trajectories(pse_envs.collect_demonstrations(env)[:3])
    assert data_equivalence(vars(actual), vars(expected), exact=True)


@pytest.mark.slow
def test_agent_trains_on_dataset_and_on_pairs_of_its_episodes():
    env = make_state_env()
    dataset = export_expert(env)
    pairs = [(dataset[0], dataset[1])]
    model = PSEPPO("MlpPolicy", env, demonstrations=dataset, pairs=pairs, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    assert model.logger.name_to_value["pse/states"] == dataset.total_steps
    assert np.array_equal(model.pairs[0][1]["observations"], dataset[1].observations[:-1])


@pytest.mark.slow
def test_drq_trains_on_pairs_of_minari_episodes():
    env = gym.make(pse_envs.DMC_IDS[1], max_episode_steps=3, size=32)
    episodes = pse_envs.collect_demonstrations(
        env, policy=lambda frames: np.zeros((len(frames), *env.action_space.shape), np.float32), final_observation=True
    )
    dataset = export_to_minari("pairs-v0", episodes[:2], env)
    model = DrQ("CnnPolicy", env, pairs=[tuple(dataset)], buffer_size=20, learning_starts=4, batch_size=2).learn(6)
    assert np.isfinite(model.logger.name_to_value["train/pse_loss"])


def test_episode_without_final_observation_keeps_every_step(tmp_path):
    spaces = gym.spaces.Dict(position=gym.spaces.Box(0, 9, (1,)), index=gym.spaces.Discrete(9))
    observations = {"position": np.float32([[1], [2]]), "index": np.array([3, 4])}
    tasks = [None, "bear", (1, "a"), {"mass": 2.5}]
    episodes = [
        {"observations": observations, "actions": [0, 1], "rewards": [5.0, 6.0], "task": task} for task in tasks
    ]
    with pytest.warns(RuntimeWarning, match="4 of 4 episodes have no final observation"):
        dataset = export_to_minari("short-v0", episodes, make_state_env(), observation_space=spaces)
    save_demonstrations(tmp_path / "episodes.npz", dataset)
    expected = {
        "observations": {"position": [[1], [2], [2]], "index": [3, 4, 4]},
        "terminations": [False, False],
        "truncations": [False, True],
    }
    np.testing.assert_equal(load_demonstrations(tmp_path / "episodes.npz"), [item | expected for item in episodes])


@pytest.mark.parametrize(
    ("dataset_id", "changes", "error", "message"),
    [
        ("no version", {}, ValueError, "Malformed dataset ID"),
        (
            "a-v0",
            {"observations": np.zeros((3, 5))},
            ValueError,
            r"observations of demonstration 0 .*\(5,\), not \(2,\)",
        ),
        ("a-v0", {"actions": np.zeros((2, 1))}, ValueError, "actions of demonstration 0"),
        ("a-v0", {"observations": np.zeros((4, 2))}, ValueError, "4 observations and 2 actions"),
        ("a-v0", {"terminations": [True]}, ValueError, "1 terminations and 2 actions"),
        ("a-v0", {"rewards": None}, ValueError, "no 'rewards'"),
        ("a-v0", {"task": object()}, TypeError, "a task must be"),
    ],
)
def test_invalid_export_raises_and_writes_nothing(dataset_id, changes, error, message, datasets_directory):
    episode = {"observations": np.zeros((3, 2)), "actions": [0, 1], "rewards": [0, 0], "terminations": [False, True]}
    episode = {key: value for key, value in (episode | changes).items() if value is not None}
    with pytest.raises(error, match=message):
        export_to_minari(dataset_id, [episode], make_state_env())
    assert not list(datasets_directory.glob("*"))


def test_export_does_not_replace_dataset():
    export_expert(make_state_env(), 2)
    with pytest.raises(ValueError, match="already exists"):
        export_expert(make_state_env(), 1)
    assert len(minari.load_dataset("expert-v0")) == 2
