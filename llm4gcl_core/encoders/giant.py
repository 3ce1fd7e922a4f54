"""GIANT: multi-scale neighbourhood prediction (Chien et al., 2022)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.finetune import Objective, Tuning
from llm4gcl_core.encoders.pifa import pifa
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.maths.tree import balanced_tree

FIRST_DEPTH, SCALE = 3, 2.0


def tree_depth(nodes: int, leaf_size: int) -> int:
    return max(1, int(np.log2(nodes / leaf_size)))


def squared_hinge(scores: Tensor, positive: Tensor, candidate: Tensor) -> Tensor:
    """One-against-all over each node's candidate clusters. All are [batch, clusters]."""
    margins = torch.where(positive, scores, -scores)
    return (F.relu(1 - margins).square() * candidate).sum(1).mean()


class GIANT(Objective):
    """Predict which clusters hold a node's neighbours, level by level from coarse to fine."""

    lr, head_lr = 1e-4, 1e-2

    def __init__(self, encoder: TransformerEncoder, graph: TextGraph, tuning: Tuning) -> None:
        super().__init__(encoder, graph, tuning)
        if not graph.num_edges:
            raise InputError(f"GIANT learns from edges, and {graph.name!r} has none.")
        self.nodes = np.flatnonzero(graph.degrees.numpy())
        self.adjacency = graph.adjacency()
        deepest = tree_depth(len(self.nodes), tuning.leaf_size)
        depths = np.linspace(deepest, min(FIRST_DEPTH, deepest), tuning.levels).round()
        self.depths: list[int] = np.unique(depths).astype(int).tolist()
        rng = np.random.default_rng(0)
        self.leaves = np.zeros(graph.num_nodes, dtype=np.int64)
        described = pifa(graph, rng, rounds=2 * (tuning.hops - 1))
        self.leaves[self.nodes] = balanced_tree(described[self.nodes], deepest, rng)
        # A cluster's weights are its parent's plus its own, so each level starts from the last.
        self.heads = nn.ParameterList(torch.zeros(2**d, encoder.width + 1) for d in self.depths)

    def targets(self, nodes: np.ndarray, level: int) -> Tensor:
        """Whether each cluster of a level holds a neighbour of each node: [batch, clusters]."""
        rows, neighbours = self.adjacency[nodes].nonzero()
        holds = np.zeros((len(nodes), 2 ** self.depths[level]), dtype=bool)
        holds[rows, self.leaves[neighbours] >> (self.depths[-1] - self.depths[level])] = True
        return torch.tensor(holds, device=runtime.device())

    def loss(self, nodes: np.ndarray, done: float) -> Tensor:
        z = F.pad(SCALE * F.normalize(self.embed(nodes), dim=1), (0, 1), value=1.0)
        scores = z.new_zeros(len(z), 1)
        parents = torch.ones_like(scores, dtype=torch.bool)
        losses = []
        # The levels already trained stay in the loss, or a short run would forget them.
        for level in range(int(done * len(self.depths)) + 1):
            positive = self.targets(nodes, level)
            children = positive.shape[1] // parents.shape[1]
            scores = scores.repeat_interleave(children, 1) + z @ self.heads[level].T
            losses.append(squared_hinge(scores, positive, parents.repeat_interleave(children, 1)))
            parents = positive
        return torch.stack(losses).sum()
