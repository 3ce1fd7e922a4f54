"""A GNN that weighs the evidence for each option: which edges join it to the question."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.retrieval import OPTION_SIDE, QUESTION_SIDE, ROLES

TYPICAL_DEGREE = 25


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class EvidenceLayer(nn.Module):
    """Soft counts of a node's edges, by relation and direction."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.message = nn.Linear(width, width)
        self.gate = nn.Parameter(torch.ones(2 * relations, width))
        self.update = two_layers(2 * width, width, width)

    def forward(self, h: Tensor, edges: Tensor, relations: Tensor, weights: Tensor) -> Tensor:
        messages = F.softplus(self.message(h)).index_select(0, edges[0])  # [edges, width]
        messages = messages * self.gate.relu().index_select(0, relations) * weights[:, None]
        counts = torch.zeros_like(h).index_add_(0, edges[1], messages)
        return h + self.update(torch.cat([h, counts.log1p()], dim=1))


class Evidence(nn.Module):
    """It sees each entity's role and degree, and not its name: what it knows is in the edges."""

    def __init__(self, width: int, layers: int, relations: int) -> None:
        super().__init__()
        self.role, self.degree = nn.Embedding(ROLES, width), nn.Linear(1, width)
        self.start = nn.Linear(width, width)
        self.layers = nn.ModuleList(EvidenceLayer(width, relations) for _ in range(layers))
        self.readout = two_layers(2 * width, width, 1)

    def forward(self, batch: GraphBatch, edges: Tensor, relations: Tensor) -> Tensor:
        """[nodes, width]."""
        degrees = batch.degrees.clamp(min=1) / TYPICAL_DEGREE
        h = self.start(F.gelu(self.role(batch.roles) + self.degree(degrees.log()[:, None] / 2)))
        weights = (degrees[edges[0]] * degrees[edges[1]]) ** -0.25  # an edge at a hub says little
        for layer in self.layers:
            h = layer(h, edges, relations, weights)
        return h

    def scores(self, batch: GraphBatch, h: Tensor) -> Tensor:
        """Each option's logit: [questions, most options]; -inf past a question's own."""

        def mean(side: int) -> Tensor:
            members = (batch.roles & side > 0).float()[:, None]
            totals = torch.segment_reduce(h * members, "sum", lengths=batch.sizes)
            return totals / torch.segment_reduce(members, "sum", lengths=batch.sizes).clamp(min=1)

        scores = self.readout(torch.cat([mean(OPTION_SIDE), mean(QUESTION_SIDE)], dim=1))[:, 0]
        shape = int(batch.question.max()) + 1, int(batch.option.max()) + 1
        return scores.new_full(shape, -torch.inf).index_put((batch.question, batch.option), scores)
