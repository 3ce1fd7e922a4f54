"""GSA: the model judges candidate edges, and the graph is edited."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from llm4gcl_core.augmentation.answers import consult, read_shares, read_verdicts
from llm4gcl_core.augmentation.templates import Prompter
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders import encode_text
from llm4gcl_core.encoders.shallow import TfidfEncoder
from llm4gcl_core.llm import Request
from llm4gcl_core.maths.neighbours import least_similar_neighbours, most_similar_strangers

Pair = tuple[int, int]
Question = tuple[int, list[int]]  # a node, and its candidates
TOKENS_PER_VERDICT = 8


class StructureJob:
    def __init__(self, prompter: Prompter, candidates: int = 20) -> None:
        self.prompter, graph, llm = prompter, prompter.graph, prompter.llm
        self.asked, self.requests = self._plan(encode_text(graph, "shallow"), candidates)
        if graph.features is None and llm.has_stored():
            # Stored answers may be about the candidates of scikit-learn's own choice of words.
            stored = llm.stored(self.requests)
            if not all(stored):
                x = TfidfEncoder(graph.texts, stable=False)(graph.texts)
                asked, requests = self._plan(x, candidates)
                if sum(llm.stored(requests)) > sum(stored):
                    self.asked, self.requests = asked, requests

    def _plan(self, x: Tensor, candidates: int) -> tuple[list[Question], list[Request]]:
        prompter, graph = self.prompter, self.prompter.graph
        near = least_similar_neighbours(graph, x, candidates)
        far = most_similar_strangers(graph, x, candidates)
        # In node order, so that a candidate's place does not tell whether it is linked now.
        asked = [(node, sorted(near[node] + far[node])) for node in range(graph.num_nodes)]
        if prompter.llm.scores_choices:
            pairs = sorted({_pair(node, other) for node, others in asked for other in others})
            asked = [(node, [other]) for node, other in pairs]
            return asked, [prompter.request("gsa_pair", *q, choices=("yes", "no")) for q in asked]
        asked = [(node, others) for node, others in asked if others]
        return asked, [
            prompter.request("gsa", node, others, TOKENS_PER_VERDICT * len(others) + 32)
            for node, others in asked
        ]

    def blind_edits(self, dropped: int, added: int, seed: int) -> TextGraph:
        """The control for the model's judgement: as many edits, drawn from the same candidates."""
        graph, rng = self.prompter.graph, np.random.default_rng(seed)
        edges = _edge_set(graph)
        asked = {_pair(node, other) for node, others in self.asked for other in others}
        votes = []
        for pool, count, linked in ((asked & edges, dropped, False), (asked - edges, added, True)):
            pairs = sorted(pool)
            votes += [(pairs[i], linked) for i in rng.permutation(len(pairs))[:count]]
        return apply_votes(graph, votes)

    def _read(self, position: int, text: str) -> list[bool] | None:
        if self.requests[position].choices:
            return [bool(read_shares(text)[0] > 0.5)]
        return read_verdicts(text, len(self.asked[position][1]))

    def run(self) -> tuple[TextGraph, dict]:
        """The edited graph, and what it took."""
        replies = consult(self.prompter.llm, self.requests, self._read)
        votes = (
            (_pair(node, other), None if verdicts is None else verdicts[place])
            for (node, others), verdicts in zip(self.asked, replies.values, strict=True)
            for place, other in enumerate(others)
        )
        return apply_votes(self.prompter.graph, votes), replies.usage


def _pair(first: int, second: int) -> Pair:
    return (first, second) if first < second else (second, first)


def _edge_set(graph: TextGraph) -> set[Pair]:
    return set(zip(*graph.pairs.tolist(), strict=True))


def apply_votes(graph: TextGraph, votes: Iterable[tuple[Pair, bool | None]]) -> TextGraph:
    """A pair changes only if every end that was asked about it votes for the change.

    An unreadable answer (None) is a vote to leave it.
    """
    edges = _edge_set(graph)
    wanted: set[Pair] = set()
    vetoed: set[Pair] = set()
    for pair, linked in votes:
        (vetoed if linked is None or linked == (pair in edges) else wanted).add(pair)
    return graph.with_edges(np.array(list(edges ^ (wanted - vetoed))).T)


def count_edits(graph: TextGraph, edited: TextGraph) -> tuple[int, int]:
    """How many edges were dropped, and how many added."""
    before, after = _edge_set(graph), _edge_set(edited)
    return len(before - after), len(after - before)


def random_edits(graph: TextGraph, dropped: int, added: int, seed: int) -> TextGraph:
    """The control for GSA as a whole: as many edits, anywhere in the graph."""
    rng, edges = np.random.default_rng(seed), _edge_set(graph)
    added = min(added, graph.num_nodes * (graph.num_nodes - 1) // 2 - len(edges))
    new: set[Pair] = set()
    while len(new) < added:
        drawn = rng.integers(graph.num_nodes, size=(added - len(new), 2)).tolist()
        new |= {_pair(*pair) for pair in drawn if pair[0] != pair[1]} - edges
    kept = graph.pairs[:, rng.permutation(graph.num_edges)[dropped:]]
    return graph.with_edges(torch.cat([kept, torch.tensor(list(new)).long().view(-1, 2).T], dim=1))
