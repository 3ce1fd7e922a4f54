"""The probe's training nodes, and its two products with them: dense, or kept sparse."""

from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from llm4gcl_core.maths.sparse import Sparse


class DenseRows:
    def __init__(self, z: Tensor, nodes: Tensor) -> None:
        self.vectors = z[nodes]  # [splits, nodes, width]

    def logits(self, weights: Tensor) -> Tensor:
        """[splits, outputs, nodes], from [splits, outputs, width]."""
        return weights @ self.vectors.mT

    def add_gradient(self, gradient: Tensor, errors: Tensor, scale: float) -> None:
        gradient.baddbmm_(errors, self.vectors, alpha=scale)


@dataclass(frozen=True)
class SparseRows:
    """The same for one split. Centring would fill the zeros, so the mean has a column instead."""

    matrix: Sparse  # [nodes, features + 2]: x / length, 1 for the bias, and -1 / length
    transposed: Sparse
    mean: Tensor  # [features + 1], with 0 for the bias

    def logits(self, weights: Tensor) -> Tensor:
        extended = torch.cat([weights[0].T, (weights[0] @ self.mean)[None]])
        return (self.matrix @ extended).T.contiguous()[None]

    def add_gradient(self, gradient: Tensor, errors: Tensor, scale: float) -> None:
        extended = self.transposed @ errors[0].T
        gradient[0].add_(extended[:-1].T, alpha=scale).addr_(extended[-1], self.mean, alpha=scale)


class SparseFeatures:
    def __init__(self, x: Tensor) -> None:
        self.x = x / x.abs().max()
        self.mean = self.x.mean(0)

    def rows(self, nodes: Tensor) -> SparseRows:
        """As `standardised` makes them."""
        x = self.x[nodes[0]]
        lengths = (x - self.mean).norm(dim=1, keepdim=True).clamp(min=1e-12)
        extended = torch.cat([x / lengths, torch.ones_like(lengths), -1 / lengths], dim=1)
        matrix = Sparse.from_dense(extended)
        pattern, order = matrix.pattern.transposed
        mean = torch.cat([self.mean, self.mean.new_zeros(1)])
        return SparseRows(matrix, Sparse(pattern, matrix.values[order]), mean)


Rows: TypeAlias = DenseRows | SparseRows
