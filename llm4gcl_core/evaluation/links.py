"""Link prediction: how a scorer ranks the edges that were held out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llm4gcl_core import provenance
from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.edge_splits import EdgeSplit, edge_numbers, random_non_edges
from llm4gcl_core.errors import choose
from llm4gcl_core.maths.pairs import HEURISTICS, Scorer, in_parts, product_of
from llm4gcl_core.maths.vectors import standardised

RANKED = 1000  # held-out edges, at most, that are ranked among all nodes
SCORES_AT_ONCE = 2**21


def evaluate_links(edges: EdgeSplit, scorer: Any, outcomes: bool = False) -> pd.DataFrame:
    """One row, in percent: `auc`, `mrr` and `hits_at_10`, and the same with `val_` before them.

    AUC sets the held-out edges against as many random pairs, which flatters. MRR and Hits@10
    rank an edge's second end among all nodes that its first end is not linked to.

    Args:
        edges: from `split_edges`.
        scorer: made from `edges.train` alone. Vectors, to be compared by their cosine; a fitted
            `Embedder`'s `links`; "adamic_adar" or "degree_product"; or any `Scorer`.
        outcomes: add `outcomes` (for AUC) and `reciprocal_ranks`, with a score for each of the
            graph's edges and NaN where it was not tested. In a sweep, they always are.
    """
    if isinstance(scorer, str):
        scorer = choose("heuristic", scorer, HEURISTICS)(edges.train)
    elif not callable(scorer):
        z = standardised(edges.train.check_rows(scorer).cpu())
        scorer = product_of(z, z)
    graph = edges.whole
    provenance.note("evaluate_links", graph=graph.name, held_out=edges.test.shape[1])
    val = summary(*held_out_scores(graph, edges.val, scorer, edges.seed + 1))
    outranked, ranks = held_out_scores(graph, edges.test, scorer, edges.seed)
    row: dict[str, Any] = {"split": edges.seed, **summary(outranked, ranks)}
    row |= {f"val_{name}": value for name, value in val.items()}
    if outcomes or provenance.is_recording():
        numbers = edge_numbers(graph, edges.test).numpy()
        for name, scores in (("outcomes", outranked), ("reciprocal_ranks", 1 / ranks)):
            row[name] = np.full(graph.num_edges, np.nan, dtype=np.float16)
            row[name][numbers[: len(scores)]] = scores.numpy()
    return pd.DataFrame([row])


def held_out_scores(
    graph: TextGraph, held_out: Tensor, scorer: Scorer, seed: int
) -> tuple[Tensor, Tensor]:
    """For each held-out edge of `graph`, the share of random pairs that it outranks; and for
    the first `RANKED`, its rank among all nodes. A tie counts half."""
    strangers = random_non_edges(graph, max(held_out.shape[1], 1000), seed)
    chance, scores = in_parts(scorer, strangers).sort().values, in_parts(scorer, held_out)
    below, up_to = (torch.searchsorted(chance, scores, right=right) for right in (False, True))
    ranks = torch.cat(list(_ranks(graph, held_out[:, :RANKED], scorer)))
    return (below + up_to) / (2 * len(chance)), ranks


def summary(outranked: Tensor, ranks: Tensor) -> dict[str, float]:
    means = {"auc": outranked, "mrr": 1 / ranks, "hits_at_10": ranks <= 10}
    return {name: 100 * scores.double().mean().item() for name, scores in means.items()}


def _ranks(graph: TextGraph, held_out: Tensor, scorer: Scorer) -> Iterator[Tensor]:
    adjacency = graph.adjacency()
    for first, second in held_out.split(max(1, SCORES_AT_ONCE // graph.num_nodes), dim=1):
        scores, rows = scorer(first, None), torch.arange(len(first))
        own = scores[rows, second, None]
        scores[adjacency[first.numpy()].nonzero()] = -torch.inf
        scores[rows, first] = -torch.inf
        yield 1 + (scores > own).sum(1) + (scores == own).sum(1) / 2
