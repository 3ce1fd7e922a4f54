"""Scores for pairs of nodes, and the classic heuristics for links."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.maths.vectors import paired_products

# Given two lists of nodes, a score for each pair in turn: [pairs]. Given None in place of the
# second, a score from each of the first to every node: [first, nodes].
Scorer: TypeAlias = Callable[[Tensor, Tensor | None], Tensor]


def product_of(left: Tensor, right: Tensor) -> Scorer:
    def score(first: Tensor, second: Tensor | None) -> Tensor:
        if second is None:
            return left[first] @ right.T
        return paired_products(left, right, torch.stack([first, second]))

    return score


def overlap_of(rows: sp.csr_array) -> Scorer:
    """Entries of `rows @ rows.T`. A pair costs as much as its shorter row, so hubs are cheap."""
    rows, columns = rows.sorted_indices(), sp.csr_array(rows.T)
    lengths, width = np.diff(rows.indptr), rows.shape[1]
    places = np.repeat(np.arange(len(lengths)) * width, lengths) + rows.indices
    places, values = np.append(places, len(lengths) * width), np.append(rows.data, 0)

    def score(first: Tensor, second: Tensor | None) -> Tensor:
        if second is None:
            return torch.from_numpy((rows[first.numpy()] @ columns).toarray()).float()
        a, b = first.numpy(), second.numpy()
        shorter, longer = np.where(lengths[a] <= lengths[b], (a, b), (b, a))
        entries = rows[shorter].tocoo()
        wanted = longer[entries.row] * width + entries.col
        found = np.searchsorted(places, wanted)
        products = entries.data * values[found] * (places[found] == wanted)
        return torch.from_numpy(np.bincount(entries.row, products, len(a))).float()

    return score


def three_steps_of(steps: sp.csr_array) -> Scorer:
    """Weighted paths of length 3. The middle step must be in `steps` in both directions."""
    middle, columns = steps.minimum(steps.T), sp.csr_array(steps.T)

    def score(first: Tensor, second: Tensor | None) -> Tensor:
        reached = steps[first.numpy()] @ middle
        if second is None:
            return torch.from_numpy((reached @ columns).toarray()).float()
        return torch.from_numpy(reached.multiply(steps[second.numpy()]).sum(1)).float()

    return score


def at_both_ends(values: Tensor, first: Tensor, second: Tensor | None) -> tuple[Tensor, Tensor]:
    """A value for each node, in shapes that broadcast to a scorer's."""
    if second is None:
        return values[first, None], values[None]
    return values[first], values[second]


def in_parts(scorer: Scorer, pairs: Tensor) -> Tensor:
    """Any number of pairs, [2, n]."""
    return torch.cat([scorer(first, second) for first, second in pairs.split(4096, dim=1)])


def adamic_adar(graph: TextGraph) -> Scorer:
    """Common neighbours, each counted as one over the log of its degree."""
    links = graph.adjacency().sign()
    rarity = 1 / np.log(graph.degrees.clamp(min=2).float().numpy())
    return overlap_of(links @ sp.diags_array(np.sqrt(rarity)))


def degree_product(graph: TextGraph) -> Scorer:
    degrees = graph.degrees.float()[:, None]
    return product_of(degrees, degrees)


HEURISTICS = {"adamic_adar": adamic_adar, "degree_product": degree_product}
