import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from pse_agents.data.frame_stacking import compute_frame_indices, concatenate_frames, gather_frame_stacks


def test_compute_frame_indices_lists_oldest_first():
    assert compute_frame_indices(5, 3).tolist() == [3, 4, 5]
    assert compute_frame_indices(np.array([0, 7]), 2).tolist() == [[-1, 0], [6, 7]]


@pytest.mark.parametrize("frame_shape", [(2,), (2, 4, 3)])
@pytest.mark.parametrize("channels_order", ["first", "last"])
@pytest.mark.parametrize("frame_stack", [1, 3])
def test_frame_stacks_match_sb3(frame_shape, channels_order, frame_stack):
    elapsed_steps = np.array([0, 1, 2, 3, 0, 0, 1])
    frames = np.random.default_rng(0).integers(1, 256, (len(elapsed_steps), *frame_shape), np.uint8)
    reference = StackedObservations(1, frame_stack, spaces.Box(0, 255, frame_shape, np.uint8), channels_order)
    expected = []
    for frame, step in zip(frames, elapsed_steps, strict=True):
        stack = reference.update(frame[None], [False], [{}])[0] if step else reference.reset(frame[None])
        expected.append(stack[0].copy())

    stacks = gather_frame_stacks(frames.__getitem__, np.arange(len(frames)), elapsed_steps, frame_stack)
    np.testing.assert_array_equal(concatenate_frames(stacks, channels_order == "first"), expected)
    assert frames.all()
