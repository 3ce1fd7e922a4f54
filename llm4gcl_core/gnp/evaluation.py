"""`evaluate`: train a method on a set of questions, and score it."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from llm4gcl_core import provenance
from llm4gcl_core.cache import stage
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL
from llm4gcl_core.gnp.answerer import Answerer
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.question_sets import BENCHMARKS
from llm4gcl_core.gnp.questions import QuestionSet
from llm4gcl_core.gnp.reader import DEFAULT_LLM
from llm4gcl_core.gnp.retrieval import Retriever
from llm4gcl_core.gnp.variants import Variant, make_variant
from llm4gcl_core.pretrained import revision


def evaluate(
    questions: QuestionSet,
    graph: KnowledgeGraph,
    method: str = "gnp",
    llm: str = DEFAULT_LLM,
    seed: int = 0,
    model: str = DEFAULT_MODEL,
    **settings: Any,
) -> pd.DataFrame:
    """One row: `accuracy`, `val_accuracy`, and `outcomes` with 1 or 0 for each test question.

    Args:
        model: the text encoder of the entities' names.
        settings: as `Answerer` takes them.
    """
    variant = make_variant(method, **settings)
    sizes = {"train_questions": len(questions.train), "test_questions": len(questions.test)}
    provenance.note("gnp", method=method, seed=seed, **sizes, **vars(variant))
    provenance.note("reader", model=llm, revision=revision(llm))
    provenance.note("entities", knowledge_graph=graph.name, model=model, revision=revision(model))
    validation, scores = _answers(questions, graph, method, variant, llm, model, seed)
    right = scores.argmax(1).numpy() == [question.answer for question in questions.test]
    row = {"accuracy": 100 * right.mean(), "val_accuracy": validation}
    return pd.DataFrame([row | sizes | {"outcomes": right.astype(np.float16)}])


@stage(llm=revision, model=revision)
def _answers(
    questions: QuestionSet,
    graph: KnowledgeGraph,
    method: str,
    variant: Variant,
    llm: str,
    model: str,
    seed: int,
) -> tuple[float, Tensor]:
    """The validation accuracy, and each test question's probabilities."""
    answerer = Answerer(Retriever(graph, model), method, llm, seed, **vars(variant))
    answerer.train(questions.train, questions.val)
    return answerer.evaluate(questions.val), answerer.scores(questions.test)


def usual_knowledge_graph(questions: str) -> str:
    """The name of the knowledge graph that a benchmark is linked to; ConceptNet for any other."""
    return BENCHMARKS[questions].knowledge_graph if questions in BENCHMARKS else "conceptnet"
