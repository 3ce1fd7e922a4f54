"""Subgraph retrieval: for each option, the linked entities and their common neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.encoders.fit import encode_frozen
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.linking import Linker
from llm4gcl_core.gnp.questions import Question

MAX_NODES = 200
IN_QUESTION, IN_OPTION = 1, 2  # roles; an entity in both has their sum, and any other 0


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
    """

    def __init__(
        self, graph: KnowledgeGraph, model: str = DEFAULT_MODEL, vectors: Tensor | None = None
    ) -> None:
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

    @cached_property
    def link(self) -> Linker:
        return Linker(self.graph.entities)

    @cached_property
    def encoder(self) -> TransformerEncoder:
        return TransformerEncoder(self.model)

    def __call__(self, question: Question) -> list[Subgraph]:
        asked = self.link(f"{question.text}\n{question.context}")
        return [self._subgraph(asked, self.link(option)) for option in question.options]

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
