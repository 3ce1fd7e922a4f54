"""`TextGraph`: texts joined by undirected edges."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from llm4gcl_core.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import Data

UNLABELLED = -1


class Split(NamedTuple):
    """The indices of the training, validation and test nodes."""

    train: Tensor
    val: Tensor
    test: Tensor


@dataclass(frozen=True, eq=False, repr=False)
class TextGraph:
    """A graph whose nodes are texts, in the order of their source's rows."""

    ids: list[str]
    texts: list[str]
    edge_index: Tensor  # [2, 2 * edges]: both directions, sorted, no repeats or self-loops
    labels: Tensor  # [nodes]: an index into class_names, or UNLABELLED
    class_names: list[str]
    split: Split | None = None
    features: Tensor | None = None  # [nodes, features]: the data set's own
    name: str = "graph"
    origin: str | None = None  # the catalogue entry that it came from
    node_kind: str = "document"  # these two tell prompts what the graph is
    edge_meaning: str = "they are closely related"
    shots: int = 20  # training labels per class in its random splits
    notes: dict[str, Any] = field(default_factory=dict)  # what was read, merged or changed
    weights: Tensor | None = None  # [edges]: float64, above zero, in the order of `pairs`

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @property
    def num_edges(self) -> int:
        return self.edge_index.shape[1] // 2

    @property
    def pairs(self) -> Tensor:
        """Each edge once, smaller index first: [2, edges]."""
        return self.edge_index[:, self.edge_index[0] < self.edge_index[1]]

    @property
    def degrees(self) -> Tensor:
        return torch.bincount(self.edge_index[0], minlength=self.num_nodes)

    @property
    def weight_unit(self) -> float:
        """The median weight. An edge of that weight counts as much as an unweighted one."""
        return 1.0 if self.weights is None else self.weights.median().item()

    def relative_weights(self) -> Tensor:
        """Each of `pairs`' weight as the maths takes it: float32, and the same in any unit."""
        if self.weights is None:
            return torch.ones(self.num_edges)
        return in_unit(self.weights, self.weight_unit)

    def adjacency(self) -> sp.csr_array:
        """The symmetric matrix of `relative_weights`."""
        values = np.ones(self.edge_index.shape[1], dtype=np.float32)
        if self.weights is not None:
            values = self._both_ways(self.relative_weights()).numpy()
        return sp.csr_array((values, tuple(self.edge_index.numpy())), shape=(self.num_nodes,) * 2)

    def _both_ways(self, values: Tensor) -> Tensor:
        """A value for each of `pairs`, as a value for each column of `edge_index`."""
        edges = _codes(self.pairs, self.num_nodes)
        return values[np.searchsorted(edges, _codes(self.edge_index, self.num_nodes))]

    def homophily(self) -> float | None:
        """The share of edges between labelled nodes that stay within a class."""
        first, second = self.labels[self.pairs]
        known = (first != UNLABELLED) & (second != UNLABELLED)
        return (first == second)[known].double().mean().item() if known.any() else None

    def check_rows(self, x: Any) -> Tensor:
        """`x` (a tensor, array or sparse matrix) as float32, if it has a usable row per node."""
        x = torch.as_tensor(x.toarray() if sp.issparse(x) else x).detach().to_dense().float()
        if x.dim() != 2 or len(x) != self.num_nodes:
            raise InputError(
                f"Expected a row for each of the {self.num_nodes} nodes, "
                f"and got the shape {tuple(x.shape)}."
            )
        bounds = torch.stack(x.aminmax()) if x.numel() else x  # far faster than x.any()
        if not (bounds.any() and bounds.isfinite().all()):
            raise InputError("The vectors are all zero, or hold NaN or infinity.")
        return x

    def with_edges(
        self, pairs: Tensor | np.ndarray, weights: Tensor | np.ndarray | None = None
    ) -> "TextGraph":
        """The same nodes, joined by any [2, n] list of pairs.

        A pair that is given several times, in either direction, takes the largest of its
        `weights`. Without them, an edge that stays keeps its weight and a new one gets the median.
        """
        graph = replace(self, edge_index=undirected(pairs, self.num_nodes), weights=None)
        if not graph.num_edges or (weights is None and self.weights is None):
            return graph
        if weights is None:
            pairs, weights = self.pairs, self.weights
        edges, given = _codes(graph.pairs, self.num_nodes), _codes(pairs, self.num_nodes)
        edge = np.searchsorted(edges, given).clip(max=len(edges) - 1)
        present = edges[edge] == given
        largest = np.zeros(len(edges))
        np.maximum.at(largest, edge[present], np.asarray(weights)[present])
        largest[largest == 0] = self.weight_unit
        return replace(graph, weights=torch.from_numpy(largest))

    def subgraph(self, nodes: Tensor) -> "TextGraph":
        """The given nodes, in that order, with the edges among them."""
        position = torch.full((self.num_nodes,), -1)
        position[nodes] = torch.arange(len(nodes))
        pairs = position[self.pairs]
        inside = (pairs >= 0).all(0)
        parts = [position[part] for part in self.split or ()]
        without_edges = replace(
            self,
            ids=[self.ids[node] for node in nodes.tolist()],
            texts=[self.texts[node] for node in nodes.tolist()],
            labels=self.labels[nodes],
            split=Split(*(part[part >= 0] for part in parts)) if parts else None,
            features=None if self.features is None else self.features[nodes],
            notes={},
        )
        weights = None if self.weights is None else self.weights[inside]
        return without_edges.with_edges(pairs[:, inside], weights)

    def to_pyg(self, x: Tensor | None = None) -> "Data":
        """A PyTorch Geometric graph with `x` (default: its own features), labels and masks."""
        from torch_geometric.data import Data

        data = Data(self.features if x is None else x, self.edge_index, y=self.labels)
        data.update({"num_nodes": self.num_nodes, "ids": self.ids, "texts": self.texts})
        data.class_names = self.class_names
        if self.weights is not None:
            data.edge_weight = self._both_ways(self.weights).float()
        for name, part in zip(Split._fields, self.split or (), strict=False):
            data[f"{name}_mask"] = torch.isin(torch.arange(self.num_nodes), part)
        return data

    def __repr__(self) -> str:
        return (
            f"TextGraph({self.name!r}: {self.num_nodes:,} nodes, {self.num_edges:,} edges, "
            f"{len(self.class_names)} classes)"
        )


