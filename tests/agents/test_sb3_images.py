import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecFrameStack

from pse_agents import PSEPPO, rand_conv, random_shift
from tests.agents.sb3_cases import DICT_SPACE, make_model, make_random_vec_env

HEIGHT = 30
WIDTH = 34

# Each case has the shape and dtype of one observation, the arguments of VecFrameStack, the number of channels in a
# frame, and a function that arranges a list of (batch, channels, height, width) frames as the policy gets them.
CASES = {
    "float first": ((3, HEIGHT, WIDTH), np.float32, (1,), 3, lambda frames: frames[0]),
    "float last": ((HEIGHT, WIDTH, 3), np.float32, (1,), 3, lambda frames: frames[0].permute(0, 2, 3, 1)),
    "gray": ((HEIGHT, WIDTH), np.uint8, (1,), 1, lambda frames: frames[0][:, 0]),
    "uint8 stack": ((HEIGHT, WIDTH, 3), np.uint8, (2,), 3, lambda frames: torch.cat(frames, 1)),
    "float last stack": (
        (HEIGHT, WIDTH, 3),
        np.float32,
        (2,),
        3,
        lambda frames: torch.cat(frames, 1).permute(0, 2, 3, 1),
    ),
    "float first stack": ((3, HEIGHT, WIDTH), np.float32, (2, "first"), 3, lambda frames: torch.cat(frames, 1)),
    "float stack along width": ((3, HEIGHT, WIDTH), np.float32, (2,), 3, lambda frames: torch.cat(frames, 3)),
    "gray stack along width": ((HEIGHT, WIDTH), np.uint8, (2,), 1, lambda frames: torch.cat(frames, 3)[:, 0]),
    "FrameStackObservation": (
        (2, HEIGHT, WIDTH, 3),
        np.uint8,
        (1,),
        3,
        lambda frames: torch.stack(frames, 1).permute(0, 1, 3, 4, 2),
    ),
}


@pytest.mark.parametrize(("shape", "dtype", "stack_args", "channel_count", "arrange"), CASES.values(), ids=CASES)
def test_augmentation_matches_channel_first_function(shape, dtype, stack_args, channel_count, arrange):
    space = spaces.Box(0, 255, shape, dtype)
    frame_count = 2 if len(shape) == 4 else stack_args[0]
    images = torch.rand(4, frame_count * channel_count, HEIGHT, WIDTH, generator=torch.Generator().manual_seed(0))
    expected_images = {
        "auto": random_shift(images, 2, generator=torch.Generator().manual_seed(1)),
        "randconv": rand_conv(images, frames=frame_count, generator=torch.Generator().manual_seed(1)),
        torch.fliplr: images.flip(1),
    }
    for augment, expected in expected_images.items():
        envs = VecFrameStack(make_random_vec_env(space), *stack_args)
        model = make_model(env=envs, pse_augment=augment, policy_kwargs={"net_arch": [2]})
        model._pse_generator.manual_seed(1)
        actual = model._augment(arrange(images.split(channel_count, 1)))
        torch.testing.assert_close(actual, arrange(expected.split(channel_count, 1)))


@pytest.mark.parametrize("augment", ["auto", "shift", "randconv"])
def test_augmentation_changes_only_images_in_dict(augment):
    space = spaces.Dict(**DICT_SPACE.spaces, matrix=spaces.Box(-1, 1, (20, 20)))
    model = make_model(PSEPPO, "MultiInputPolicy", make_random_vec_env(space), pse_augment=augment)
    batch = {"image": torch.rand(8, 1, 36, 36), "vector": torch.rand(8, 3), "matrix": torch.rand(8, 20, 20)}
    augmented = model._augment(batch)
    assert [key for key in batch if not torch.equal(augmented[key], batch[key])] == ["image"]


def test_explicit_shift_moves_small_images():
    model = make_model(env=make_random_vec_env(spaces.Box(0, 9, (7, 7, 3), np.uint8)), pse_augment="shift")
    images = torch.rand(8, 7, 7, 3)
    assert not torch.equal(model._augment(images), images)
