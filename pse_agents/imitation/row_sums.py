"""Differentiable sums of selected rows of a table."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor
from torch.nn import functional as F


def sum_rows(table: Tensor, indices: Tensor, mask: Tensor, bias: Tensor | None = None) -> Tensor:
    """Sum the rows of `table` along the last axis of `indices`.

    Args:
        table: A (rows, dim) tensor on the CPU.
        indices: Row indices of shape (..., terms).
        mask: Which of `indices` to include.
        bias: A tensor to add to the sums, with broadcasting.

    Returns:
        A tensor of shape (..., dim).
    """
    sums = _SparseRowSums.apply(table, indices, mask)
    return sums if bias is None else sums.add_(bias)


class _SparseRowSums(torch.autograd.Function):
    """On a CPU, the backward pass of `embedding_bag` sorts, and is several times slower than a transposed product."""

    @staticmethod
    def forward(context: Any, table: Tensor, indices: Tensor, mask: Tensor) -> Tensor:
        offsets = np.arange(0, indices.numel() + 1, indices.shape[-1], dtype=np.int32)
        entries = (mask.numpy().flatten(), indices.numpy().flatten(), offsets)
        context.matrix = csr_array(entries, (len(offsets) - 1, len(table)))
        context.matrix.eliminate_zeros()
        # Autograd forbids in-place changes of a view that a function returns, so this reshapes without one.
        return _multiply_sparse(context.matrix, table).resize_(*indices.shape[:-1], table.shape[1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _multiply_sparse(context.matrix.tocsc(), gradient.flatten(0, -2).contiguous()), None, None


def _multiply_sparse(matrix: csr_array | csc_array, table: Tensor) -> Tensor:
    """Return `matrix @ table` for a binary CSR matrix, or `matrix.T @ table` for a binary CSC matrix."""
    indices = torch.from_numpy(matrix.indices)
    offsets = torch.from_numpy(matrix.indptr)
    return F.embedding_bag(indices, table.detach(), offsets, mode="sum", include_last_offset=True)
