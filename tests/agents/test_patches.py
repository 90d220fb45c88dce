from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pse_agents import rand_conv
from pse_agents.ensemble_generator import EnsembleGenerator
from pse_agents.imitation.ensemble import Ensemble
from pse_agents.imitation.patches import PatchEncoder
from pse_agents.networks import ConvEncoder

image_sizes = st.integers(36, 45)


def make_frames(height, width, colors, rng):
    """Return 7 stacks of 2 frames, with a sprite on a striped background."""
    frames = np.tile(rng.integers(256, size=(1, height, 1, 2 * colors), dtype=np.uint8), (7, 1, width, 1))
    for frame, (y, x) in zip(frames, rng.integers(40, size=(7, 2)), strict=True):
        frame[y : y + 6, x : x + 4] = 255
    return frames


def make_augmentation(kernel_size, seeds):
    if kernel_size is None:
        return None
    return partial(rand_conv, kernel_size=kernel_size, frames=2, per_sample=False, generator=EnsembleGenerator(seeds))


@pytest.mark.parametrize("seed_count", [1, 2])
@settings(max_examples=15)
@given(
    image_sizes, image_sizes, st.sampled_from([1, 3]), st.booleans(), st.none() | st.integers(1, 4), st.integers(0, 99)
)
def test_patch_encoder_features_and_gradients_match_whole_images(
    seed_count, height, width, colors, same_padding, kernel_size, first_seed
):
    rng = np.random.default_rng(first_seed)
    torch.manual_seed(first_seed)
    seeds = range(first_seed, first_seed + seed_count)
    encoders = [ConvEncoder((2 * colors, height, width), (3, 4, 5), 6, same_padding).double() for _ in seeds]
    reference_encoders = deepcopy(encoders)
    frames = [make_frames(height, width, colors, rng) for _ in seeds]
    state_groups = [torch.randint(7, (seed_count, size)) for size in (5, 1, 3)]
    ensemble = Ensemble(encoders, torch.float64)
    actual = PatchEncoder(ensemble, frames, kernel_size or 1)(state_groups, make_augmentation(kernel_size, seeds))
    output_gradients = torch.randn_like(actual)
    actual.backward(output_gradients)

    for seed_index, encoder in enumerate(reference_encoders):
        augment = make_augmentation(kernel_size, [seeds[seed_index]]) or torch.clone
        images = torch.tensor(frames[seed_index]).permute(0, 3, 1, 2).double() / 255
        expected = encoder.compute_feature_maps(
            torch.cat([augment(images[group[seed_index]]) for group in state_groups])
        )
        expected.backward(output_gradients[seed_index])
        torch.testing.assert_close(actual[seed_index], expected)
        for name, parameter in encoder.convolutions.named_parameters("convolutions"):
            gradients = ensemble.parameters[name].grad.reshape(seed_count, *parameter.shape)
            torch.testing.assert_close(gradients[seed_index], parameter.grad)
