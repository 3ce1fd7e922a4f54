"""Smoothing vectors over a graph."""

import scipy.sparse as sp
import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.maths.sparse import Pattern, Sparse
from llm4gcl_core.progress import progress


def personalised_pagerank(adjacency: Sparse, x: Tensor, restart: float) -> Tensor:
    """Ten steps, as in APPNP."""
    z = x = x.to(runtime.device())
    for _ in progress(range(10), "smoothing"):
        z = (adjacency @ z).lerp_(x, restart)
    return z.cpu()


def averaging(weights: sp.sparray) -> Sparse:
    """The matrix that takes each row's weighted mean. An empty row gives zeros."""
    entries = sp.csr_array(weights).tocoo()
    values = entries.data / entries.sum(1)[entries.row]
    rows, columns = (torch.tensor(index, dtype=torch.long) for index in entries.coords)
    return Sparse(Pattern(rows, columns, *entries.shape), torch.tensor(values).float())


def filled(adjacency: sp.csr_array, x: Tensor, known: Tensor) -> Tensor:
    """`x`, where each row that is not known is the mean of its neighbours that are.

    This spreads outward, for up to twenty steps. A row that it does not reach is zero.
    """
    x, known = x * known[:, None], known.clone()
    for _ in range(20):
        missing = (~known).nonzero()[:, 0]
        links = adjacency[missing.numpy()] @ sp.diags_array(known.float().numpy())
        if not links.nnz:
            break
        x[missing] = averaging(links) @ x
        known[missing] = torch.from_numpy(links.sum(1) > 0)
    return x
