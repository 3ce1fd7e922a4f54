"""Smoothing vectors over a graph."""

from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.maths.sparse import Sparse


def personalised_pagerank(adjacency: Sparse, x: Tensor, restart: float) -> Tensor:
    """Ten steps, as in APPNP."""
    z = x = x.to(runtime.device())
    for _ in range(10):
        z = (adjacency @ z).lerp_(x, restart)
    return z.cpu()
