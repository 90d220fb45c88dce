"""Encoding a fixed set of similar images by computing each distinct receptive field only once.

Two positions have equal features if their receptive fields hold equal pixels. Frames of a game differ in little but a
sprite, so a batch has far fewer distinct fields than positions. The result is the encoder's own, up to rounding.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from pse_agents.augmentations import Augmentation
from pse_agents.imitation.ensemble import Ensemble, map_seeds, select_rows
from pse_agents.imitation.field_selection import FieldSelection, round_up_row_count, select_fields
from pse_agents.imitation.receptive_fields import ReceptiveFieldIndex
from pse_agents.imitation.row_sums import sum_rows
from pse_agents.networks import FoldedConv


class PatchEncoder:
    """Computes `ConvEncoder.compute_feature_maps` for every seed of an ensemble, from state indices.

    Args:
        ensemble: The seeds' encoders.
        observations: Each seed's (states, height, width, channels) images.
        kernel_size: The kernel size of the augmentation, which must be a convolution that is padded as `rand_conv`
            is. It is 1 without augmentation.
    """

    def __init__(self, ensemble: Ensemble[Any], observations: Sequence[NDArray[np.uint8]], kernel_size: int) -> None:
        def stack_tables(tables: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
            return pad_sequence(list(tables), batch_first=True).to(ensemble.device, dtype)

        layers = {name: layer for name, layer in ensemble.networks[0].named_modules() if isinstance(layer, FoldedConv)}
        indexes: list[ReceptiveFieldIndex] = []
        for images in observations:
            is_repeated = indexes and np.array_equal(images, observations[0])
            indexes.append(indexes[0] if is_repeated else ReceptiveFieldIndex([*layers.values()], images, kernel_size))
        self._ensemble = ensemble
        self._layer_names = list(layers)
        self._crop = indexes[0].crop
        self._patches = stack_tables((index.patches for index in indexes), ensemble.dtype) / 255
        self._masks = stack_tables((index.masks for index in indexes), ensemble.dtype)
        windows_by_layer = zip(*(index.windows for index in indexes), strict=True)
        self._windows = [stack_tables(windows, torch.long) for windows in windows_by_layer]
        self._output_ids = stack_tables((index.output_ids for index in indexes), torch.long)

    def __call__(self, state_groups: Sequence[Tensor], augment: Augmentation | None) -> Tensor:
        """Return the (seeds, states, positions, filters) feature maps of the concatenated `state_groups`.

        Args:
            state_groups: State indices, each of shape (seeds, n).
            augment: Is called once for each group, which makes that group a separate view of the images.
        """
        states = torch.cat(list(state_groups), 1)
        view_count = len(state_groups) if augment else 1
        views = torch.cat([torch.full_like(group, index % view_count) for index, group in enumerate(state_groups)], 1)

        # From the last layer to the first, select the fields that the layer above reads.
        field_ids = select_rows(self._output_ids, states)
        selections = []
        for windows in reversed(self._windows):
            selections.append(select_fields(views, field_ids, view_count, windows.shape[1]))
            views = selections[-1].views
            field_ids = select_rows(windows, selections[-1].field_ids)
        selection = select_fields(views, field_ids, view_count, self._patches.shape[1])

        if augment:
            pixels = self._augment_patches(selection, view_count, augment)
        else:
            pixels = select_rows(self._patches, selection.field_ids).flatten(2)
        features = map_seeds(_apply_first_layer, pixels, *self._cast_parameters(self._layer_names[0]))
        for name in self._layer_names[1:]:
            weight, bias = self._cast_parameters(name)
            # The contribution of each input field to a window, for each cell of the kernel.
            terms = map_seeds(F.linear, features, weight.permute(0, 3, 4, 1, 2).flatten(1, 3))
            cells = torch.arange(selection.lookup.shape[2], dtype=torch.int32, device=terms.device)
            term_indices = cells.add(selection.lookup, alpha=len(cells))
            features = sum_rows(terms.reshape(-1, bias.shape[1]), term_indices, selection.mask, bias[:, None]).relu_()
            selection = selections.pop()
        return sum_rows(features.flatten(0, 1), selection.lookup[..., None], selection.mask[..., None])

    def _cast_parameters(self, layer_name: str) -> tuple[Tensor, Tensor]:
        cast_parameter = self._ensemble.cast_parameter
        return cast_parameter(f"{layer_name}.weight"), cast_parameter(f"{layer_name}.bias")

    def _augment_patches(self, selection: FieldSelection, view_count: int, augment: Augmentation) -> Tensor:
        """Return the flattened pixels of each row of `selection`, with one call of `augment` for each view."""
        rows = torch.arange(selection.views.shape[1], device=selection.views.device)
        row_counts = selection.views.new_zeros(len(selection.views), view_count)
        row_counts.scatter_add_(1, selection.views, selection.field_ids.sign())
        first_rows = row_counts.cumsum(1) - row_counts

        # `augment` needs equally many patches from each seed, so each view is a block of the longest row count.
        block_sizes = list(map(round_up_row_count, row_counts.amax(0).tolist()))
        blocks = []
        for view, block_size in enumerate(block_sizes):
            block_rows = (first_rows[:, view, None] + rows[:block_size]).clamp(max=len(rows) - 1)
            patches = select_rows(self._patches, selection.field_ids.gather(1, block_rows))
            augmented_patches = augment(patches.flatten(0, 1).movedim(-1, 1)).movedim(1, -1)
            blocks.append(augmented_patches[self._crop].unflatten(0, block_rows.shape))
        pixels = torch.cat(blocks, 1).flatten(2)
        if view_count > 1:
            offsets = first_rows.new_tensor([0, *block_sizes[:-1]]).cumsum(0) - first_rows
            pixels = select_rows(pixels, rows + offsets.gather(1, selection.views))
        return pixels * select_rows(self._masks, selection.field_ids)


def _apply_first_layer(pixels: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.linear(pixels, weight.permute(0, 2, 3, 1).flatten(1), bias).relu_()
