"""Training, validation and test edges, and pairs that are not edges."""

from typing import NamedTuple

import torch
from torch import Tensor

from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.errors import InputError, require_seed

LEAST_EDGES = 20


class EdgeSplit(NamedTuple):
    """A graph; the same with its training edges alone; and the held-out pairs, [2, edges]."""

    whole: TextGraph
    train: TextGraph
    val: Tensor
    test: Tensor
    seed: int


def split_edges(graph: TextGraph, seed: int = 0, val: float = 0.05, test: float = 0.1) -> EdgeSplit:
    """Hold out random edges. Whatever is fitted on `train` has never seen them."""
    require_seed(seed)
    if graph.num_edges < LEAST_EDGES:
        raise InputError(
            f"Holding out edges needs at least {LEAST_EDGES} of them, and {graph.name!r} has "
            f"{graph.num_edges}."
        )
    if not (val > 0 and test > 0 and val + test < 1):
        raise InputError(f"val and test must be above 0, and sum to under 1: {val} and {test}.")
    draw = torch.Generator().manual_seed(seed)
    pairs = graph.pairs[:, torch.randperm(graph.num_edges, generator=draw)]
    # An edge is ranked from its first end, which should not always be the earlier row.
    pairs = torch.where(torch.rand(graph.num_edges, generator=draw) < 0.5, pairs, pairs.flip(0))
    sizes = [max(1, round(share * graph.num_edges)) for share in (val, test)]
    val_pairs, test_pairs, train_pairs = pairs.tensor_split([sizes[0], sum(sizes)], dim=1)
    return EdgeSplit(graph, graph.with_edges(train_pairs), val_pairs, test_pairs, seed)


def edge_numbers(graph: TextGraph, pairs: Tensor) -> Tensor:
    """The place in `graph.pairs` of each of these edges, given in either direction."""
    first, second = graph.pairs
    low, high = pairs.sort(0).values
    return torch.searchsorted(first * graph.num_nodes + second, low * graph.num_nodes + high)


def are_linked(graph: TextGraph, pairs: Tensor) -> Tensor:
    """Whether each of the pairs, [2, n], is an edge."""
    first, second = graph.edge_index
    edges = torch.cat([first * graph.num_nodes + second, torch.tensor([graph.num_nodes**2])])
    asked = pairs[0] * graph.num_nodes + pairs[1]
    return edges[torch.searchsorted(edges, asked)] == asked


def random_non_edges(graph: TextGraph, count: int, seed: int) -> Tensor:
    """Up to `count` random pairs that are not edges: fewer only if nearly every pair is one."""
    draw = torch.Generator().manual_seed(seed)
    pairs = torch.randint(graph.num_nodes, (2, 2 * count + 1000), generator=draw)
    pairs = pairs[:, (pairs[0] != pairs[1]) & ~are_linked(graph, pairs)][:, :count]
    if not pairs.shape[1]:
        raise InputError(f"Every pair of nodes in {graph.name!r} is linked: nothing to predict.")
    return pairs