def undirected(pairs: Tensor | np.ndarray, num_nodes: int) -> Tensor:
    """Turn any [2, n] list of pairs into an `edge_index`."""
    first, second = np.asarray(pairs, dtype=np.int64).reshape(2, -1)
    first, second = first[first != second], second[first != second]
    codes = np.sort(np.concatenate([first * num_nodes + second, second * num_nodes + first]))
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return torch.from_numpy(np.stack(np.divmod(codes, num_nodes)))


def _codes(pairs: Tensor | np.ndarray, num_nodes: int) -> np.ndarray:
    """A number for each pair, the same in both directions. A graph's `pairs` are sorted by it."""
    first, second = np.asarray(pairs, dtype=np.int64).reshape(2, -1)
    return np.minimum(first, second) * num_nodes + np.maximum(first, second)


def in_unit(weights: Tensor, unit: float) -> Tensor:
    """Weights as multiples of `unit`, kept where their sums and products fit in float32."""
    return (weights / unit).clamp(1e-9, 1e9).float()


def number_labels(names: Sequence[str]) -> tuple[Tensor, list[str]]:
    """Number class names in sorted order. An empty name is no label."""
    class_names = sorted(set(names) - {""})
    number = {name: index for index, name in enumerate(class_names)} | {"": UNLABELLED}
    return torch.tensor([number[name] for name in names], dtype=torch.long), class_names
