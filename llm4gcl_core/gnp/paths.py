"""The subgraphs that the evidence encoder reads: what joins each option to its question."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.gnp.retrieval import (
    EMPTY,
    IN_OPTION,
    IN_QUESTION,
    MAX_NODES,
    OPTION_SIDE,
    QUESTION_SIDE,
    WORD_IN_OPTION,
    WORD_IN_QUESTION,
    Retriever,
    Subgraph,
)

MAX_BRIDGES = 12
Roles = dict[int, int]  # for each entity
Kind = tuple[int, int, str] | None  # of an edge: see `_direct_edges`


def joining_paths(retriever: Retriever, questions: Sequence[Question]) -> Iterator[list[Subgraph]]:
    """For each option of each question: the edges, and paths of two edges, to the question."""
    for question, meaning in zip(questions, retriever.meanings(questions), strict=True):
        asked = _roles(
            retriever, f"{question.text}\n{question.context}", IN_QUESTION, WORD_IN_QUESTION
        )
        near_question, from_question = _reach(retriever, asked)
        graphs = []
        for option in question.options:
            offered = _roles(retriever, option, IN_OPTION, WORD_IN_OPTION)
            roles = {e: offered.get(e, 0) + asked.get(e, 0) for e in [*offered, *asked]}
            near_option, from_option = _reach(retriever, offered)
            between, i, j = np.intersect1d(near_question, near_option, True, return_indices=True)
            strength = from_question[i] * from_option[j] / np.sqrt(retriever.degrees[between])
            bridges = (e for e in between[np.argsort(-strength, kind="stable")] if e not in roles)
            roles |= dict.fromkeys(islice(bridges, MAX_BRIDGES), 0)
            graphs.append(_across_sides(retriever, roles, meaning))
        yield _with_options_reached(retriever, graphs)


def _roles(retriever: Retriever, text: str, of_matches: int, of_words: int) -> Roles:
    matches, words = retriever.link.with_words(text)
    roles = dict.fromkeys(matches, of_matches) | dict.fromkeys(words, of_words)
    return dict(islice(roles.items(), MAX_NODES))


def _reach(retriever: Retriever, entities: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """Their neighbours, and how strongly each is reached. A hub's edges count for less."""
    sources = np.fromiter(entities, int)
    near, places = np.unique(retriever.neighbours(sources), return_inverse=True)
    degrees = retriever.degrees[sources]
    return near, np.bincount(places, np.repeat(degrees, degrees) ** -0.5, len(near))


def _across_sides(retriever: Retriever, roles: Roles, meaning: np.ndarray) -> Subgraph:
    """Without the edges inside the question, the option or the bridges."""
    if not roles:
        return EMPTY
    entities, role = np.fromiter(roles, np.int32), np.fromiter(roles.values(), np.int8)
    side = np.select([role & OPTION_SIDE > 0, role & QUESTION_SIDE > 0], [2, 1], 0)
    edges, triples = retriever.triples_among(entities)
    across = side[edges[0]] != side[edges[1]]
    graph = Subgraph.of(entities, role, edges[:, across], triples[across])
    return replace(graph, likeness=retriever.likeness(entities, meaning))


def _with_options_reached(retriever: Retriever, graphs: list[Subgraph]) -> list[Subgraph]:
    """Count the options that one entity of the question reaches by one relation and direction."""
    kinds = [_direct_edges(retriever, graph) for graph in graphs]
    options_with: Counter[Kind] = Counter(
        kind for of_option in kinds for kind in set(of_option) if kind
    )
    return [
        replace(graph, options_reached=np.array([options_with[k] for k in of_option], np.int8))
        for graph, of_option in zip(graphs, kinds, strict=True)
    ]


def _direct_edges(retriever: Retriever, graph: Subgraph) -> list[Kind]:
    """Each edge's entity in the question, its relation, and its direction. None at a bridge."""
    kinds: list[Kind] = []
    triples, ends = retriever.graph.triples[graph.triples], graph.roles[graph.edges].T
    for (head, relation, tail), roles in zip(triples.tolist(), ends.tolist(), strict=True):
        if not all(roles):
            kinds.append(None)
        elif roles[0] & OPTION_SIDE:
            kinds.append((tail, relation, "from the option"))
        else:
            kinds.append((head, relation, "to the option"))
    return kinds
