"""The pixel agents filter and pad frames alike wherever they read them, and keep the filter in their files."""

import numpy as np
import pytest
import torch
from scipy.ndimage import maximum_filter
from stable_baselines3.common.buffers import ReplayBuffer

from pse_agents import SVEA, DrQ, learn_image_filter
from pse_agents.frame_filters import BackgroundMask
from tests.agents.pixel_fixtures import make_model, make_pairs, make_stacked_env, stack_frames


def make_filter(brightness=0):
    """Return the color normalization of pairs that differ by an offset."""
    episode = make_pairs()[0][0]
    pair = [episode | {"observations": episode["observations"] // 2 + brightness + offset} for offset in (0, 50)]
    return learn_image_filter([pair])


def preprocess(stacks, image_filter, repeat_first_frame):
    """Return channel-first `stacks` after preprocessing each frame in a loop."""
    result = []
    for stack in stacks.numpy():
        frames = list(stack.reshape(3, 3, 12, 12))
        for index in (1, 0):
            if repeat_first_frame and not frames[index].any():
                frames[index] = frames[index + 1]
        result.append(np.concatenate([image_filter.filter_arrays(frame.transpose(1, 2, 0)) for frame in frames], -1))
    return torch.tensor(np.array(result)).permute(0, 3, 1, 2)


@pytest.mark.parametrize("repeat_first_frame", [False, True])
def test_predict_replay_and_pairs_get_same_preprocessing(repeat_first_frame):
    image_filter = make_filter()
    kwargs = {"image_filter": image_filter, "policy_kwargs": {"repeat_first_frame": repeat_first_frame}}
    pairs = make_pairs()
    model, baseline = (make_model(pairs=pairs, **each).learn(20, reset_num_timesteps=False) for each in (kwargs, {}))

    def sample_observations(agent):
        torch.manual_seed(0)
        batch = agent.replay_buffer.sample(30)
        return torch.cat([batch.observations, batch.next_observations, agent._pair_loss.sample_batch().observations])

    stacks = sample_observations(baseline)
    assert not stacks[:30, :6].flatten(1).any(1).all()  # The batch has the start of an episode.
    expected = preprocess(stacks, image_filter, repeat_first_frame)
    assert torch.equal(sample_observations(model), expected)
    actions = model.predict(stacks.numpy(), deterministic=True)[0]
    np.testing.assert_allclose(actions, baseline.predict(expected.numpy(), deterministic=True)[0], atol=1e-6)
    assert not np.allclose(actions, baseline.predict(stacks.numpy(), deterministic=True)[0], atol=1e-3)


def test_saved_model_and_policy_keep_filter(tmp_path):
    model = make_model(algorithm=SVEA, image_filter=make_filter()).learn(22)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    other_model = make_model(image_filter=make_filter(brightness=60))
    other_model.set_parameters(tmp_path / "model")
    stacks = stack_frames(make_pairs()[0][0]["observations"]).numpy()
    expected = model.predict(stacks, deterministic=True)[0]
    for loaded in (
        DrQ.load(tmp_path / "model", device="cpu"),
        type(model.policy).load(tmp_path / "policy", "cpu"),
        other_model,
    ):
        np.testing.assert_array_equal(loaded.predict(stacks, deterministic=True)[0], expected)
    with pytest.raises(RuntimeError, match="frame_filter"):
        make_model().set_parameters(tmp_path / "model")
    with pytest.raises(TypeError, match="cannot set 'image_filter'"):
        SVEA.load(tmp_path / "model", image_filter=None)


def test_replay_buffer_is_used_only_with_its_filter(tmp_path):
    make_model(image_filter=make_filter()).learn(5).save_replay_buffer(tmp_path / "replay")
    for image_filter in (None, make_filter(brightness=60)):
        model = make_model(image_filter=image_filter)
        model.load_replay_buffer(tmp_path / "replay")
        with pytest.raises(ValueError, match="frames of another image_filter"):
            model.learn(1)
    model = make_model(image_filter=make_filter())
    model.load_replay_buffer(tmp_path / "replay")
    assert model.learn(1).replay_buffer.size() == 6


def test_mask_margin_is_maximum_over_neighbors():
    mask = BackgroundMask(3, torch.Generator().manual_seed(0))
    frames = 1 + 254 * torch.rand(2, 3, 8, 8)
    expected = maximum_filter((mask.transform(frames) / frames).numpy(), (1, 1, 3, 3))
    mask.margin = 1
    np.testing.assert_allclose(mask.transform(frames) / frames, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("make_kwargs", "error", "message"),
    [
        (lambda: {"image_filter": True}, TypeError, "result of learn_image_filter"),
        (lambda: {"image_filter": make_filter(), "frame_stack": 1}, ValueError, "frames with 3 channels, not 9"),
        (lambda: {"image_filter": make_filter(), "replay_buffer_class": ReplayBuffer}, ValueError, "need the default"),
    ],
)
def test_unusable_filter_raises_error(make_kwargs, error, message):
    with pytest.raises(error, match=message):
        make_model(make_stacked_env(), **make_kwargs())
