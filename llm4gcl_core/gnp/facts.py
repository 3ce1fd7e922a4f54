"""The baselines that put triples into the prompt as text."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch.nn.functional as F

from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.gnp.retrieval import Retriever

FACTS, SHORTLIST, MAX_FRONTIER = 10, 20, 500


def sentence(retriever: Retriever, triple: int) -> str:
    return "({}, {}, {})".format(*retriever.graph.named(triple))


def _linked(retriever: Retriever, question: Question) -> list[list[int]]:
    texts = f"{question.text}\n{question.context}", *question.options
    asked, *offered = map(retriever.link, texts)
    return [asked, [entity for entities in offered for entity in entities]]


def _by_relevance(retriever: Retriever, triples: np.ndarray, linked: list[list[int]]) -> np.ndarray:
    heads, _, tails = retriever.graph.triples[triples].T
    scores = retriever.relevance(heads, *linked) + retriever.relevance(tails, *linked)
    return triples[np.argsort(-scores, kind="stable")]


def flatten_by_relevance(retriever: Retriever, question: Question) -> list[int]:
    triples = np.unique(np.concatenate([graph.triples for graph in retriever(question)]))
    return _by_relevance(retriever, triples, _linked(retriever, question))[:FACTS].tolist()


def flatten_breadth_first(retriever: Retriever, question: Question) -> list[int]:
    """The retrieved triples, in the order that a walk from the question's entities meets them."""
    touching: dict[int, list[tuple[int, int]]] = {}
    for triple in np.unique(np.concatenate([graph.triples for graph in retriever(question)])):
        head, _, tail = retriever.graph.triples[triple].tolist()
        touching.setdefault(head, []).append((int(triple), tail))
        touching.setdefault(tail, []).append((int(triple), head))
    asked, offered = _linked(retriever, question)
    queue, met = asked + offered, {}
    for entity in queue:
        for triple, other in touching.pop(entity, []):
            met[triple] = True
            queue.append(other)
    return list(met)[:FACTS]


def kaping(retriever: Retriever, question: Question, hops: int) -> list[int]:
    """KAPING (Baek et al., 2023): of the triples near the linked entities, those closest to the
    input as sentences. Entity vectors shortlist them, since a hub has thousands."""
    linked = _linked(retriever, question)
    sources = np.unique(np.array(linked[0] + linked[1], dtype=int))
    if hops == 2:
        near = np.unique(retriever.neighbours(sources))
        sources = np.union1d(
            sources, near[np.argsort(-retriever.relevance(near, *linked))][:MAX_FRONTIER]
        )
    _, triples = retriever.triples_among(np.union1d(sources, retriever.neighbours(sources)))
    triples = triples[np.isin(retriever.graph.triples[triples][:, [0, 2]], sources).any(1)]
    shortlist = _by_relevance(retriever, triples, linked)[:SHORTLIST]
    texts = [" ".join([question.text, *question.options])]
    vectors = F.normalize(retriever.encoder(texts + [sentence(retriever, t) for t in shortlist]))
    return shortlist[(vectors[1:] @ vectors[0]).argsort(descending=True)[:FACTS].tolist()].tolist()


SELECTORS: dict[str, Callable[[Retriever, Question], list[int]]] = {
    "relevance": flatten_by_relevance,
    "breadth_first": flatten_breadth_first,
    "one_hop": partial(kaping, hops=1),
    "two_hops": partial(kaping, hops=2),
}
