"""Questions as a model is given them: their tokens, subgraphs and facts."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch

from llm4gcl_core import runtime
from llm4gcl_core.errors import choose
from llm4gcl_core.gnp.facts import SELECTORS, sentence
from llm4gcl_core.gnp.paths import joining_paths
from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.gnp.reader import Reader
from llm4gcl_core.gnp.retrieval import EMPTY, Retriever, Subgraph
from llm4gcl_core.gnp.variants import Variant
from llm4gcl_core.progress import progress


class Example(NamedTuple):
    question: Question
    tokens: list[int]
    subgraphs: list[Subgraph]
    facts: list[int]


def examples(
    questions: Sequence[Question], retriever: Retriever, reader: Reader, variant: Variant, seed: int
) -> list[Example]:
    select = choose("facts", variant.facts, SELECTORS) if variant.facts else None
    found, graphs = [], subgraphs(questions, retriever, variant, seed)
    for question, own in zip(progress(questions, "reading questions"), graphs, strict=True):
        facts = select(retriever, question) if select else []
        text = " ".join(["Facts:", *(sentence(retriever, t) for t in facts)]) if facts else ""
        tokens = reader.tokenize(question, variant.instruction, text, variant.max_tokens)
        found.append(Example(question, tokens, own, facts))
    return found


def subgraphs(
    questions: Sequence[Question], retriever: Retriever, variant: Variant, seed: int
) -> list[list[Subgraph]]:
    source = variant.subgraphs
    if not source:
        return [[] for _ in questions]
    if source == "none" or (source == "shuffled" and len(questions) < 2):  # nobody to borrow from
        return [[EMPTY] * len(question.options) for question in questions]
    retrieved = (
        joining_paths(retriever, questions) if variant.evidence else map(retriever, questions)
    )
    own = [next(retrieved) for _ in progress(questions, "retrieving subgraphs")]
    if source == "own":
        return own
    if source == "entities":
        return [[graph.without_edges() for graph in graphs] for graphs in own]
    ring = np.random.default_rng(seed).permutation(len(questions))
    lender = dict(zip(ring, np.roll(ring, 1), strict=True))  # never the question itself
    return [
        list(islice(cycle(own[lender[index]]), len(question.options)))
        for index, question in enumerate(questions)
    ]


def answers_of(examples: list[Example]) -> torch.Tensor:
    return torch.tensor([example.question.answer for example in examples], device=runtime.device())


def mixed_batches(examples: list[Example], size: int) -> Iterator[list[Example]]:
    """Random batches whose texts are of like length, to waste little on padding."""
    noisy = torch.tensor([len(e.tokens) for e in examples]) * (1 + 0.2 * torch.rand(len(examples)))
    batches = noisy.argsort().split(size)
    for index in torch.randperm(len(batches)).tolist():
        yield [examples[i] for i in batches[index].tolist()]
