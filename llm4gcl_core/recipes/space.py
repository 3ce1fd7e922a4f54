"""From a graph and its sentence vectors to the recommended embedding."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.edge_splits import edge_numbers
from llm4gcl_core.encoders.fit import require_text
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.neighbours import as_matrix, most_similar_strangers
from llm4gcl_core.maths.smoothing import averaging, filled, personalised_pagerank
from llm4gcl_core.maths.vectors import normalise_, principal_axes
from llm4gcl_core.progress import progress
from llm4gcl_core.recipes.features import TOPICS, Features, Words, has_text
from llm4gcl_core.recipes.placing import SIMILAR, Mixture
from llm4gcl_core.recipes.sentences import Budget
from llm4gcl_core.recipes.trust import Trust, judge_edges

SIMILAR_WEIGHT = 0.35
REGION_STEPS, REGION_WIDTH = 10, 128
REGION_WEIGHTS = 0.8, 2.2  # beside long texts, and beside none
HALF_BRIEF = 5  # the words in a text that is halfway between those two
OPPOSITES_WEIGHT = 0.8
TFIDF_PARTS = "tfidf_values", "tfidf_words", "tfidf_starts"

Parts: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Space:
    """A graph's embedding, with what it was made from."""

    graph: TextGraph
    features: Features
    tfidf: sp.csr_array  # [nodes, words]
    own: Tensor  # each node's unsmoothed features; its neighbours', if it has no text
    trust: Trust
    vectors: Tensor
    mixture: Mixture  # how new nodes are placed

    @staticmethod
    def from_parts(graph: TextGraph, parts: Parts) -> "Space":
        words = Words(**{field.name: parts[field.name] for field in fields(Words)})
        features = Features(words, parts["sentence_centre"], parts["stand_in"])
        layout = tuple(parts[name].numpy() for name in TFIDF_PARTS)
        tfidf = sp.csr_array(layout, shape=(graph.num_nodes, len(words.vocabulary)))
        trust = Trust(parts["edge_trust"], parts["trusted_share"], parts["opposites"])
        mixture = Mixture(parts["mixture"], parts["region_axes"])
        return Space(graph, features, tfidf, parts["own"], trust, parts["vectors"], mixture)

    def parts(self) -> Parts:
        """All but the graph, as tensors, numbers and strings: for the cache and for saving."""
        layout = self.tfidf.data, self.tfidf.indices, self.tfidf.indptr
        return {
            **{field.name: getattr(self.features.words, field.name) for field in fields(Words)},
            "sentence_centre": self.features.sentence_centre,
            "stand_in": self.features.stand_in,
            **dict(zip(TFIDF_PARTS, map(torch.from_numpy, layout), strict=True)),
            "edge_trust": self.trust.edges,
            "trusted_share": self.trust.share,
            "opposites": self.trust.opposites,
            "own": self.own,
            "vectors": self.vectors,
            "mixture": self.mixture.weights,
            "region_axes": self.mixture.axes,
        }

    def smooth(self, signal: Tensor) -> Tensor:
        """Any [nodes, k] signal from the texts, smoothed as the features are."""
        signal = filled(self.graph.adjacency(), signal, has_text(self.graph.texts))
        return _smoothed(self.graph, self.trust, signal)

    def with_edges_of(self, graph: TextGraph) -> "Space":
        """The same texts, embedded as if these were their edges."""
        order = canonical_order(graph)
        written = (self.own * has_text(graph.texts)[:, None])[order]
        return _from_features(graph, order, self.features, self.tfidf[order.numpy()], written)


def require_feasible(graph: TextGraph, width: int) -> None:
    """Refuse before the texts are embedded, which can take hours."""
    require_text(graph)
    runtime.require_memory(
        1e9 + 20 * graph.num_nodes * (width + TOPICS) + 200 * graph.num_edges,
        f"Embedding {graph.num_nodes:,} nodes",
        "Use a model with narrower vectors, or a part of the graph.",
    )


def fit_space(graph: TextGraph, x: Tensor | Budget) -> Space:
    """Each node's vector joins its near surroundings with its wider region.

    Near: its features, smoothed over the edges as far as each is trusted, with a share from the
    most similar texts. Region: ten rounds of plain averaging. The region counts for more, the
    better the edges and the shorter the texts.

    Args:
        x: the sentence vectors, or the budget to make them on.
    """
    require_text(graph)
    x = x if isinstance(x, Budget) else graph.check_rows(x).cpu()
    return Space.from_parts(graph, _space(graph, x))


