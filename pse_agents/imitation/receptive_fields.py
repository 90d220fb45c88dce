"""An index of the distinct receptive fields of an encoder's convolutions over a fixed set of images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pse_agents.networks import FoldedConv


class ReceptiveFieldIndex:
    """Assigns an id to each distinct receptive field of each convolution. Ids start at 1, and 0 is the zero padding.

    Args:
        convolutions: The encoder's convolutions, in order.
        observations: The (states, height, width, channels) images.
        kernel_size: The kernel size of a convolution that is applied to the images first, with the zero padding of
            `rand_conv`.

    Attributes:
        patches: By id, the (height, width, channels) pixels of the first layer's fields, with a margin for
            `kernel_size`.
        crop: The index expression that removes the margin from a batch of patches.
        masks: By id, the flattened cropped patch with 1 inside the image and 0 in the padding.
        windows: For each later layer, by id, the ids of the previous layer's fields under the kernel.
        output_ids: For each state, the id of the last layer's field at each position.
    """

    def __init__(self, convolutions: Sequence[FoldedConv], observations: NDArray[np.uint8], kernel_size: int) -> None:
        margin = ((kernel_size - 1) // 2, kernel_size // 2)
        masked_images = np.concatenate([observations, np.ones((*observations.shape[:3], 1), np.uint8)], -1)
        ids, masked_patches = _index_windows(masked_images, convolutions[0], margin)
        interior = slice(margin[0], margin[0] + convolutions[0].kernel_size[0])
        self.crop = np.s_[:, interior, interior]
        self.patches, masks = torch.from_numpy(masked_patches).split([observations.shape[-1], 1], -1)
        self.masks = masks.expand_as(self.patches)[self.crop].flatten(1)
        self.windows = []
        for convolution in convolutions[1:]:
            ids, windows = _index_windows(ids[..., None], convolution)
            self.windows.append(torch.from_numpy(windows).flatten(1))
        self.output_ids = torch.from_numpy(ids).flatten(1)


def _index_windows(
    images: NDArray[Any], convolution: FoldedConv, margin: tuple[int, int] = (0, 0)
) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Return the id of the window at each output position, and the windows by id, each extended by `margin`."""
    size = convolution.kernel_size[0] + sum(margin)
    stride = convolution.stride[0]
    window_shape = (size, size, images.shape[-1])
    padding = [np.maximum(convolution.compute_padding(length), 0) + margin for length in images.shape[1:3]]
    zero_window = np.zeros(window_shape, images.dtype).tobytes()
    ids_by_window = {zero_window: 0}
    ids = []
    for padded_image in np.pad(images, np.array([(0, 0), *padding, (0, 0)])):
        windows = sliding_window_view(padded_image, window_shape)[::stride, ::stride, 0]
        keys = windows.reshape(*windows.shape[:2], -1).view(f"V{len(zero_window)}")[..., 0]
        ids.append([[ids_by_window.setdefault(key, len(ids_by_window)) for key in row] for row in keys.tolist()])
    distinct_windows = np.frombuffer(bytearray().join(ids_by_window), images.dtype)
    return np.array(ids, np.int32), distinct_windows.reshape(-1, *window_shape)
