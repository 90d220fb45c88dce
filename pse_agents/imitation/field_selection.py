"""Selecting the distinct receptive fields that a batch reads from one layer."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ROW_MULTIPLE = 128  # oneDNN prepares a kernel for each new shape.


class FieldSelection(NamedTuple):
    """Distinct (view, field) pairs in ascending order, as the rows of an equally long table for each seed.

    Attributes:
        views: The (seeds, rows) view of each row.
        field_ids: The (seeds, rows) field of each row. Unused rows come last, with view 0 and id 0.
        lookup: For each requested field, its row in the concatenated tables of all seeds.
        mask: For each requested field, False if it is the padding, for which `lookup` is arbitrary.
    """

    views: Tensor
    field_ids: Tensor
    lookup: Tensor
    mask: Tensor


def select_fields(views: Tensor, field_ids: Tensor, view_count: int, field_count: int) -> FieldSelection:
    """Assign a row to each distinct requested (view, field) pair, other than the padding.

    Args:
        views: The (seeds, n) view of each request.
        field_ids: The (seeds, n, k) fields of each request.
        view_count: An exclusive upper bound on `views`.
        field_count: An exclusive upper bound on `field_ids`.
    """
    kernel = _select_with_numpy if len(views) == 1 else _select_with_torch
    return kernel(views, field_ids, view_count, field_count)


def round_up_row_count(row_count: int) -> int:
    """Return the smallest multiple of `ROW_MULTIPLE` that is at least `row_count`."""
    return math.ceil(row_count / ROW_MULTIPLE) * ROW_MULTIPLE


def _select_with_torch(views: Tensor, field_ids: Tensor, view_count: int, field_count: int) -> FieldSelection:
    seed_count = len(views)
    keys = field_ids.add(views[..., None], alpha=field_count).flatten(1)
    is_used = views.new_zeros(seed_count, view_count * field_count, dtype=torch.bool).scatter_(1, keys, True)
    is_used[:, ::field_count] = False
    ranks = is_used.cumsum(1)
    row_count = round_up_row_count(int(ranks[:, -1].max()))
    # A row's key is the first whose rank exceeds the row index. Unused rows get the key count, which wraps to 0.
    row_indices = torch.arange(row_count, device=views.device).repeat(seed_count, 1)
    row_keys = torch.searchsorted(ranks, row_indices, right=True) % ranks.shape[1]
    first_rows = torch.arange(seed_count, device=views.device)[:, None] * row_count
    lookup = ((ranks - 1).clamp_(min=0) + first_rows).int().gather(1, keys).view(field_ids.shape)
    return FieldSelection(row_keys // field_count, row_keys % field_count, lookup, field_ids.bool())


def _select_with_numpy(views: Tensor, field_ids: Tensor, view_count: int, field_count: int) -> FieldSelection:
    """For one seed, the arrays are so small that PyTorch's overhead would add several percent to a training step."""
    keys = field_ids.numpy() + views.numpy()[..., None] * field_count
    is_used = np.zeros(view_count * field_count, bool)
    is_used[keys] = True
    is_used[::field_count] = False
    used_keys = np.flatnonzero(is_used)
    rows = np.zeros(len(is_used), np.int32)
    rows[used_keys] = np.arange(len(used_keys))
    row_keys = np.zeros((1, round_up_row_count(len(used_keys))), np.int64)
    row_keys[0, : len(used_keys)] = used_keys
    arrays = (*np.divmod(row_keys, field_count), rows.take(keys), field_ids.numpy() != 0)
    return FieldSelection(*map(torch.from_numpy, arrays))
