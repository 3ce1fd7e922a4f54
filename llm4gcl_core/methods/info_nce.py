"""Node-level InfoNCE (Zhu et al., 2020) that never holds a nodes x nodes matrix."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

EXACT_UP_TO = 2048  # nodes; in a larger graph each node meets a random group of this size at most


def info_nce(first: Tensor, second: Tensor, tau: float, group: int = EXACT_UP_TO) -> Tensor:
    """A node's other view is its positive; both views of the other nodes are its negatives."""
    nodes = len(first)
    z = F.normalize(torch.stack([first, second]).float(), dim=2)  # [2, nodes, width]
    positive = ((z[0] * z[1]).sum(1).mean() - 1) / tau
    if nodes > group:
        z = z.index_select(1, torch.randperm(nodes, device=z.device))
    groups = z.tensor_split(-(-nodes // group), dim=1)
    total = sum(_LogDenominators.apply(part.flatten(0, 1), tau, first.dtype) for part in groups)
    return total / (2 * nodes) - positive


def _tiles(z: Tensor, tau: float) -> Iterator[tuple[slice, slice, Tensor]]:
    """exp((cosine - 1) / tau) for the upper triangle, in tiles that stay in the CPU's cache."""
    size = 8192 if z.is_cuda else 768
    scaled = z / tau
    for top in range(0, len(z), size):
        for left in range(top, len(z), size):
            rows, columns = slice(top, top + size), slice(left, left + size)
            tile = (scaled[rows] @ z[columns].T).sub_(1 / tau).exp_()
            yield rows, columns, tile.fill_diagonal_(0) if top == left else tile


class _LogDenominators(torch.autograd.Function):
    """The sum over i of log sum over j != i of exp((z_i . z_j - 1) / tau), for unit rows.

    A cosine is at most 1, which stands in for the running maximum of a log-sum-exp. The matrix
    is symmetric, so each tile serves its rows and its columns.
    """

    @staticmethod
    def forward(ctx: Any, z: Tensor, tau: float, dtype: torch.dtype) -> Tensor:
        totals, z = z.new_zeros(len(z)), z.to(dtype)
        for rows, columns, tile in _tiles(z, tau):
            totals[rows] += tile.sum(1)
            if rows != columns:
                totals[columns] += tile.sum(0)
        ctx.save_for_backward(z, totals)
        ctx.tau = tau
        return totals.log().sum()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        z, totals = ctx.saved_tensors
        share, result = totals.reciprocal().to(z.dtype), torch.zeros_like(z, dtype=totals.dtype)
        for rows, columns, tile in _tiles(z, ctx.tau):
            tile *= share[rows, None] + share[None, columns]
            result[rows] += tile @ z[columns]
            if rows != columns:
                result[columns] += tile.T @ z[rows]
        return result * (grad / ctx.tau), None, None
