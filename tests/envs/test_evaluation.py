"""The arguments and results of `evaluate` and `collect_demonstrations`, and the policy's side of the interface."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from pse_envs import DMC_IDS, LQR_ID, batch_factory, collect_demonstrations, evaluate
from pse_envs.batches import ListBatch
from pse_envs.rollout import run_episodes
from tests.envs.cases import (
    COLORED_ID,
    EXPERT_RETURN,
    GRAY_ID,
    StepCountPolicy,
    make_lqr_env,
    make_state_env,
    predict_expert_actions,
    predict_linear_actions,
    predict_no_jump,
)
from tests.envs.reference import compute_reference_returns, run_reference_episode

# gym.Wrapper changes nothing, but is not known to be passive, so it selects the path that copies the environment.
native_and_copied = pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["native", "copied"])


def test_evaluate_scores_expert_and_no_jump_policies():
    scores = evaluate(predict_expert_actions, GRAY_ID, obs_type="state")
    assert repr(scores) == "<Scores: 268 of 268 tasks solved (100.0%), mean return 156.0>"
    scores = evaluate(lambda frames: [0] * len(frames), "PSE/ColoredJumping-Narrow-v0", "train")
    assert scores.solved_percent == 50
    assert scores.returns.tolist() == [254 if task.color == "green" else task.position - 6 for task in scores.tasks]


@native_and_copied
def test_evaluate_matches_reference_loop(wrap):
    def predict_erratic_actions(states):
        return (states.sum(axis=1).astype(int) * 7 // 3) % 3 * (states[:, 0] % 7 == 0)

    env = wrap(make_state_env(left_action=True, max_episode_steps=70))
    scores = evaluate(predict_erratic_actions, env, "validation")
    assert len(set(scores.returns)) > 2
    for task, episode_return, success in zip(scores.tasks, scores.returns, scores.successes, strict=True):
        episode, info = run_reference_episode(env, predict_erratic_actions, task)
        assert (episode_return, success) == (sum(episode["rewards"]), info["is_success"])


@pytest.mark.parametrize("make", [gym.make, gym.make_vec, lambda *args, **kwargs: gym.make(*args, **kwargs).unwrapped])
def test_evaluate_uses_splits_of_given_env(make):
    env = make("PSE/Jumping-Random-v0", split_seed=7, obs_type="state")
    scores = evaluate(predict_expert_actions, env)
    assert scores.tasks == gym.make("PSE/Jumping-Random-v0", split_seed=7, split="test").unwrapped.tasks


@native_and_copied
def test_evaluate_with_train_only_has_only_train_split(wrap):
    env = wrap(make_state_env(train_only=True))
    assert evaluate(predict_expert_actions, env, "train").solved_percent == 100
    with pytest.raises(ValueError, match=r"unknown split 'test': choose from train$"):
        evaluate(predict_expert_actions, env)


@native_and_copied
def test_episodes_of_each_task_are_adjacent_and_seeded_separately(wrap):
    env = wrap(make_lqr_env())
    scores = evaluate(predict_linear_actions, env, "train", episodes=3, seed=5)
    expected = [compute_reference_returns(env, predict_linear_actions, [0, 1], seed) for seed in (5, 7, 9)]
    assert scores.tasks == (0, 0, 0, 1, 1, 1)
    assert scores.returns == pytest.approx(np.transpose(expected).ravel())
    assert repr(scores).startswith("<Scores: 6 episodes, mean return -")
    demonstrations = collect_demonstrations(env, policy=predict_linear_actions, episodes=3, seed=5)
    assert tuple(episode["task"] for episode in demonstrations) == scores.tasks
    assert [episode["rewards"].sum() for episode in demonstrations] == pytest.approx(scores.returns)


@native_and_copied
def test_policy_is_reset_before_each_batch(wrap):
    policy = StepCountPolicy()
    scores = evaluate(policy, wrap(make_state_env()), "train", episodes=2)
    assert scores.successes.tolist() == [task.position == 20 for task in scores.tasks]
    assert policy.batch_sizes == [18, 18]


def test_memory_limit_splits_batches_without_changing_results(monkeypatch):
    env = gym.Wrapper(make_lqr_env())
    env.table = np.zeros(2**17)  # 1 MiB
    expected = evaluate(predict_linear_actions, env, episodes=2)
    monkeypatch.setattr(batch_factory, "MAX_BATCH_BYTES", 5 * 2**20)
    batch_sizes = set()

    def predict_and_record(observations):
        batch_sizes.add(len(observations))
        return predict_linear_actions(observations)

    assert evaluate(predict_and_record, env, episodes=2).returns.tolist() == expected.returns.tolist()
    assert batch_sizes == {4, 2}


@native_and_copied
@pytest.mark.parametrize("frame_stack", [1, 3])
def test_policy_may_modify_its_input_and_reuse_its_output(wrap, frame_stack):
    actions = np.zeros(18, int)

    def predict_in_place(stacks):
        actions[:] = stacks[:, 0] == -13 - frame_stack
        stacks[:] = 99
        return actions

    env = wrap(make_state_env(train_tasks=[(position, 10) for position in range(20, 38)]))
    assert evaluate(predict_in_place, env, "train", frame_stack=frame_stack).solved_percent == 100
    actual = collect_demonstrations(env, policy=predict_in_place, frame_stack=frame_stack)
    np.testing.assert_equal(actual, collect_demonstrations(env, frame_stack=frame_stack))


def test_demonstrations_of_policy_end_with_its_episodes():
    for episode in collect_demonstrations(GRAY_ID, policy=predict_no_jump):
        assert len(episode["observations"]) == len(episode["actions"]) == episode["task"].position - 4


def convert_to_dict(frame):
    channels = frame.transpose(2, 0, 1)
    return {"first": channels, "last": frame, "float": channels / np.float32(255), "vector": frame[45, :7, 0]}


DICT_SPACE = spaces.Dict(
    first=spaces.Box(0, 255, (3, 60, 60), np.uint8),
    last=spaces.Box(0, 255, (60, 60, 3), np.uint8),
    float=spaces.Box(0, 1, (3, 60, 60)),
    vector=spaces.Box(0, 255, (7,), np.uint8),
)


@pytest.mark.parametrize(
    ("env_id", "transform", "space"),
    [
        (GRAY_ID, None, None),
        (COLORED_ID, None, None),
        (GRAY_ID, lambda frame: frame.transpose(2, 0, 1), spaces.Box(0, 255, (1, 60, 60), np.uint8)),
        (COLORED_ID, convert_to_dict, DICT_SPACE),
    ],
    ids=["gray", "colored", "channel_first", "dict"],
)
def test_frame_stack_matches_vec_frame_stack(env_id, transform, space):
    env = gym.make(env_id, train_tasks=[(20, 10), (31, 12)])
    if transform:
        env = gym.wrappers.TransformObservation(env, transform, space)
    reference = VecFrameStack(DummyVecEnv([lambda: env]), 3)
    for episode in collect_demonstrations(env, frame_stack=3)[-2:]:
        reference.set_options({"task": episode["task"]})
        expected = reference.reset()
        for index, action in enumerate(episode["actions"]):
            for key in expected if isinstance(expected, dict) else [...]:
                assert np.array_equal(episode["observations"][key][index], expected[key][0])
            expected, rewards, done, _ = reference.step(np.array([action]))
            assert rewards[0] == episode["rewards"][index]
        assert done[0]


def test_nested_observations_and_actions_are_batched_by_leaf():
    env = make_state_env()
    observation_space = spaces.Tuple([spaces.Dict(state=env.observation_space), spaces.Box(0, 16, (1,))])
    env = gym.wrappers.TransformObservation(env, lambda state: ({"state": state}, state[1:]), observation_space)
    action_space = spaces.Dict(buttons=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(3)]))
    env = gym.wrappers.TransformAction(env, lambda action: action["buttons"][0], action_space)

    def predict_buttons(stacks):
        return {"buttons": (predict_expert_actions(stacks[0]["state"][:, 2:]), np.ones((18, 3), np.int8))}

    assert evaluate(predict_buttons, env, "train", frame_stack=2).mean_return == EXPERT_RETURN
    episode = collect_demonstrations(env, policy=predict_buttons, frame_stack=2)[0]
    assert episode["observations"][0]["state"][:, 2].tolist() == list(range(-20, 36))
    assert episode["observations"][1][7:9].tolist() == [[0, 1], [1, 2]]
    assert episode["actions"]["buttons"][0].nonzero()[0].tolist() == [6]
    with pytest.raises(ValueError, match="buttons"):
        evaluate(lambda _: np.zeros(18, int), env, "train")


def test_evaluate_accepts_unregistered_env_with_splits():
    class CountdownEnv(gym.Env):
        observation_space = spaces.Discrete(9)
        action_space = spaces.Discrete(2)
        splits = {"train": range(1, 3), "test": range(3, 6)}  # noqa: RUF012

        def reset(self, *, seed=None, options=None):
            self.remaining_steps = options["task"]
            return self.remaining_steps, {"task": options["task"]}

        def step(self, action):
            assert self.remaining_steps > 0, "step() after the end of the episode"
            self.remaining_steps -= 1
            return self.remaining_steps, 1.0, self.remaining_steps == 0, False, {}

    assert evaluate(predict_no_jump, gym.wrappers.TimeLimit(CountdownEnv(), 4)).returns.tolist() == [3, 4, 4]
    assert [episode["task"] for episode in collect_demonstrations(CountdownEnv(), policy=predict_no_jump)] == [1, 2]


def test_evaluate_on_dm_control_matches_reference_loop():
    def predict_from_brightness(frames):
        return np.sin(frames.mean(axis=(1, 2, 3)))[:, None].astype(np.float32)

    with gym.make(DMC_IDS[1], size=16, max_episode_steps=4) as env:
        env.reset(seed=3)
        scores = evaluate(predict_from_brightness, env, "train")
        expected = compute_reference_returns(env, predict_from_brightness, scores.tasks)
    assert scores.returns == pytest.approx(expected, rel=1e-12)


def test_run_episodes_steps_given_env_without_copying():
    env = gym.wrappers.RecordEpisodeStatistics(make_state_env())
    steps = list(run_episodes(ListBatch([env]), predict_expert_actions, [(33, 12)], seed=0))
    assert [step.frames[0, 0] for step in steps] == list(range(-33, 23))
    assert list(env.return_queue) == [EXPERT_RETURN]


@pytest.mark.parametrize(
    ("policy", "env", "kwargs", "error_type", "message"),
    [
        (lambda frames: 0, GRAY_ID, {}, ValueError, r"shape \(268,\), not shape \(\)"),
        (lambda frames: (np.zeros(268), None), GRAY_ID, {}, TypeError, "model.predict"),
        (predict_no_jump, GRAY_ID, {"split": "dev"}, ValueError, "choose from train"),
        (predict_no_jump, GRAY_ID, {"frame_stack": 0}, ValueError, "frame_stack"),
        (predict_no_jump, GRAY_ID, {"frame_stack": 2, "obs_type": "index"}, ValueError, "at least one axis"),
        (predict_no_jump, GRAY_ID, {"episodes": 0}, ValueError, "episodes"),
        (predict_no_jump, LQR_ID, {"seed": -1}, ValueError, "seed"),
        (predict_no_jump, make_state_env(), {"split_seed": 1}, TypeError, "go with an id"),
        (predict_no_jump, "CartPole-v1", {}, TypeError, "expected a PSE"),
        (predict_no_jump, DummyVecEnv([make_state_env]), {}, TypeError, "from gym.make"),
    ],
)
def test_invalid_argument_raises_descriptive_error(policy, env, kwargs, error_type, message):
    with pytest.raises(error_type, match=message):
        evaluate(policy, env, **kwargs)
