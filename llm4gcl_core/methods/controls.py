"""The cheap things that could explain a method's gain. None of them trains."""

from collections.abc import Sequence

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.methods.layers import GCN
from llm4gcl_core.methods.sparse import Sparse
from llm4gcl_core.methods.views import Edges, View


def features_alone(graph: TextGraph, x: Tensor, *_: object) -> Tensor:
    return graph.check_rows(x)


def smoothed(graph: TextGraph, x: Tensor, *_: object) -> Tensor:
    return personalised_pagerank(Edges(graph).adjacency(), graph.check_rows(x), restart=0.2)


def personalised_pagerank(adjacency: Sparse, x: Tensor, restart: float) -> Tensor:
    """Ten steps, as in APPNP."""
    z = x = x.to(runtime.device())
    for _ in range(10):
        z = (adjacency @ z).lerp_(x, restart)
    return z.cpu()


@torch.no_grad()
def untrained(graph: TextGraph, x: Tensor, seed: int, hidden: Sequence[int]) -> Tensor:
    """The contrastive methods' encoder with its initial weights."""
    view = View.of(graph, x)
    with runtime.seeded(seed), runtime.mixed_precision():
        encoder = GCN([view.width, *hidden], batch_norm=True).to(runtime.device())
        return encoder(view).float().cpu()
