"""A GNN that weighs the evidence for each option: which edges join it to the question."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.retrieval import OPTION_SIDE, QUESTION_SIDE, ROLES

TYPICAL_DEGREE, MOST_OPTIONS = 25, 5
REACH_GAIN = 3  # so that a short training moves that part of the gates far enough


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class EvidenceLayer(nn.Module):
    """Soft counts of a node's edges, each through a gate that the kind of edge sets."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.message = nn.Linear(width, width)
        self.by_relation = nn.Parameter(torch.ones(2 * relations, width))
        self.by_options_reached = nn.Parameter(torch.zeros(MOST_OPTIONS + 1, width))
        self.by_closeness = nn.Parameter(torch.zeros(width))
        self.update = two_layers(2 * width, width, width)

    def forward(self, h: Tensor, batch: GraphBatch, weights: Tensor) -> Tensor:
        sources, targets = batch.edges
        reached = batch.options_reached.clamp(max=MOST_OPTIONS)
        gates = (  # [edges, width]
            self.by_relation.index_select(0, batch.relations)
            + (REACH_GAIN * self.by_options_reached).index_select(0, reached)
            + self.by_closeness * batch.closeness[:, None]
        )
        messages = F.softplus(self.message(h)).index_select(0, sources) * gates.relu()
        counts = torch.zeros_like(h).index_add_(0, targets, messages * weights[:, None])
        return h + self.update(torch.cat([h, counts.log1p()], dim=1))


class Evidence(nn.Module):
    """It sees how alike names are, and not the names, which it would learn by heart."""

    def __init__(self, width: int, layers: int, relations: int) -> None:
        super().__init__()
        self.role, self.traits = nn.Embedding(ROLES, width), nn.Linear(2, width)
        self.start = nn.Linear(width, width)
        self.layers = nn.ModuleList(EvidenceLayer(width, relations) for _ in range(layers))
        self.readout = two_layers(2 * width, width, 1)

    def forward(self, batch: GraphBatch) -> Tensor:
        """[nodes, width], from a batch whose edges run both ways."""
        degrees = batch.degrees.clamp(min=1) / TYPICAL_DEGREE
        traits = torch.stack([degrees.log() / 2, batch.likeness], dim=1)
        h = self.start(F.gelu(self.role(batch.roles) + self.traits(traits)))
        weights = degrees[batch.edges].prod(0) ** -0.25  # an edge at a hub says little
        for layer in self.layers:
            h = layer(h, batch, weights)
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
