"""What a GNN sees: features on a normalised adjacency matrix, with parts dropped at random."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.sparse import Sparse, is_sparse


@dataclass(frozen=True, eq=False)
class View:
    """`x` and `edge_index` are what PyTorch Geometric's layers take, with this view's masking."""

    unmasked: Tensor  # [nodes, features]
    packed: Tensor | Sparse  # the same, in the form that multiplies fastest
    all_edges: Edges
    adjacency: Sparse  # of the edges that are kept
    kept_features: Tensor | None = None

    @staticmethod
    def of(graph: TextGraph, x: Tensor) -> "View":
        """The whole graph. Rows are scaled to a mean length of 1, so `x`'s unit has no effect."""
        x = graph.check_rows(x).to(runtime.device())
        x = x / x.norm(dim=1).mean()
        edges = Edges(graph)
        features = Sparse.from_dense(x) if is_sparse(x) else x.to(runtime.precision())
        return View(x, features, edges, edges.adjacency())

    @property
    def width(self) -> int:
        return self.unmasked.shape[1]

    @cached_property
    def x(self) -> Tensor:
        """[nodes, features], with zeros in the dropped columns."""
        return self.unmasked if self.kept_features is None else self.unmasked * self.kept_features

    @cached_property
    def edge_index(self) -> Tensor:
        """[2, 2 * edges]: the kept edges, in both directions."""
        pattern = self.adjacency.pattern
        return torch.stack([pattern.columns, pattern.rows])[:, pattern.columns != pattern.rows]

    def masked(self, edge_drop: float, feature_drop: float) -> "View":
        """Drop whole edges and whole feature columns, but never every column."""
        if not edge_drop and not feature_drop:
            return self
        draws = torch.rand(self.width, device=runtime.device())
        kept = draws >= draws.max().clamp(max=feature_drop)
        adjacency = self.all_edges.adjacency(self.all_edges.draw(edge_drop))
        return replace(self, adjacency=adjacency, kept_features=kept)

    def some_nodes(self, count: int) -> Tensor | None:
        """`count` random nodes, in order; or None, for all, if there are no more than that."""
        if len(self.unmasked) <= count:
            return None
        return torch.randperm(len(self.unmasked), device=runtime.device())[:count].sort().values

    def convolve(self, weight: Tensor) -> Tensor:
        """A X W, in the cheaper order."""
        kept = self.kept_features
        if isinstance(self.packed, Sparse) or self.width > 2 * weight.shape[1]:
            # Masking W's rows is masking X's columns, with no copy.
            return self.adjacency @ (
                self.packed @ (weight if kept is None else weight * kept[:, None])
            )
        return self._aggregated @ (weight if kept is None else weight[kept])

    @cached_property
    def _aggregated(self) -> Tensor:
        """A X, without the dropped columns. It needs no backward pass, and BGRL uses it twice."""
        assert isinstance(self.packed, Tensor)
        if self.kept_features is None:
            return self.adjacency @ self.packed
        columns = self.kept_features.nonzero().T
        return self.adjacency @ self.packed.gather(1, columns.expand(len(self.packed), -1))
