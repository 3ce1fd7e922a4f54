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
        return self._normalised(rows, columns, torch.ones(len(rows), device=rows.device))

    def weighted(self, weights: Tensor) -> Sparse:
        """The same normalisation, for edges with weights. Self-loops weigh 1."""
        values = torch.cat([weights, weights.new_ones(1)])[self._edge]
        return self._normalised(self._rows, self._columns, values)

    def _normalised(self, rows: Tensor, columns: Tensor, values: Tensor) -> Sparse:
        pattern = Pattern(rows, columns, self.num_nodes, self.num_nodes)
        scale = torch.segment_reduce(values, "sum", offsets=pattern.offsets, unsafe=True).rsqrt()
        values = values * scale.index_select(0, rows) * scale.index_select(0, columns)
        return Sparse(pattern, values, symmetric=True)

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
        kept = torch.rand(self.width, device=runtime.device()) >= feature_drop
        adjacency = self.edges.adjacency(self.edges.draw(edge_drop))
        return replace(self, adjacency=adjacency, kept_features=kept)

    def convolve(self, weight: Tensor) -> Tensor:
        """A X W, in the cheaper order."""
        kept = self.kept_features
        if isinstance(self.x, Sparse) or self.width > 2 * weight.shape[1]:
            # Masking W's rows is masking X's columns, with no copy.
            return self.adjacency @ (self.x @ (weight if kept is None else weight * kept[:, None]))
        return self._aggregated @ (weight if kept is None else weight[kept])

    @cached_property
    def _aggregated(self) -> Tensor:
        """A X, without the dropped columns. It needs no backward pass, and BGRL uses it twice."""
        assert isinstance(self.x, Tensor)
        if self.kept_features is None:
            return self.adjacency @ self.x
        columns = self.kept_features.nonzero().T
        return self.adjacency @ self.x.gather(1, columns.expand(len(self.x), -1))
