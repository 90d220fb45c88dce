"""Expert demonstrations are in the agent's action space, or the wrapper that prevents it is named."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from pse_envs import DMC_IDS, LQR_ID, collect_demonstrations
from tests.envs.cases import EXPERT_RETURN, make_lqr_env, make_state_env

UNIT_BOX = spaces.Box(-1, 1, (20,))


class ScaleInPlace(gym.Wrapper):
    def step(self, action):
        action *= 2
        return self.env.step(action)


class NoopStart(gym.Wrapper):
    def reset(self, **kwargs):
        self.env.reset(**kwargs)
        observation, *_, info = self.env.step(np.zeros(20))
        return observation, info


def rescale_action(env, low=-1, high=1):
    return wrappers.RescaleAction(env, np.float32(low), np.float32(high))


@pytest.mark.parametrize(
    "wrap",
    [
        rescale_action,
        wrappers.ClipAction,
        ScaleInPlace,
        lambda env: rescale_action(env, 0, 255),
        lambda env: wrappers.ClipAction(rescale_action(rescale_action(env, 2, 7))),
        lambda env: wrappers.TransformAction(env, lambda action: np.clip(90 * action[::-1], -5, 5), UNIT_BOX),
    ],
)
def test_affine_action_wrappers_are_inverted(wrap):
    env = wrap(make_lqr_env())
    for seed, expected in enumerate(collect_demonstrations(make_lqr_env())):
        episode = collect_demonstrations(env)[seed]
        np.testing.assert_allclose(episode["observations"], expected["observations"], atol=1e-5)
        env.reset(seed=seed, options={"task": episode["task"]})
        assert all(action in env.action_space for action in episode["actions"])
        rewards = [env.step(action)[1] for action in episode["actions"]]
        np.testing.assert_allclose(rewards, expected["rewards"], rtol=1e-5, atol=1e-5)


def test_dict_of_boxes_is_inverted():
    space = spaces.Dict(head=spaces.Box(-1, 1, (5,)), tail=spaces.Box(-5, 5, (15,)))
    env = wrappers.TransformAction(make_lqr_env(), lambda action: np.r_[5 * action["head"], action["tail"]], space)
    actions = collect_demonstrations(env)[0]["actions"]
    expected = collect_demonstrations(make_lqr_env())[0]["actions"]
    np.testing.assert_allclose(np.hstack([5 * actions["head"], actions["tail"]]), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_vector_rescale_action_is_inverted(mode):
    envs = gym.make_vec(LQR_ID, 3, mode, distractors=0, max_episode_steps=6)
    actual = collect_demonstrations(wrappers.vector.RescaleAction(envs, np.float32(-1), np.float32(1)), "test")
    for episode, expected in zip(actual, collect_demonstrations(envs, "test"), strict=True):
        np.testing.assert_allclose(5 * episode["actions"], expected["actions"], atol=1e-5)


def test_discrete_action_table_is_inverted():
    env = wrappers.TransformAction(make_state_env(), {5: 1, 6: 0, 7: 0}.get, spaces.Discrete(3, start=5))
    for episode in collect_demonstrations(env):
        assert episode["rewards"].sum() == EXPERT_RETURN
        assert episode["actions"].tolist() == [5 if x == episode["task"].position - 14 else 6 for x in range(56)]


def test_action_repeat_is_accepted_where_it_reproduces_expert():
    env = wrappers.RepeatAction(make_state_env(train_tasks=[(20, 10), (30, 10)]), 2)
    episodes = collect_demonstrations(env)
    assert [episode["actions"].nonzero()[0].tolist() for episode in episodes] == [[3], [8]]
    assert [episode["rewards"].sum() for episode in episodes] == [EXPERT_RETURN] * 2


def test_steps_during_reset_are_not_verified():
    episodes = collect_demonstrations(NoopStart(make_lqr_env()), episodes=2)
    assert [len(episode["actions"]) for episode in episodes] == [5] * 4


def test_wrapper_may_define_expert_action():
    class ThresholdAction(gym.ActionWrapper):
        action_space = spaces.Box(-1, 1, (1,))

        def action(self, action):
            return int(action[0] > 0)

        def expert_action(self):
            return np.float32([self.unwrapped.expert_action() - 0.5])

    episode = collect_demonstrations(ThresholdAction(make_state_env()))[0]
    assert (episode["rewards"].sum(), set(episode["actions"][:, 0])) == (EXPERT_RETURN, {-0.5, 0.5})


@pytest.mark.parametrize(
    "env",
    [
        wrappers.RepeatAction(make_state_env(), 2),
        wrappers.RepeatAction(make_lqr_env(), 2),
        wrappers.StickyAction(make_state_env(), 0.25),
        wrappers.StickyAction(make_lqr_env(), 0.5),
        wrappers.DiscretizeAction(make_lqr_env(), 3, multidiscrete=True),
        wrappers.TransformAction(make_lqr_env(), lambda action: 5 * np.tanh(action), UNIT_BOX),
        wrappers.TransformAction(make_lqr_env(), lambda action: action / 100, UNIT_BOX),
        wrappers.TransformAction(make_state_env(), lambda action: 0, None),
        wrappers.TransformAction(make_state_env(), lambda action: int(action[0] > 0), UNIT_BOX),
    ],
)
def test_noninvertible_wrapper_is_named(env):
    with pytest.raises(ValueError, match=f"the wrapper {type(env).__name__} "):
        collect_demonstrations(wrappers.FlattenObservation(env))


def test_env_without_expert_raises_value_error():
    with pytest.raises(ValueError, match="no expert"):
        collect_demonstrations(DMC_IDS[1], obs_type="state")
