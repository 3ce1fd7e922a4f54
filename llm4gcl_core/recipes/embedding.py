"""`embed`: the recommended embedding. No labels, no LLM, no training and no settings."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.isotonic import isotonic_regression
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.fit import require_text
from llm4gcl_core.encoders.shallow import vectoriser, words
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.neighbours import most_similar_strangers
from llm4gcl_core.maths.smoothing import personalised_pagerank
from llm4gcl_core.maths.vectors import standardised

READ_TOKENS = 80  # the text encoder takes most of the time, and the topics cover the rest of a text
VOCABULARY, TOPICS, TOPIC_WEIGHT = 20_000, 128, 0.7
SIMILAR, SIMILAR_WEIGHT = 10, 0.3
RANDOM_PAIRS, BINS = 20_000, 20


def embed(
    graph: TextGraph, model: str | Path = DEFAULT_MODEL, max_tokens: int = READ_TOKENS
) -> Tensor:
    """A float32 vector for each node, from its text and the edges that its text bears out.

    Sentence embeddings are joined with TF-IDF topics, then smoothed over the graph. Each edge
    counts as much as it looks better than a random one, so a useless graph is ignored. Last, each
    node takes a share from the nodes with the most similar texts.

    Args:
        max_tokens: how much of each text the sentence encoder reads. TF-IDF reads all of it.
    """
    encoder = TransformerEncoder(model, max_tokens=max_tokens)
    require_feasible(graph, encoder)
    return embed_features(graph, encoder(graph.texts))


def require_feasible(graph: TextGraph, encoder: TransformerEncoder) -> None:
    """Refuse before the texts are embedded, which can take hours."""
    require_text(graph)
    runtime.require_memory(
        1e9 + 24 * graph.num_nodes * (encoder.width + TOPICS) + 200 * graph.num_edges,
        f"Embedding {graph.num_nodes:,} nodes",
        "Use a model with narrower vectors, or a part of the graph.",
    )


def embed_features(graph: TextGraph, x: Tensor) -> Tensor:
    """`embed`, from sentence embeddings that you already have."""
    joined = with_topics(graph, x)
    return with_similar(graph, joined, Smoother(graph, joined)(joined))


def with_topics(graph: TextGraph, x: Tensor) -> Tensor:
    parts = [standardised(graph.check_rows(x).cpu())]
    if any(map(words, graph.texts)):
        tfidf = vectoriser(VOCABULARY).fit_transform(graph.texts)
        left, sizes, _ = randomized_svd(tfidf, min(TOPICS, *tfidf.shape), n_iter=3, random_state=0)
        parts.append(TOPIC_WEIGHT * standardised(torch.tensor(left * sizes)))
    return F.normalize(torch.cat(parts, dim=1))


def with_similar(graph: TextGraph, x: Tensor, z: Tensor) -> Tensor:
    """`z`, moved toward the nodes that are most alike in `x` and not yet linked."""
    rows = most_similar_strangers(graph, x, SIMILAR)
    similar = torch.tensor([other for row in rows for other in row], dtype=torch.long)
    starts = torch.tensor([0, *map(len, rows[:-1])]).cumsum(0)
    z = standardised(z)
    return F.normalize(z.lerp(F.normalize(F.embedding_bag(similar, z, starts)), SIMILAR_WEIGHT))


class Smoother:
    """Personalised PageRank over trusted edges. The more edges are noise, the less it smooths."""

    def __init__(self, graph: TextGraph, x: Tensor) -> None:
        trust, self.noise = edge_trust(graph, x)
        edges = Edges(graph)
        self.adjacency = edges.weighted(trust.square().to(edges.pairs.device))

    def __call__(self, x: Tensor) -> Tensor:
        return personalised_pagerank(self.adjacency, x, restart=0.1 + 0.7 * self.noise)


def edge_trust(graph: TextGraph, x: Tensor) -> tuple[Tensor, float]:
    """For each of `graph.pairs`, the chance that it is not random; and the share that is.

    This is a local false discovery rate. An edge's p-value is the share of random pairs that are
    more alike than its ends. Random edges have uniform p-values, so those above 0.5 tell how many
    there are. The random pairs are drawn by degree, or hubs with typical texts would look trusted.
    """
    if not graph.num_edges:
        return torch.zeros(0), 1.0

    def similarity(pairs: Tensor) -> Tensor:
        return torch.cat([(x[a] * x[b]).sum(1) for a, b in pairs.split(RANDOM_PAIRS, dim=1)])

    draws = torch.randint(
        2 * graph.num_edges, (2, RANDOM_PAIRS), generator=torch.Generator().manual_seed(0)
    )
    chance = similarity(graph.edge_index[0, draws]).sort().values
    p = 1 - torch.searchsorted(chance, similarity(graph.pairs)) / RANDOM_PAIRS
    noise = min(1.0, 2 * (p > 0.5).double().mean().item())
    bins = (p * BINS).long().clamp(max=BINS - 1)
    density = isotonic_regression(
        np.bincount(bins, minlength=BINS) * BINS / len(p), increasing=False
    )
    return (1 - noise / torch.tensor(density[bins.numpy()])).clamp(min=0).float(), noise