@stage(graph=without_labels)
def _space(graph: TextGraph, x: Tensor | Budget) -> Parts:
    order = canonical_order(graph)
    texts = [graph.texts[node] for node in order.tolist()]
    words = Words.fit(texts)
    tfidf = words.tfidf(texts)
    x, stand_in = (
        x.spend(texts, words, tfidf) if isinstance(x, Budget) else (F.normalize(x[order]), None)
    )
    features = Features(words, x[has_text(texts)].mean(0), stand_in)
    own = features(texts, x, tfidf)
    del x
    return _from_features(graph, order, features, tfidf, own).parts()


def _from_features(
    given: TextGraph, order: Tensor, features: Features, tfidf: sp.csr_array, own: Tensor
) -> Space:
    """`tfidf` and `own` come in `order`. `own` is overwritten, since a copy may not fit."""
    graph, brevity = given.subgraph(order), _brevity(tfidf)
    trust = judge_edges(graph, own, brevity)
    normalise_(own.copy_(filled(graph.adjacency(), own, has_text(graph.texts))))

    similar = as_matrix(most_similar_strangers(graph, own, SIMILAR))
    region, axes = _region(graph, own, similar, trust, brevity)
    vectors = normalise_(torch.cat([_near(graph, own, similar, trust), region], dim=1))
    mixture = Mixture.fit(graph, own, similar, vectors, axes)

    back = order.argsort()
    trust = replace(trust, edges=trust.edges[edge_numbers(graph, back[given.pairs])])
    for columns in (*own.split(64, dim=1), *vectors.split(64, dim=1)):
        columns.copy_(columns[back])
    return Space(given, features, tfidf[back.numpy()], own, trust, vectors, mixture)


def canonical_order(graph: TextGraph) -> Tensor:
    """Random draws and ties go by this order, so that the order of the rows changes nothing."""
    keys = list(zip(graph.texts, graph.ids, strict=True))
    return torch.tensor(sorted(range(graph.num_nodes), key=keys.__getitem__))


def _brevity(tfidf: sp.csr_array) -> float:
    """From 0 to 1. Words that are in most texts, or in only one, say nothing of a node's kind."""
    texts_with = np.bincount(tfidf.indices, minlength=tfidf.shape[1])
    telling = (texts_with > 1) & (texts_with < tfidf.shape[0] / 2)
    lengths = (tfidf > 0) @ telling.astype(np.float32)
    return float(np.mean(1 / (1 + (lengths / HALF_BRIEF) ** 2)))


def _smoothed(graph: TextGraph, trust: Trust, signal: Tensor) -> Tensor:
    adjacency = Edges(graph).weighted(trust.edges.square().to(runtime.device()))
    return personalised_pagerank(adjacency, signal, restart=0.8 - 0.7 * trust.share)


def _near(graph: TextGraph, own: Tensor, similar: sp.csr_array, trust: Trust) -> Tensor:
    near = normalise_(_smoothed(graph, trust, own))
    return normalise_(near.lerp_(normalise_(averaging(similar) @ near), SIMILAR_WEIGHT))


def _region(
    graph: TextGraph, own: Tensor, similar: sp.csr_array, trust: Trust, brevity: float
) -> tuple[Tensor, Tensor]:
    """The region's part of each vector, and the axes along which it is given."""
    if trust.opposites > trust.share:
        # Averaging again would mix the kinds, but a node's neighbours still tell what it is.
        region = averaging(graph.adjacency()) @ own
        weight = OPPOSITES_WEIGHT * trust.opposites
    else:
        # Faint links between similar texts join lone nodes and small islands to the rest.
        faint = (similar + similar.T) / (4 * SIMILAR)
        step = averaging(graph.adjacency() + sp.eye_array(graph.num_nodes) + faint)
        region = own
        for _ in progress(range(REGION_STEPS), "averaging over regions"):
            region = normalise_(step @ region)
        weight = trust.share**2 * float(np.interp(brevity, (0, 1), REGION_WEIGHTS))
    placed = region.any(1, keepdim=True)
    region -= region.mean(0)
    axes = principal_axes(region, REGION_WIDTH)
    return weight * F.normalize(region @ axes, eps=1e-4) * placed, axes
