"""The cheap things that could explain a method's gain. None of them trains."""

from collections.abc import Sequence

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.smoothing import personalised_pagerank
from llm4gcl_core.methods.layers import GCN
from llm4gcl_core.methods.views import View


def features_alone(graph: TextGraph, x: Tensor, *_: object) -> Tensor:
    return graph.check_rows(x)


def smoothed(graph: TextGraph, x: Tensor, *_: object) -> Tensor:
    return personalised_pagerank(Edges(graph).adjacency(), graph.check_rows(x), restart=0.2)


@torch.no_grad()
def untrained(graph: TextGraph, x: Tensor, seed: int, hidden: Sequence[int]) -> Tensor:
    """The contrastive methods' encoder with its initial weights."""
    view = View.of(graph, x)
    with runtime.seeded(seed), runtime.mixed_precision():
        encoder = GCN([view.width, *hidden], batch_norm=True).to(runtime.device())
        return encoder(view).float().cpu()
