"""Each node's most and least similar nodes."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.progress import progress

EXACT_UP_TO = 20_000  # nodes; a larger graph searches only the clusters nearest to each node
CLUSTER_SIZE, SEARCHED, BLOCK = 500, 8000, 1024


def least_similar_neighbours(graph: TextGraph, x: Tensor, count: int) -> list[list[int]]:
    x = F.normalize(x, dim=1)
    rows = graph.edge_index[1].split(graph.degrees.tolist())
    return [
        row[_rounded(x[row] @ x[node]).argsort(stable=True)[:count]].tolist()
        for node, row in enumerate(rows)
    ]


def most_similar_strangers(
    graph: TextGraph, x: Tensor, count: int, exact_up_to: int = EXACT_UP_TO
) -> list[list[int]]:
    """For each node, up to `count` similar nodes that are not its neighbours."""
    x = F.normalize(x, dim=1)
    known = graph.adjacency() + sp.eye_array(graph.num_nodes, format="csr")
    everyone = torch.arange(graph.num_nodes)
    searches = [(everyone, everyone)] if graph.num_nodes <= exact_up_to else _local_searches(x)
    found: list[list[int]] = [[] for _ in range(graph.num_nodes)]
    for nodes, pool in progress(searches, "finding similar nodes, cluster by cluster"):
        if not len(nodes):
            continue
        targets = x.index_select(0, pool).T
        for block in nodes.split(BLOCK):
            similarity = _rounded(x.index_select(0, block) @ targets)
            similarity[known[block.numpy()][:, pool.numpy()].nonzero()] = 0
            best, places = similarity.topk(min(count, len(pool)))
            rows, alike = pool[places].tolist(), (best > 0).sum(1).tolist()
            for node, row, length in zip(block.tolist(), rows, alike, strict=True):
                found[node] = row[:length]
    return found


def as_matrix(rows: list[list[int]]) -> sp.csr_array:
    """A square matrix with a one at each of the nodes that a row lists."""
    columns = np.array([other for row in rows for other in row], dtype=np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(columns), dtype=np.float32)
    return sp.csr_array((ones, columns, starts), shape=(len(rows), len(rows)))


def strongest(matrix: sp.sparray, count: int) -> sp.csr_array:
    """Each row's `count` largest entries."""
    entries = sp.csr_array(matrix).tocoo()
    order = np.lexsort((-entries.data, entries.row))
    place_in_row = np.arange(entries.nnz) - np.searchsorted(entries.row, entries.row)
    kept = order[place_in_row < count]
    return sp.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), matrix.shape)


def _rounded(similarity: Tensor) -> Tensor:
    """Rounding noise differs between machines, and must not reorder a paid prompt's candidates."""
    return similarity.round_(decimals=4)


def _local_searches(x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each cluster's nodes, with the nodes closest to that cluster's centre."""
    clusters = MiniBatchKMeans(max(2, len(x) // CLUSTER_SIZE), random_state=0, max_iter=3)
    centres = F.normalize(torch.tensor(clusters.fit(x.numpy()).cluster_centers_), dim=1)
    home = torch.cat([(block @ centres.T).argmax(1) for block in x.split(BLOCK)])
    members = home.argsort(stable=True).split(home.bincount(minlength=len(centres)).tolist())
    for start in range(0, len(centres), 64):  # in parts: [clusters, nodes] would be quadratic
        nearest = (centres[start : start + 64] @ x.T).topk(min(SEARCHED, len(x))).indices
        yield from zip(members[start:], nearest.sort().values, strict=False)
