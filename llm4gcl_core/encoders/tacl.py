"""TACL: topology-aware contrastive learning (LLM4GCL, equation 3)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.sampling import connected_groups
from llm4gcl_core.encoders.finetune import Objective, Tuning
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.errors import InputError


def tacl_loss(z: Tensor, linked: Tensor, temperature: float, positives: int) -> Tensor:
    """InfoNCE over a batch, where `linked` [batch, batch] marks the neighbours.

    Each node samples up to `positives` of its neighbours. A neighbour is never a negative.
    """
    with runtime.full_precision():
        z = F.normalize(z, dim=1)
        similarity = z @ z.T / temperature
    excluded = linked | torch.eye(len(z), dtype=torch.bool, device=z.device)
    negatives = similarity.masked_fill(excluded, -1e4).logsumexp(1, keepdim=True)
    losses = F.softplus(negatives - similarity)  # -log(positive / (positive + negatives))
    rank = (torch.rand_like(similarity) - 2.0 * linked).argsort(1).argsort(1)
    return losses[linked & (rank < positives)].mean()


class TACL(Objective):
    """Pull linked texts together. A batch is made of connected groups, so that each text is
    encoded once and serves in several pairs."""

    lr = 5e-5

    def __init__(self, encoder: TransformerEncoder, graph: TextGraph, tuning: Tuning) -> None:
        super().__init__(encoder, graph, tuning)
        if not graph.num_edges:
            raise InputError(f"TACL learns from edges, and {graph.name!r} has none.")
        self.adjacency = graph.adjacency()

    def epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        groups = connected_groups(self.graph, self.tuning.group_size, rng)
        batches: list[list[int]] = [[]]
        for index in rng.permutation(len(groups)):
            if len(batches[-1]) >= self.tuning.batch_size:
                batches.append([])
            batches[-1] += groups[index]
        if len(batches) > 1 and len(batches[-1]) < self.tuning.batch_size / 4:  # too few negatives
            batches[-2:] = [batches[-2] + batches[-1]]
        return [np.unique(batch) for batch in batches]

    def linked(self, nodes: np.ndarray) -> Tensor:
        """The pairs that are at most `hops` of the batch's own edges apart: [batch, batch]."""
        step = self.adjacency[nodes][:, nodes].toarray() + np.eye(len(nodes))
        near = np.linalg.matrix_power(step, self.tuning.hops) > 0
        return torch.tensor(near, device=runtime.device()).fill_diagonal_(False)

    def loss(self, nodes: np.ndarray, done: float) -> Tensor:
        tuning = self.tuning
        return tacl_loss(
            self.embed(nodes), self.linked(nodes), tuning.temperature, tuning.positives
        )
