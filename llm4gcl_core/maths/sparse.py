"""Sparse matrices whose products run on `embedding_bag`, the fastest CSR kernel in PyTorch."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SPARSE_BELOW = 0.05  # features with a smaller share of non-zeros are multiplied as sparse


def is_sparse(x: Tensor) -> bool:
    return bool(x.count_nonzero() < SPARSE_BELOW * x.numel())


@dataclass(frozen=True, eq=False)
class Sparse:
    """A CSR matrix. `matrix @ dense` has gradients for `dense` and for `matrix.values`."""

    pattern: "Pattern"
    values: Tensor
    symmetric: bool = False

    @staticmethod
    def from_dense(dense: Tensor) -> "Sparse":
        rows, columns = dense.nonzero().T.contiguous()
        return Sparse(Pattern(rows, columns, *dense.shape), dense[rows, columns])

    def with_values(self, values: Tensor) -> "Sparse":
        return replace(self, values=values, symmetric=False)

    def rows(self, nodes: Tensor) -> "Sparse":
        """Only these rows, which must be sorted and distinct."""
        old = self.pattern
        place = old.rows.new_full((old.height,), -1)
        place[nodes] = torch.arange(len(nodes), device=nodes.device)
        rows = place.index_select(0, old.rows)
        kept = (rows >= 0).nonzero()[:, 0]
        return Sparse(
            Pattern(rows[kept], old.columns[kept], len(nodes), old.width), self.values[kept]
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        if torch.is_autocast_enabled(dense.device.type):
            dense = dense.to(torch.get_autocast_dtype(dense.device.type))
        return _Product.apply(self.values.to(dense.dtype), dense.contiguous(), self)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where a sparse matrix has entries, sorted by row."""

    rows: Tensor
    columns: Tensor
    height: int
    width: int
    _tilings: dict[int, "Pattern"] = field(default_factory=dict, init=False)

    @cached_property
    def offsets(self) -> Tensor:
        return torch.searchsorted(self.rows, torch.arange(self.height + 1, device=self.rows.device))

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose, and the order that its values take."""
        rows, order = self.columns.sort(stable=True)
        return Pattern(rows, self.rows[order], self.width, self.height), order

    def tiled(self, copies: int) -> "Pattern":
        """Copies along a block diagonal: one product then serves every attention head."""
        if copies not in self._tilings:
            shift = torch.arange(copies, device=self.rows.device)[:, None]
            self._tilings[copies] = Pattern(
                (self.rows + shift * self.height).flatten(),
                (self.columns + shift * self.width).flatten(),
                self.height * copies,
                self.width * copies,
            )
        return self._tilings[copies]

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        return F.embedding_bag(
            self.columns,
            dense.detach(),
            self.offsets,
            mode="sum",
            per_sample_weights=values.detach(),
            include_last_offset=True,
        )

    def sampled_product(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of `left @ right.T` at this pattern, with no [entries, width] tensor."""
        with warnings.catch_warnings(action="ignore"):  # "CSR support is in beta"
            zeros = torch.zeros(len(self.rows), device=left.device)
            shape = self.height, self.width
            mask = torch.sparse_csr_tensor(self.offsets, self.columns, zeros, shape)
            return torch.sparse.sampled_addmm(mask, left.float(), right.float().T).values()


class _Product(torch.autograd.Function):
    """`embedding_bag`'s own backward pass sorts on every call; a transposed product does not."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, dense: Tensor, matrix: Sparse) -> Tensor:
        ctx.pattern, ctx.symmetric = matrix.pattern, matrix.symmetric
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[0] else None)
        return matrix.pattern.times(values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        values, dense = ctx.saved_tensors
        grad, grad_values, grad_dense = grad.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            grad_values = ctx.pattern.sampled_product(grad, dense).to(values.dtype)
        if ctx.needs_input_grad[1] and ctx.symmetric:
            grad_dense = ctx.pattern.times(values, grad)
        elif ctx.needs_input_grad[1]:
            transposed, order = ctx.pattern.transposed
            grad_dense = transposed.times(values.index_select(0, order), grad)
        return grad_values, grad_dense, None
