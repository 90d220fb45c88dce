from math import ceil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from pse_agents.networks import ConvEncoder, ConvPolicy, FoldedConv


@given(st.sampled_from([(8, 4), (4, 2), (3, 1)]), st.integers(8, 19), st.integers(8, 19), st.booleans())
def test_folded_conv_matches_conv2d(geometry, height, width, same_padding):
    kernel_size, stride = geometry
    layer = FoldedConv(3, 5, kernel_size, stride, same_padding).double()
    images = torch.rand(2, 3, height, width).double()
    padded = images
    if same_padding:
        totals = [(ceil(size / stride) - 1) * stride + kernel_size - size for size in (width, height)]
        padded = F.pad(images, [pad for total in totals for pad in (total // 2, total - total // 2)])
    torch.testing.assert_close(layer(images), F.conv2d(padded, layer.weight, layer.bias, stride))


def test_conv_policy_defaults_have_paper_shapes():
    network = ConvPolicy((2, 60, 60), 2)
    shapes = [tuple(weight.shape) for name, weight in network.named_parameters() if name.endswith("weight")]
    assert shapes == [(32, 2, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (256, 8 * 8 * 64), (2, 256), (64, 256)]
    assert network(torch.rand(3, 2, 60, 60)).shape == (3, 2)


def test_unpadded_encoder_needs_36_pixels():
    encoder = ConvEncoder((1, 36, 36), (2, 2, 2), 4, same_padding=False)
    assert encoder.compute_feature_maps(torch.rand(3, 1, 36, 36)).shape == (3, 1, 2)
    with pytest.raises(ValueError, match=r"\(1, 35, 36\) are too small"):
        ConvEncoder((1, 35, 36), (2, 2, 2), 4, same_padding=False)
