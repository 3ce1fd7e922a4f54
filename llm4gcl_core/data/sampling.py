"""Parts of graphs, chosen without looking at labels."""

from dataclasses import replace

import numpy as np
import torch

from llm4gcl_core.data.graph import TextGraph


def connected_groups(graph: TextGraph, size: int, rng: np.random.Generator) -> list[list[int]]:
    """Cut the nodes that have edges into small connected groups of at most `size`.

    A node whose neighbours are all taken borrows one, so every group holds an edge.
    """
    adjacency = graph.adjacency()
    taken = np.zeros(graph.num_nodes, dtype=bool)
    groups = []
    for start in rng.permutation(np.flatnonzero(graph.degrees.numpy())).tolist():
        if taken[start]:
            continue
        group, taken[start] = [start], True
        for node in group:  # breadth first: the list grows as it is walked
            near = adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]]
            joining = rng.permutation(near[~taken[near]])[: size - len(group)]
            taken[joining] = True
            group += joining.tolist()
            if len(group) == size:
                break
        groups.append(group if len(group) > 1 else [start, int(rng.choice(near))])
    return groups


def sample_graph(graph: TextGraph, size: int) -> TextGraph:
    """About `size` nodes, in connected groups of 20 so that they keep many of their edges."""
    if graph.num_nodes <= size:
        return graph
    rng = np.random.default_rng(0)
    linked = [node for group in connected_groups(graph, 20, rng) for node in group]
    order = dict.fromkeys([*linked, *rng.permutation(graph.num_nodes).tolist()])
    sample = graph.subgraph(torch.tensor(sorted(list(order)[:size])))
    return replace(sample, name=f"{graph.name} ({size} nodes)", split=None)
