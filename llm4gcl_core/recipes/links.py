"""A link predictor that learns from the graph's own edges."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data.edge_splits import random_non_edges, split_edges
from llm4gcl_core.evaluation.links import held_out_scores, summary
from llm4gcl_core.maths.neighbours import as_matrix, most_similar_strangers, strongest
from llm4gcl_core.maths.pairs import (
    HEURISTICS,
    adamic_adar,
    at_both_ends,
    in_parts,
    overlap_of,
    product_of,
    three_steps_of,
)
from llm4gcl_core.maths.smoothing import averaging
from llm4gcl_core.progress import progress
from llm4gcl_core.recipes.space import Space, canonical_order

EXAMPLES, NEGATIVES = 5000, 10  # hidden edges to learn from, at most; and random pairs for each
REPORTED = 500  # hidden edges to report on, at most
FOLLOWED = 16  # of each node's edges, in longer paths, so that hubs cost no more than others
ALL_PAIRS_UP_TO, CANDIDATES = 5000, 50  # nodes; and for each node of a larger graph, of each kind


class Evidence:
    """What speaks for a link between two nodes. Call it as a `Scorer`; signs are the last axis."""

    def __init__(self, space: Space) -> None:
        adjacency = space.graph.adjacency()
        scale = sp.diags_array(1 / np.sqrt(adjacency.sum(1) + 1))
        steps = sp.csr_array(scale @ adjacency @ scale)
        self.few_steps = strongest(steps, FOLLOWED)
        near, region = space.vectors.tensor_split([space.own.shape[1]], dim=1)
        near, region, own = F.normalize(near), F.normalize(region), space.own
        around = F.normalize(averaging(adjacency) @ own)
        self.likenesses = [
            *(product_of(x, x) for x in (own, near, region)),
            overlap_of(space.tfidf),
        ]
        self.to_neighbours = product_of(own, around), product_of(around, own)
        self.common = adamic_adar(space.graph)
        self.two_steps = overlap_of(steps)
        self.three_steps = three_steps_of(self.few_steps)
        self.sizes = space.graph.degrees.float().log1p()

    def __call__(self, *ends: Any) -> Tensor:
        likenesses = [likeness(*ends) for likeness in self.likenesses]
        forth, back = (likeness(*ends) for likeness in self.to_neighbours)
        first, second = at_both_ends(self.sizes, *ends)
        smaller, larger = first.minimum(second), first.maximum(second)
        signs = [
            *likenesses,
            forth.minimum(back),
            forth.maximum(back),
            self.common(*ends).log1p(),
            (100 * self.two_steps(*ends)).log1p(),
            (1000 * self.three_steps(*ends)).log1p(),
            smaller,
            larger,
            (smaller == 0).float(),
        ]
        return torch.stack(signs, dim=-1)


class Links:
    """A logistic regression over the `Evidence`. Call it as a `Scorer`, for log odds.

    `learnt` holds its weights, and in `held_out` how it and the heuristics did on hidden edges.
    """

    def __init__(self, space: Space, learnt: dict[str, Any] | None = None) -> None:
        self.learnt = learnt or _link_weights(space)
        self.space, self.evidence = space, Evidence(space)
        self.weights = torch.tensor(self.learnt["weights"])

    def __call__(self, first: Tensor, second: Tensor | None) -> Tensor:
        return self.evidence(first, second) @ self.weights + self.learnt["bias"]

    def best(self, count: int) -> tuple[Tensor, Tensor]:
        """Each node's `count` likeliest new links, best first: the pairs, and their log odds."""
        pairs, scores = [], []
        for candidates in self._candidates(count):
            odds = in_parts(self, candidates)
            order = torch.from_numpy(np.lexsort((-odds.numpy(), candidates[0].numpy())))
            sources = candidates[0, order]
            kept = order[torch.arange(len(order)) - torch.searchsorted(sources, sources) < count]
            pairs.append(candidates[:, kept])
            scores.append(odds[kept])
        return torch.cat(pairs, dim=1), torch.cat(scores)

    def _candidates(self, count: int) -> Iterator[Tensor]:
        """Pairs that are not linked, for one block of sources after another."""
        graph, few = self.space.graph, self.evidence.few_steps
        taken = graph.adjacency().sign() + sp.eye_array(graph.num_nodes, format="csr")
        each, small = max(CANDIDATES, 2 * count), graph.num_nodes <= ALL_PAIRS_UP_TO
        if not small:
            alike = as_matrix(most_similar_strangers(graph, self.space.vectors, each))
        for block in progress(torch.arange(graph.num_nodes).split(256), "suggesting links"):
            rows = block.numpy()
            if small:
                found = self._best_of_all(block, taken[rows], count)
            else:
                reached = _without(few[rows] @ few, taken[rows])
                found = alike[rows] + strongest(reached, each) + self._hubs(taken[rows], count)
            sources, targets = torch.tensor(np.stack(found.nonzero())).long()
            yield torch.stack([block[sources], targets])

    def _best_of_all(self, block: Tensor, taken: sp.csr_array, count: int) -> np.ndarray:
        scores = self(block, None)
        scores[taken.nonzero()] = -torch.inf
        best = scores.topk(min(count, scores.shape[1]))
        marks = torch.zeros_like(scores, dtype=torch.bool)
        return marks.scatter_(1, best.indices, best.values.isfinite()).numpy()

    def _hubs(self, taken: sp.csr_array, count: int) -> sp.csr_array:
        """For each row, the `count` best-linked nodes that are not taken."""
        sizes = self.evidence.sizes
        enough = count + int(taken.count_nonzero(1).max())
        hubs = sizes.topk(min(len(sizes), enough)).indices.numpy()
        row = sp.csr_array((sizes.numpy()[hubs] + 1, hubs, [0, len(hubs)]), (1, len(sizes)))
        return strongest(_without(row[np.zeros(taken.shape[0], dtype=int)], taken), count)


