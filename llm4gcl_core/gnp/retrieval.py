"""Subgraph retrieval: for each option, the linked entities and those that join them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import scipy.sparse as sp
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.encoders.fit import encode_frozen
from llm4gcl_core.encoders.prompts import Prompts
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.linking import Linker
from llm4gcl_core.gnp.questions import Question

MAX_NODES, MAX_BRIDGES = 200, 12
# An entity's role is the sum of those that apply to it.
IN_QUESTION, IN_OPTION, WORD_IN_QUESTION, WORD_IN_OPTION, ROLES = 1, 2, 4, 8, 16
QUESTION_SIDE, OPTION_SIDE = IN_QUESTION | WORD_IN_QUESTION, IN_OPTION | WORD_IN_OPTION


@dataclass(frozen=True, eq=False)
class Subgraph:
    entities: np.ndarray  # [nodes], linked ones first, then by relevance
    roles: np.ndarray  # [nodes]
    edges: np.ndarray  # [2, edges], as positions in `entities`
    triples: np.ndarray  # [edges], as rows of the knowledge graph's triples


EMPTY = Subgraph(*(np.zeros(shape, dtype=np.int32) for shape in (0, 0, (2, 0), 0)))


class Retriever:
    """A knowledge graph, with a frozen vector for each entity's name.

    Pass `vectors` to reuse them: embedding the names is the slow part of setting it up.
    `prompted=False` is for the vectors of format 1, made with only a model's default prompt.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        model: str = DEFAULT_MODEL,
        vectors: Tensor | None = None,
        prompted: bool = True,
    ) -> None:
        self.prompted = prompted
        self.graph, self.model, count = graph, model, len(graph.entities)
        if vectors is not None and len(vectors) != count:
            raise InputError(f"Expected a vector for each of {count} entities, not {len(vectors)}.")
        self.vectors = F.normalize(
            encode_frozen(graph.entities, model) if vectors is None else vectors
        )
        heads, _, tails = graph.triples.T
        order = np.argsort(heads, kind="stable")
        offsets = np.searchsorted(heads[order], np.arange(count + 1))
        # Built from its parts, so that two relations between the same pair stay two entries.
        self._outgoing = sp.csr_array((order + 1, tails[order], offsets), shape=(count, count))
        linked = sp.csr_array((np.ones(len(heads), dtype=bool), (heads, tails)), (count, count))
        self._neighbours = linked + linked.T
        self.degrees = np.diff(self._neighbours.indptr)

    @cached_property
    def link(self) -> Linker:
        return Linker(self.graph.entities)

    @cached_property
    def encoder(self) -> TransformerEncoder:
        encoder = TransformerEncoder(self.model)
        if not self.prompted:
            encoder.set_prompts(Prompts(encoder.default_prompt, encoder.default_prompt))
        return encoder

    def __call__(self, question: Question) -> list[Subgraph]:
        """The paper's subgraphs: the linked entities, and the common neighbours of any two."""
        asked = self.link(f"{question.text}\n{question.context}")
        return [self._subgraph(asked, self.link(option)) for option in question.options]

    def evidence(self, question: Question) -> list[Subgraph]:
        """For each option, only what joins it to the question: edges, and paths of two edges."""
        asked = self._roles(f"{question.text}\n{question.context}", IN_QUESTION, WORD_IN_QUESTION)
        near_question, from_question = self._reach(asked)
        subgraphs = []
        for option in question.options:
            offered = self._roles(option, IN_OPTION, WORD_IN_OPTION)
            roles = {e: offered.get(e, 0) + asked.get(e, 0) for e in [*offered, *asked]}
            near_option, from_option = self._reach(offered)
            between, i, j = np.intersect1d(near_question, near_option, True, return_indices=True)
            strength = from_question[i] * from_option[j] / np.sqrt(self.degrees[between])
            bridges = (e for e in between[np.argsort(-strength, kind="stable")] if e not in roles)
            subgraphs.append(self._joining(roles | dict.fromkeys(islice(bridges, MAX_BRIDGES), 0)))
        return subgraphs

    def _roles(self, text: str, of_matches: int, of_words: int) -> dict[int, int]:
        matches, words = self.link.with_words(text)
        roles = dict.fromkeys(matches, of_matches) | dict.fromkeys(words, of_words)
        return dict(islice(roles.items(), MAX_NODES))

    def _reach(self, entities: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Their neighbours, and how strongly each is reached. A hub's edges count for less."""
        sources = np.fromiter(entities, int)
        near, places = np.unique(self.neighbours(sources), return_inverse=True)
        degrees = self.degrees[sources]
        return near, np.bincount(places, np.repeat(degrees, degrees) ** -0.5, len(near))

    def _joining(self, roles: dict[int, int]) -> Subgraph:
        """Without the edges inside the question, the option or the bridges."""
        if not roles:
            return EMPTY
        entities, role = np.fromiter(roles, np.int32), np.fromiter(roles.values(), np.int8)
        side = np.select([role & OPTION_SIDE > 0, role & QUESTION_SIDE > 0], [2, 1], 0)
        edges, triples = self.triples_among(entities)
        across = side[edges[0]] != side[edges[1]]
        return Subgraph(entities, role, edges[:, across], triples[across])

    def neighbours(self, entities: np.ndarray) -> np.ndarray:
        """The neighbours of each entity, joined: a shared one appears more than once."""
        offsets, indices = self._neighbours.indptr, self._neighbours.indices
        return np.concatenate(
            [indices[:0], *(indices[offsets[e] : offsets[e + 1]] for e in entities)]
        )

    def relevance(self, entities: np.ndarray, *groups: list[int]) -> np.ndarray:
        """Similarity to the linked entities, in which each group counts equally."""
        vectors = self.vectors.numpy()
        query = sum((vectors[group].mean(0) for group in groups if group), 0 * vectors[0])
        return np.einsum("nd,d->n", vectors[entities], query)  # BLAS threads cost more than this

    def _subgraph(self, asked: list[int], offered: list[int]) -> Subgraph:
        linked = np.array(list(dict.fromkeys(offered + asked))[:MAX_NODES], dtype=np.int32)
        if not len(linked):
            return EMPTY
        near, counts = np.unique(self.neighbours(linked), return_counts=True)
        common = np.setdiff1d(near[counts > 1], linked, assume_unique=True)
        ranked = common[np.argsort(-self.relevance(common, asked, offered), kind="stable")]
        entities = np.concatenate([linked, ranked])[:MAX_NODES].astype(np.int32)
        roles = np.zeros(len(entities), dtype=np.int8)
        roles[: len(linked)] = [
            IN_QUESTION * (e in asked) + IN_OPTION * (e in offered) for e in linked.tolist()
        ]
        return Subgraph(entities, roles, *self.triples_among(entities))

    def triples_among(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        among = self._outgoing[entities][:, entities]
        heads = np.repeat(np.arange(len(entities)), np.diff(among.indptr))
        compact = np.min_scalar_type(len(entities))
        return np.stack([heads, among.indices]).astype(compact), (among.data - 1).astype(np.int32)
