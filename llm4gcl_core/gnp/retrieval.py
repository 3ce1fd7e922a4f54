"""A knowledge graph made ready for look-ups, and the paper's retrieval of subgraphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.encoders.fit import encode_frozen
from llm4gcl_core.encoders.prompts import Prompts
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.linking import Linker
from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.maths.vectors import paired_products

MAX_NODES, QUESTIONS_AT_ONCE = 200, 1024
# An entity's role is the sum of those that apply to it.
IN_QUESTION, IN_OPTION, WORD_IN_QUESTION, WORD_IN_OPTION, ROLES = 1, 2, 4, 8, 16
QUESTION_SIDE, OPTION_SIDE = IN_QUESTION | WORD_IN_QUESTION, IN_OPTION | WORD_IN_OPTION


@dataclass(frozen=True, eq=False)
class Subgraph:
    entities: np.ndarray  # [nodes], linked ones first, then by relevance
    roles: np.ndarray  # [nodes]
    edges: np.ndarray  # [2, edges], as positions in `entities`
    triples: np.ndarray  # [edges], as rows of the knowledge graph's triples
    # Only the evidence encoder reads these two.
    likeness: np.ndarray  # [nodes], to the question
    options_reached: np.ndarray  # [edges], by edges of its kind; 0 for an edge at a bridge

    @staticmethod
    def of(
        entities: np.ndarray, roles: np.ndarray, edges: np.ndarray, triples: np.ndarray
    ) -> "Subgraph":
        unset = np.zeros(len(entities), np.float32), np.zeros(len(triples), np.int8)
        return Subgraph(entities, roles, edges, triples, *unset)

    def without_edges(self) -> "Subgraph":
        """Only the entities that the question and the option name."""
        named = self.roles > 0
        return replace(
            EMPTY,
            entities=self.entities[named],
            roles=self.roles[named],
            likeness=self.likeness[named],
        )


EMPTY = Subgraph.of(*(np.zeros(shape, dtype=np.int32) for shape in (0, 0, (2, 0), 0)))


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

    def meanings(self, questions: Sequence[Question]) -> Iterator[np.ndarray]:
        """Each question's vector, in float32, so that it does not depend on the others."""
        encoder = self.encoder
        if encoder.width != self.vectors.shape[1]:
            raise InputError(
                f"The entities' vectors have {self.vectors.shape[1]} numbers, and those of "
                f"{self.model} have {encoder.width}. Name the model that made them."
            )
        for start in range(0, len(questions), QUESTIONS_AT_ONCE):
            texts = [question.text for question in questions[start : start + QUESTIONS_AT_ONCE]]
            with torch.no_grad():
                vectors = encoder.embed_tokens(encoder.tokenize(texts))
            yield from F.normalize(vectors).cpu().numpy()

    @cached_property
    def _cosines(self) -> tuple[np.ndarray, float, float]:
        """Between the two ends of each triple; and their mean and spread."""
        ends = torch.tensor(self.graph.triples[:, [0, 2]].T).long()
        cosines = paired_products(self.vectors, self.vectors, ends).numpy()
        return cosines, float(cosines.mean()), max(float(cosines.std()), 0.01)

    def closeness(self, triples: np.ndarray) -> np.ndarray:
        """How alike each triple's names are, in standard units: cosines differ by encoder."""
        cosines, mean, spread = self._cosines
        return (cosines[triples] - mean) / spread

    def likeness(self, entities: np.ndarray, meaning: np.ndarray) -> np.ndarray:
        """How like a question's vector each entity's name is, in the units of `closeness`."""
        _, mean, spread = self._cosines
        return (np.einsum("nd,d->n", self.vectors.numpy()[entities], meaning) - mean) / spread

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
        return Subgraph.of(entities, roles, *self.triples_among(entities))

    def triples_among(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        among = self._outgoing[entities][:, entities]
        heads = np.repeat(np.arange(len(entities)), np.diff(among.indptr))
        compact = np.min_scalar_type(len(entities))
        return np.stack([heads, among.indices]).astype(compact), (among.data - 1).astype(np.int32)
