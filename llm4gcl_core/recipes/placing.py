"""Place new nodes among stored vectors, which stay as they are.

A node's vector is close to a weighted sum of three things: what the texts say, the mean vector of
its neighbours, and the mean vector of the most similar texts. The weights are fitted on the
stored nodes, so they carry over how far this graph's edges were trusted.
"""

from dataclasses import dataclass

import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.maths.smoothing import averaging

SIMILAR = 10
DEGREES = torch.tensor([1, 2, 4])  # the least of each group but the first
EXAMPLES, ROUNDS = 2000, 4


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Tensor  # [groups of degrees, the near and the region part, the three terms]
    axes: Tensor  # from features to the region part

    @staticmethod
    def fit(
        graph: TextGraph, own: Tensor, similar: sp.csr_array, vectors: Tensor, axes: Tensor
    ) -> "Mixture":
        adjacency, groups, weights = graph.adjacency(), _group(graph.degrees), []
        shuffled = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(0))
        parts = slice(own.shape[1]), slice(own.shape[1], None)
        for group in range(len(DEGREES) + 1):
            # Where the graph has next to no such nodes, those of the closest degrees stand in.
            distance = (groups[shuffled] - group).abs()
            count = (distance == 0).sum().clamp(10, EXAMPLES)
            nodes = shuffled[distance.argsort(stable=True)[:count]]
            linked, alike = (averaging(rows[nodes.numpy()]) for rows in (adjacency, similar))
            from_texts = _from_texts(own[nodes], linked @ own, axes)
            terms = torch.stack([from_texts, linked @ vectors, alike @ vectors], dim=2)
            weights.append(torch.stack([_ridge(terms[:, p], vectors[nodes, p]) for p in parts]))
        return Mixture(torch.stack(weights), axes)

    def place(self, own: Tensor, links: sp.csr_array, stored_own: Tensor, stored: Tensor) -> Tensor:
        """Vectors for new nodes.

        Args:
            own: their features, with zeros where there is no text.
            links: their edges, [new, new + stored].
        """
        count = len(own)
        among_new, to_stored = links[:, :count], links[:, count:]
        totals = torch.from_numpy(links.sum(1)).clamp(min=1e-12)[:, None]

        def linked(new: Tensor, old: Tensor) -> Tensor:
            return torch.from_numpy(among_new @ new.numpy() + to_stored @ old.numpy()) / totals

        written = own.any(1, keepdim=True)
        for _ in range(ROUNDS):
            own = torch.where(written, own, F.normalize(linked(own, stored_own)))
        from_texts = _from_texts(own, linked(own, stored_own), self.axes)
        alike = _mean_of_similar(own, to_stored, stored_own, stored)

        weights = self.weights[_group(torch.from_numpy(links.count_nonzero(1)))]
        weights = weights.repeat_interleave(torch.tensor(self.axes.shape), dim=1)  # [new, width, 3]
        vectors = F.normalize(alike)
        for _ in range(ROUNDS):  # new nodes may be each other's neighbours
            terms = torch.stack([from_texts, linked(vectors, stored), alike], dim=2)
            vectors = F.normalize((terms * weights).sum(2))
        return vectors


def _from_texts(own: Tensor, neighbours_own: Tensor, axes: Tensor) -> Tensor:
    """What the texts alone say: a node's own for the near part, its neighbours' for the region."""
    return torch.cat([own, F.normalize(neighbours_own @ axes)], dim=1)


def _mean_of_similar(
    own: Tensor, linked: sp.csr_array, stored_own: Tensor, stored: Tensor
) -> Tensor:
    means = []
    for start in range(0, len(own), 256):
        likeness = own[start : start + 256] @ stored_own.T
        likeness[linked[start : start + 256].nonzero()] = 0
        best, nodes = likeness.topk(min(SIMILAR, len(stored)))
        shares = F.normalize((best > 0).float(), p=1)
        means.append(F.embedding_bag(nodes, stored, per_sample_weights=shares, mode="sum"))
    return torch.cat(means)


def _group(degrees: Tensor) -> Tensor:
    return torch.bucketize(degrees.long(), DEGREES, right=True)


def _ridge(terms: Tensor, wanted: Tensor) -> Tensor:
    x = terms.flatten(0, 1)
    return torch.linalg.solve(x.T @ x + 1e-3 * len(terms) * torch.eye(3), x.T @ wanted.flatten())
