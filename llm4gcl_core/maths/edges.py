"""A graph's edges as normalised adjacency matrices."""

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.maths.sparse import Pattern, Sparse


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
        self._values: Tensor | None = None  # of the entries, if the graph has weights
        if graph.weights is not None:
            self._values = self._entries(graph.relative_weights().to(first.device))

    def adjacency(self, keep: Tensor | None = None) -> Sparse:
        """GCN's D^-1/2 (A + I) D^-1/2, over the edges that `keep` marks."""
        rows, columns, values = self._rows, self._columns, self._values
        if keep is not None:
            kept = torch.cat([keep, keep.new_ones(1)]).index_select(0, self._edge).nonzero()[:, 0]
            rows, columns = rows.index_select(0, kept), columns.index_select(0, kept)
            values = None if values is None else values.index_select(0, kept)
        if values is None:
            values = torch.ones(len(rows), device=rows.device)
        return self._normalised(rows, columns, values)

    def weighted(self, factors: Tensor) -> Sparse:
        """The same normalisation, with each edge's own weight multiplied by a factor."""
        values = self._entries(factors)
        if self._values is not None:
            values = values * self._values
        return self._normalised(self._rows, self._columns, values)

    def _entries(self, weights: Tensor) -> Tensor:
        """Self-loops weigh 1, as the median edge does."""
        return torch.cat([weights, weights.new_ones(1)])[self._edge]

    def _normalised(self, rows: Tensor, columns: Tensor, values: Tensor) -> Sparse:
        pattern = Pattern(rows, columns, self.num_nodes, self.num_nodes)
        scale = torch.segment_reduce(values, "sum", offsets=pattern.offsets, unsafe=True).rsqrt()
        values = values * scale.index_select(0, rows) * scale.index_select(0, columns)
        return Sparse(pattern, values, symmetric=True)

    def draw(self, drop: float) -> Tensor:
        return torch.rand(self.count, device=self.pairs.device) >= drop
