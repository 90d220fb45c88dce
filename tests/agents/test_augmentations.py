from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from torch.nn import functional as F

from pse_agents import load_overlays, rand_conv, random_convolution, random_overlay, random_rotation, random_shift
from pse_agents.ensemble_generator import EnsembleGenerator


def make_generator(seed=0):
    return torch.Generator().manual_seed(seed)


def measure_kernels(augment, batch, colors, size):
    """Return the (batch, output color, input color, size, size) kernels, from the impulse responses."""
    impulses = torch.zeros(colors, batch, colors, size, size)
    impulses[range(colors), :, range(colors), size // 2, size // 2] = 1
    return torch.stack([augment(impulse, generator=make_generator()) for impulse in impulses], dim=2).flip(3, 4)


@given(st.integers(1, 4), st.sampled_from([1, 3]), st.integers(1, 3), st.integers(1, 5), st.booleans())
def test_rand_conv_matches_conv2d_on_each_frame(batch, colors, frames, size, per_sample):
    augment = partial(rand_conv, kernel_size=size, skip=0, per_sample=per_sample)
    kernels = measure_kernels(augment, batch, colors, size)
    images = torch.rand(batch, frames * colors, 7, 9, generator=make_generator(1))
    padded = F.pad(images, ((size - 1) // 2, size // 2) * 2).unflatten(1, (frames, colors))
    expected = torch.stack(
        [F.conv2d(image, kernel).flatten(0, 1) for image, kernel in zip(padded, kernels, strict=True)]
    )
    torch.testing.assert_close(augment(images, frames=frames, generator=make_generator()), expected)
    assert kernels.ne(0).all()
    assert len(kernels.unique(dim=0)) == (batch if per_sample else 1)


@pytest.mark.parametrize("colors", [1, 3])
def test_rand_conv_kernels_are_truncated_glorot_normal(colors):
    weights = measure_kernels(partial(rand_conv, kernel_size=3, skip=0), 400, colors, 3).ravel().numpy()
    glorot_std = np.sqrt(2 / (2 * 9 * colors))
    distribution = stats.truncnorm(-2, 2, scale=glorot_std / stats.truncnorm(-2, 2).std())
    assert stats.kstest(weights, distribution.cdf).pvalue > 0.01


@pytest.mark.parametrize("size", [2, 5])
def test_rand_conv_skip_frequency_matches_probability(size):
    images = torch.rand(2000, 3, 4, 4, generator=make_generator())
    is_unchanged = rand_conv(images, size, skip=0.3, generator=make_generator(1)).eq(images).flatten(1).all(1)
    assert is_unchanged.float().mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("pad", [0, 2])
def test_random_shift_returns_exactly_the_padded_crops(pad, requires_grad):
    images = torch.rand(300, 2, 5, 7, generator=make_generator()).requires_grad_(requires_grad)
    padded = F.pad(images, (pad,) * 4)
    shifted = random_shift(images, pad, generator=make_generator())
    offsets = product(range(2 * pad + 1), repeat=2)
    matches = torch.stack([padded[..., y : y + 5, x : x + 7].eq(shifted).flatten(1).all(1) for y, x in offsets])
    assert matches.sum(0).eq(1).all()
    assert matches.any(1).all()


def test_edge_shift_crops_replicated_border():
    images = torch.rand(30, 2, 5, 6)
    for padded, shifted in zip(F.pad(images, (2,) * 4, "replicate"), random_shift(images, 2, edge=True), strict=True):
        assert any(torch.equal(padded[:, y : y + 5, x : x + 6], shifted) for y in range(5) for x in range(5))


def test_shift_is_shared_unless_per_sample():
    images = torch.rand(1, 2, 5, 6).expand(30, -1, -1, -1)
    shifts = [random_shift(images, 2, per_sample=False, generator=make_generator(seed)) for seed in range(5)]
    assert all(len(shifted.unique(dim=0)) == 1 for shifted in shifts)
    assert len(torch.cat(shifts).unique(dim=0)) > 1


def test_random_convolution_is_sigmoid_of_conv2d_on_each_frame():
    images = torch.rand(4, 6, 5, 7)
    kernels = torch.randn(4, 3, 3, 3, 3, generator=make_generator())
    expected = [
        F.conv2d(F.pad(image.view(2, 3, 5, 7), (1,) * 4, "replicate"), kernel).sigmoid().flatten(0, 1)
        for image, kernel in zip(images, kernels, strict=True)
    ]
    torch.testing.assert_close(random_convolution(images, frames=2, generator=make_generator()), torch.stack(expected))


def test_overlay_blends_all_frames_with_one_given_image():
    images = torch.rand(40, 6, 5, 7)
    overlays = torch.randint(256, (3, 3, 5, 7), dtype=torch.uint8)
    actual = random_overlay(images, overlays, opacity=0.25, frames=2, generator=make_generator())
    candidates = [0.75 * images + 0.25 * torch.cat([overlay, overlay]) / 255 for overlay in overlays]
    matches = torch.stack([torch.isclose(actual, candidate).flatten(1).all(1) for candidate in candidates])
    assert matches.sum(0).eq(1).all()
    assert matches.any(1).all()


def test_default_overlays_are_smooth_noise_that_frames_share():
    noise = random_overlay(torch.zeros(50, 6, 64, 64), opacity=1, frames=2, generator=make_generator())
    assert torch.equal(noise[:, :3], noise[:, 3:])
    assert noise.aminmax() == (0, 1)
    assert noise.mean((2, 3)).std() > 0.2
    assert 0 < noise.diff().std() < noise.std((2, 3)).mean() / 3


def test_rotation_keeps_distance_from_center_and_limits_angle():
    rows, columns = torch.meshgrid(torch.arange(-10.0, 11), torch.arange(-15.0, 16), indexing="ij")
    images = torch.exp(-(rows**2 + (columns - 6) ** 2) / 2).expand(200, 1, -1, -1)
    rotated = random_rotation(images, 90, generator=make_generator())[:, 0]
    y, x = ((rotated * coordinates).sum((1, 2)) / rotated.sum((1, 2)) for coordinates in (rows, columns))
    np.testing.assert_allclose(y.hypot(x), 6, atol=0.1)
    assert stats.kstest(y.atan2(x).rad2deg().numpy(), stats.uniform(-90, 180).cdf).pvalue > 0.01


def test_load_overlays_reads_evenly_spaced_images_of_any_size_and_mode(tmp_path, monkeypatch):
    monkeypatch.setattr("pse_agents.data.overlays.MAX_IMAGE_COUNT", 2)
    (tmp_path / "c").mkdir()
    Image.new("L", (9, 3), 7).save(tmp_path / "a.png")
    Image.new("RGBA", (2, 20), (1, 2, 3, 255)).save(tmp_path / "c" / "1.PNG")
    for name in (".hidden.png", "a.txt", "b.png", "d.jpg"):
        (tmp_path / name).touch()
    overlays = load_overlays(tmp_path, (3, 4, 5))
    assert torch.equal(overlays, torch.tensor([[7, 7, 7], [1, 2, 3]]).view(2, 3, 1, 1).expand(2, 3, 4, 5))
    assert load_overlays(tmp_path / "c", (1, 4, 5)).shape == (1, 1, 4, 5)
    (tmp_path / "a.png").write_text("text")
    with pytest.raises(ValueError, match=r"cannot read the overlay .*a\.png"):
        load_overlays(tmp_path, (3, 4, 5))


@pytest.mark.parametrize("augment", [rand_conv, partial(rand_conv, per_sample=False), random_shift])
def test_ensemble_generator_matches_separate_calls(augment):
    images = torch.rand(6, 3, 12, 12)
    expected = [augment(part, generator=EnsembleGenerator([seed])) for seed, part in enumerate(images.chunk(2))]
    torch.testing.assert_close(augment(images, generator=EnsembleGenerator([0, 1])), torch.cat(expected))


@pytest.mark.parametrize("augment", [rand_conv, random_shift, random_convolution, random_overlay, random_rotation])
def test_augmentation_leaves_input_and_global_generator_unchanged(augment):
    images = torch.rand(4, 3, 12, 12)
    original_images = images.clone()
    global_state = torch.get_rng_state()
    assert torch.equal(augment(images, generator=make_generator()), augment(images, generator=make_generator()))
    assert torch.equal(torch.get_rng_state(), global_state)
    assert torch.equal(images, original_images)


@pytest.mark.parametrize("augment", [rand_conv, partial(random_shift, pad=1)])
def test_augmentation_gradients_match_finite_differences(augment):
    images = torch.rand(2, 3, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: augment(x, generator=make_generator()), (images,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rand_conv(torch.zeros(1, 1, 8, 8, dtype=torch.uint8)), "divide by 255"),
        (lambda: rand_conv(torch.zeros(1, 3, 8, 8), frames=2), "3 channels"),
        (lambda: rand_conv(torch.zeros(1, 3, 8, 8), 0), "kernel_size"),
        (lambda: random_convolution(torch.zeros(1, 1, 8, 8, dtype=torch.uint8)), "divide by 255"),
        (lambda: random_overlay(torch.zeros(1, 3, 8, 8), torch.zeros(1, 3, 8, 8)), r"uint8 image of shape \(3, 8, 8\)"),
        (lambda: random_overlay(torch.zeros(1, 3, 8, 8), opacity=2), "opacity"),
        (lambda: random_rotation(torch.zeros(1, 3, 8, 8), 200), "max_degrees"),
        (lambda: random_shift(torch.zeros(8, 8)), "batch, channels"),
        (lambda: random_shift(torch.zeros(1, 1, 8, 8), -1), "pad"),
    ],
)
def test_invalid_augmentation_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
