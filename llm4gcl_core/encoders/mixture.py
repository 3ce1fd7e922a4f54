"""A learned mixture of each node's texts, after GAugLLM (Fang et al., 2024)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import InputError
from llm4gcl_core.training import optimise

EDGES_PER_STEP = 256


@stage(graph=without_labels)
def mix_features(
    graph: TextGraph,
    xs: Sequence[Tensor],
    seed: int = 0,
    temperature: float = 0.2,
    steps: int = 150,
    lr: float = 3e-3,
) -> tuple[Tensor, Tensor]:
    """Mix one encoder's features of several texts per node, such as original, SAS, IDR and SAR.

    Attention over a node's texts is trained to predict its neighbours. No label is used.
    Returns the mixture [nodes, features] and the weights [nodes, texts].
    """
    if not graph.num_edges:
        raise InputError(f"A mixture is learned from edges, and {graph.name!r} has none.")
    experts = torch.stack([F.normalize(graph.check_rows(x), dim=1) for x in xs], dim=1)
    query = nn.Parameter(torch.zeros(experts.shape[1:]))  # [texts, features]
    prior = nn.Parameter(torch.zeros(len(xs)))

    def mix(rows: Tensor) -> tuple[Tensor, Tensor]:
        weights = (((rows * query).sum(2) + prior) / temperature).softmax(1)
        return (weights[..., None] * rows).sum(1), weights

    def loss(_: int) -> Tensor:
        edges = graph.edge_index[:, torch.randint(2 * graph.num_edges, (EDGES_PER_STEP,))]
        with runtime.full_precision():
            nodes, neighbours = (F.normalize(mix(experts[end])[0], dim=1) for end in edges)
            return F.cross_entropy(nodes @ neighbours.T / temperature, torch.arange(len(nodes)))

    with runtime.seeded(seed):
        for _ in optimise("the mixture", loss, torch.optim.Adam([query, prior], lr), steps):
            pass
    with torch.no_grad():
        return mix(experts)