def _without(scores: sp.csr_array, taken: sp.csr_array) -> sp.csr_array:
    return scores - scores.multiply(taken)


@stage(space=lambda space: (type(space), without_labels(space.graph), space.own))
def _link_weights(space: Space) -> dict[str, Any]:
    """Hide some edges, and embed without them. Learn to find most of them; report on the rest."""
    graph = space.graph
    order = canonical_order(graph)
    hidden = split_edges(graph.subgraph(order))
    seen = graph.with_edges(order[hidden.train.pairs])
    evidence = Evidence(space.with_edges_of(seen))

    examples = order[hidden.test[:, :EXAMPLES]]
    strangers = order[random_non_edges(hidden.whole, NEGATIVES * examples.shape[1], seed=2)]
    signs = in_parts(evidence, torch.cat([examples, strangers], dim=1)).double()
    is_edge = torch.arange(len(signs)) < examples.shape[1]
    centre, spread = signs.mean(0), signs.std(0).clamp(min=1e-3)
    fitted = LogisticRegression(max_iter=1000).fit((signs - centre) / spread, is_edge)
    weights = torch.from_numpy(fitted.coef_[0]) / spread
    # The bias is that for as many edges as random pairs.
    bias = fitted.intercept_[0] - weights @ centre + np.log(strangers.shape[1] / examples.shape[1])

    scorers = {
        "model": lambda *ends: evidence(*ends) @ weights.float(),
        **{name: heuristic(seen) for name, heuristic in HEURISTICS.items()},
    }
    tested = order[hidden.val[:, :REPORTED]]
    held_out = {
        name: {**summary(*held_out_scores(graph, tested, scorer, 0)), "edges": tested.shape[1]}
        for name, scorer in scorers.items()
    }
    return {"weights": weights.tolist(), "bias": bias.item(), "held_out": held_out}
