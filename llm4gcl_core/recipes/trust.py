"""How far a graph's edges can be trusted, judged without labels."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.isotonic import isotonic_regression
from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.edge_splits import are_linked
from llm4gcl_core.maths.vectors import paired_products

DRAWS, BINS = 50_000, 20
SURE = 4  # standard errors, at which a likeness counts half
CLUSTERED = 0.1  # a share of closed paths that real graphs reach, and random ones do not
TEXTS_CAN_JUDGE = 0.3  # where they bear out this share of the edges, triangles are not asked


@dataclass(frozen=True, eq=False)
class Trust:
    edges: Tensor  # for each of `graph.pairs`, the chance that it joins like nodes
    share: float  # of the edges that do
    opposites: float = 0.0  # how sure it is that edges join unlike nodes, in a regular way


def judge_edges(graph: TextGraph, own: Tensor, brevity: float) -> Trust:
    """Three witnesses, of which the most favourable is believed.

    1. The share of edges whose texts are more alike than chance. Poor texts understate it.
    2. How much of the likeness across one edge is left after two. Poor texts lower both alike.
    3. Triangles, where the texts bear out next to nothing. Long texts that are not at all alike
       overrule them: those edges are real, but about something else.

    Args:
        own: the nodes' features, with zeros where there is no text.
        brevity: from 0 for long texts to 1 for none.
    """
    if not graph.num_edges:
        return Trust(torch.zeros(0), 0.0)
    # Random pairs are drawn by degree, or hubs with typical texts would look trusted.
    first, middle, last = _walks(graph)
    strangers, paths = _apart(first, first.roll(1)), _apart(first, last)
    weights = graph.relative_weights().double()
    size = (weights.sum().square() / weights.square().sum()).item()  # in edges of equal weight

    chance = _likeness(own, strangers)
    edges, borne_out = _borne_out(own, graph.pairs, weights, chance)
    one_step, sure_of_one = _excess(_likeness(own, _apart(first, middle)), chance, size)
    two_steps, sure_of_two = _excess(_likeness(own, paths), chance, size)
    lasting = min(1.0, two_steps / one_step) * min(sure_of_one, sure_of_two) if one_step else 0.0

    by_chance = _share_linked(graph, strangers)
    closed = _share_linked(graph, paths) - by_chance - 2 * math.sqrt(by_chance / size)
    texts_silent = max(0.0, 1 - borne_out / TEXTS_CAN_JUDGE)
    clustered = min(1.0, closed / CLUSTERED) * texts_silent * max(brevity, sure_of_one)

    share = max(borne_out, lasting, clustered)
    overlooked = (share - borne_out) / max(1 - borne_out, 1e-6)
    opposites = sure_of_two if two_steps > 3 * one_step else 0.0
    return Trust(edges + (1 - edges) * overlooked, share, opposites)


def _likeness(own: Tensor, pairs: Tensor) -> Tensor:
    """Of the pairs that have two texts."""
    return paired_products(own, own, pairs[:, own.any(1)[pairs].all(0)])


def _excess(likeness: Tensor, chance: Tensor, edges: float) -> tuple[float, float]:
    """How far the mean likeness is above chance; and from 0 to 1, how sure that is."""
    if min(len(likeness), len(chance)) < 2:
        return 0.0, 0.0
    excess = max(0.0, (likeness.mean() - chance.mean()).item())
    error = chance.std().item() * math.sqrt(1 / (edges * len(likeness) / DRAWS) + 2 / len(chance))
    return excess, excess**4 / (excess**4 + (SURE * error) ** 4 + 1e-20)


def _borne_out(own: Tensor, pairs: Tensor, weights: Tensor, chance: Tensor) -> tuple[Tensor, float]:
    """Each edge's chance of not being random, by its texts; and the share that is not.

    This is a local false discovery rate. An edge's p-value is the share of random pairs that are
    more alike than its ends. Random edges have uniform p-values, so those above 0.5 tell how many
    there are. An edge without two texts gets the graph's share.
    """
    judged = own.any(1)[pairs].all(0)
    if not judged.any() or not len(chance):
        return torch.zeros(len(judged)), 0.0
    p = 1 - torch.searchsorted(chance.sort().values, _likeness(own, pairs)) / len(chance)
    shares = weights[judged] / weights[judged].sum()
    noise = min(1.0, 2 * shares[p > 0.5].sum().item())
    bins = (p * BINS).long().clamp(max=BINS - 1).numpy()
    density = isotonic_regression(BINS * np.bincount(bins, shares, BINS), increasing=False)
    trust = torch.full((len(judged),), 1 - noise)
    trust[judged] = (1 - noise / torch.tensor(density[bins])).clamp(min=0).float()
    return trust, 1 - noise


def _walks(graph: TextGraph) -> Tensor:
    """The three nodes of random walks of two steps, which follow the weights: [3, walks]."""
    adjacency, rng = graph.adjacency(), np.random.default_rng(0)
    before = np.append(0, adjacency.data.cumsum(dtype=np.float64))  # the weight before each entry

    def entries_between(start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
        drawn = rng.uniform(before[start], before[stop], DRAWS)
        return (np.searchsorted(before, drawn, side="right") - 1).clip(start, stop - 1)

    middle, first = graph.edge_index.numpy()[:, entries_between(0, adjacency.nnz)]
    last = adjacency.indices[
        entries_between(adjacency.indptr[middle], adjacency.indptr[middle + 1])
    ]
    return torch.from_numpy(np.stack([first, middle, last]))


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack([first, second])[:, first != second]


def _share_linked(graph: TextGraph, pairs: Tensor) -> float:
    return are_linked(graph, pairs).sum().item() / max(pairs.shape[1], 1)
