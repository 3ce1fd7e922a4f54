"""What a GNN sees: features on a normalised adjacency matrix, with parts dropped at random."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.methods.sparse import Pattern, Sparse

SPARSE_BELOW = 0.05  # features with a smaller share of non-zeros are multiplied as sparse


class Edges:
    """A graph's edges, sorted once, so that dropping some is a filter and not a sort."""

    def __init__(self, graph: TextGraph) -> None:
        self.pairs = graph.pairs.to(runtime.device())  # [2, edges]
        self.count, self.num_nodes = self.pairs.shape[1], graph.num_nodes
        first, second = self.pairs
        nodes = torch.arange(self.num_nodes, device=first.device)
        rows, columns = torch.cat([first, second, nodes]), torch.cat([second, first, nodes])
        order = (rows * self.num_nodes + columns).argsort()
        self._rows, self._columns = rows[order], columns[order]
        # Which edge each entry belongs to. Self-loops share one extra number, never dropped.
        self._edge = torch.where(order < 2 * self.count, order % max(self.count, 1), self.count)

    def adjacency(self, keep: Tensor | None = None) -> Sparse:
        """GCN's D^-1/2 (A + I) D^-1/2, over the edges that `keep` marks."""
        rows, columns = self._rows, self._columns
        if keep is not None:
            kept = torch.cat([keep, keep.new_ones(1)]).index_select(0, self._edge).nonzero()[:, 0]
            rows, columns = rows.index_select(0, kept), columns.index_select(0, kept)
        pattern = Pattern(rows, columns, self.num_nodes, self.num_nodes)
        scale = pattern.offsets.diff().rsqrt()
        values = scale.index_select(0, rows) * scale.index_select(0, columns)
        return Sparse(pattern, values, symmetric=True)

    def weighted(self, weights: Tensor) -> Sparse:
        """The same normalisation, for edges with weights. Self-loops weigh 1."""
        rows, columns = self._rows, self._columns
        values = torch.cat([weights, weights.new_ones(1)])[self._edge]
        scale = values.new_zeros(self.num_nodes).index_add_(0, rows, values).rsqrt()
        pattern = Pattern(rows, columns, self.num_nodes, self.num_nodes)
        return Sparse(pattern, values * scale[rows] * scale[columns], symmetric=True)

    def draw(self, drop: float) -> Tensor:
        return torch.rand(self.count, device=self.pairs.device) >= drop


@dataclass(frozen=True, eq=False)
class View:
    dense: Tensor  # [nodes, features]
    x: Tensor | Sparse  # the same, in the form that multiplies fastest
    edges: Edges
    adjacency: Sparse
    kept_features: Tensor | None = None

    @staticmethod
    def of(graph: TextGraph, x: Tensor) -> "View":
        """The whole graph. Rows are scaled to a mean length of 1, so `x`'s unit has no effect."""
        x = graph.check_rows(x).to(runtime.device())
        x = x / x.norm(dim=1).mean()
        sparse = x.count_nonzero() < SPARSE_BELOW * x.numel()
        edges = Edges(graph)
        features = Sparse.from_dense(x) if sparse else x.to(runtime.precision())
        return View(x, features, edges, edges.adjacency())

    @property
    def width(self) -> int:
        return self.dense.shape[1]

    def masked(self, edge_drop: float, feature_drop: float) -> "View":
        """Drop whole edges and whole feature columns."""
        if not edge_drop and not feature_drop:
            return self
        kept = torch.rand(self.width, 1, device=runtime.device()) >= feature_drop
        adjacency = self.edges.adjacency(self.edges.draw(edge_drop))
        return replace(self, adjacency=adjacency, kept_features=kept)

    def convolve(self, weight: Tensor) -> Tensor:
        """A X W, in the cheaper order. Masking W's rows is masking X's columns, with no copy."""
        if self.kept_features is not None:
            weight = weight * self.kept_features
        if isinstance(self.x, Sparse) or self.width > 2 * weight.shape[1]:
            return self.adjacency @ (self.x @ weight)
        return self._aggregated @ weight

    @cached_property
    def _aggregated(self) -> Tensor:
        """Needs no backward pass, and BGRL's two encoders share it."""
        assert isinstance(self.x, Tensor)
        return self.adjacency @ self.x
