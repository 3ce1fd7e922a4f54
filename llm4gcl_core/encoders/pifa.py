"""PIFA: the features that GIANT clusters nodes by."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from llm4gcl_core.data import TextGraph

WIDTH, FIT_TEXTS, MAX_CHARACTERS = 128, 10_000, 5000


def pifa(graph: TextGraph, rng: np.random.Generator, rounds: int = 0) -> np.ndarray:
    """Row-normalised A^T TF-IDF: each node is described by the texts that link to it.

    TF-IDF (word 1-2-grams, character 3-grams) is first projected on its main directions. The
    full product would be dense around hubs. Each of `rounds` then averages a node with its
    neighbours, which makes for cleaner clusters where nodes have few edges.
    """
    texts = [text[:MAX_CHARACTERS] for text in graph.texts]
    shared = {"sublinear_tf": True, "dtype": np.float32, "max_features": 30_000}
    tfidf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), **shared),
    )
    sample = tfidf.fit_transform([texts[i] for i in rng.permutation(len(texts))[:FIT_TEXTS]])
    directions = randomized_svd(sample, min(WIDTH, *sample.shape), n_iter=2, random_state=0)[2].T
    chunks = range(0, len(texts), FIT_TEXTS)
    reduced = np.vstack([tfidf.transform(texts[i : i + FIT_TEXTS]) @ directions for i in chunks])
    adjacency = graph.adjacency()
    described = normalize(adjacency @ reduced)
    for _ in range(rounds):
        described = normalize(described + normalize(adjacency @ described))
    return described
