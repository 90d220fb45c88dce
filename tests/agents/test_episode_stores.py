import json

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

import pse_envs
from pse_agents import load_demonstrations, save_demonstrations
from pse_agents.data.episode_buffer import MAX_EPISODES, MAX_RETENTION_COUNT, EpisodeBuffer


def make_episode(task=None, actions=(0, 0)):
    return {"observations": np.zeros((len(actions), 100), np.uint8), "actions": np.array(actions), "task": task}


def list_good_returns(buffer):
    return sorted(entry.rank[0] for entry in buffer.get_good_entries())


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-5, 5)), max_size=MAX_RETENTION_COUNT))
def test_buffer_keeps_best_episode_of_each_task(outcomes):
    buffer = EpisodeBuffer()
    for task, episode_return in outcomes:
        buffer.add_episode(make_episode(task), episode_return, is_success=True)
    expected = {task: max(value for other_task, value in outcomes if other_task == task) for task, _ in outcomes}
    assert sorted((entry.episode["task"], entry.rank[0]) for entry in buffer.entries) == sorted(expected.items())


@given(st.permutations(range(MAX_RETENTION_COUNT)), st.booleans())
def test_full_buffer_keeps_highest_returns(returns, has_distinct_tasks):
    buffer = EpisodeBuffer()
    for episode_return in returns:
        buffer.add_episode(make_episode(str(episode_return) if has_distinct_tasks else None), episode_return)
    assert list_good_returns(buffer) == list(range(MAX_RETENTION_COUNT - MAX_EPISODES, MAX_RETENTION_COUNT))


@pytest.mark.parametrize(
    ("returns", "is_success", "expected"),
    [
        ([0], None, []),
        ([-200] * 5, None, []),
        ([0, 0, 1, 0], None, [1]),
        ([1, 0, 0], None, [1]),
        ([0, 1, 1], None, [0, 1, 1]),
        ([0, 0], True, [0, 0]),
        ([0, 1], False, []),
    ],
)
def test_ties_at_lowest_return_are_good_only_with_reported_success(returns, is_success, expected):
    buffer = EpisodeBuffer()
    for episode_return in returns:
        buffer.add_episode(make_episode(), episode_return, is_success)
    assert list_good_returns(buffer) == expected


def test_equal_returns_prefer_fewer_action_changes_and_then_newer_episode():
    buffer = EpisodeBuffer()
    action_lists = ([0, 1, 0], [0, 0, 0], [1, 0, 0], [1, 1, 1])
    is_stored = [buffer.add_episode(make_episode("a", actions), 1, is_success=True) for actions in action_lists]
    assert is_stored == [True, True, False, True]


@pytest.mark.parametrize("task", ["a", None])
def test_outlier_is_evicted_after_max_retention_count(task):
    buffer = EpisodeBuffer()
    for episode_return in [1000] + [1] * (MAX_RETENTION_COUNT + MAX_EPISODES + 1):
        buffer.add_episode(make_episode(task), episode_return, is_success=True)
    assert set(list_good_returns(buffer)) == {1}


def test_buffer_size_is_bounded(monkeypatch):
    buffer = EpisodeBuffer()
    for task in range(10 * MAX_EPISODES):
        buffer.add_episode(make_episode(str(task)), 0, is_success=True)
    assert len(buffer.entries) == MAX_EPISODES
    monkeypatch.setattr("pse_agents.data.episode_buffer.MAX_BYTES", 1000)
    buffer.add_episode(make_episode("last"), 0, is_success=True)
    assert sum(entry.episode["observations"].nbytes for entry in buffer.entries) == 1000


def test_load_demonstrations_returns_saved_episodes(tmp_path):
    demonstrations = pse_envs.collect_demonstrations("PSE/ColoredJumping-Wide-v0")[:2]
    observations = {"a/b": np.ones((2, 3), np.float32), "c": np.arange(2)}
    demonstrations.append({"observations": observations, "actions": np.ones((2, 1)), "task": {"mass": np.float32(2)}})
    save_demonstrations(tmp_path / "demos", demonstrations)
    for expected, actual in zip(demonstrations, load_demonstrations(tmp_path / "demos"), strict=True):
        assert actual.pop("task") == expected.pop("task")
        assert data_equivalence(actual, expected, exact=True)


def test_failed_save_demonstrations_keeps_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError("No space left on device")

    path = tmp_path / "demos.npz"
    save_demonstrations(path, [make_episode("old")])
    with pytest.raises(TypeError, match="a task must be"):
        save_demonstrations(path, [make_episode(object())])
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_demonstrations(path, [make_episode("new")])
    assert list(tmp_path.iterdir()) == [path]
    assert load_demonstrations(path)[0]["task"] == "old"


@pytest.mark.parametrize("mask", [0x01, pytest.param(0xFF, marks=pytest.mark.slow)])
def test_load_demonstrations_never_returns_corrupt_data(mask, tmp_path):
    """The observations are larger than zipfile's read buffer, so a partial read would skip their checksum."""
    path = tmp_path / "demos.npz"
    expected = {"observations": np.zeros((12, 2000), np.uint8), "actions": np.arange(12), "task": 3}
    save_demonstrations(path, [expected])
    content = path.read_bytes()
    messages = set()
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ mask]) + content[index + 1 :])
        try:
            actual = load_demonstrations(path)
        except ValueError as error:
            messages.add(str(error))
        else:
            assert data_equivalence(actual, [expected], exact=True), f"byte {index}"
    assert messages == {f"{path} is corrupt, or is not a file from save_demonstrations"}


def test_load_demonstrations_rejects_other_files(tmp_path):
    path = tmp_path / "demos.npz"
    np.savez(path, header=np.array([object()]))
    for content in (path.read_bytes(), path.read_bytes()[:100], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"demos\.npz is corrupt"):
            load_demonstrations(path)
    np.savez(path, header=np.array(json.dumps({"format": 2})))
    with pytest.raises(NotImplementedError, match="upgrade pse"):
        load_demonstrations(path)
