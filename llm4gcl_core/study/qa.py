"""The stages of a question-answering trial, each cached."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch

from llm4gcl_core import gnp
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.evaluation.paired import estimate
from llm4gcl_core.gnp.question_sets import BENCHMARKS
from llm4gcl_core.gnp.retrieval import IN_OPTION, IN_QUESTION
from llm4gcl_core.gnp.variants import make_variant
from llm4gcl_core.pretrained import revision
from llm4gcl_core.study.cache import Tensors, cached, fingerprint
from llm4gcl_core.study.settings import Settings
from llm4gcl_core.study.trial import QATrial

TEXT_CODE = ("encoders/transformer.py", "pretrained.py")
CODE = ("gnp/", "methods/layers.py", "methods/sparse.py", *TEXT_CODE)
DRAWN_NODES = 10
_retrievers: dict[str, gnp.Retriever] = {}  # the last one, which the next trial usually shares


@dataclass(frozen=True)
class Benchmark:
    """Questions, with the knowledge graph that they are linked to."""

    questions: gnp.QuestionSet
    graph: gnp.KnowledgeGraph
    encoder: str

    @staticmethod
    def load(dataset: str, settings: Settings) -> "Benchmark":
        usual = BENCHMARKS[dataset].knowledge_graph if dataset in BENCHMARKS else "conceptnet"
        source = usual if usual == "hpo" else settings.knowledge_graph or usual
        questions = gnp.load_questions(dataset).capped(
            settings.train_questions, settings.test_questions
        )
        return Benchmark(questions, gnp.load_knowledge_graph(source), settings.model)

    def retriever(self) -> gnp.Retriever:
        def embed() -> Tensors:
            return {"vectors": TransformerEncoder(self.encoder)(self.graph.entities)}

        inputs = [self.graph.entities, revision(self.encoder)]
        key = fingerprint([self.graph, inputs])
        if key not in _retrievers:
            vectors = cached("entities", TEXT_CODE, inputs, embed)[0]["vectors"]
            _retrievers.clear()
            _retrievers[key] = gnp.Retriever(self.graph, self.encoder, vectors)
        return _retrievers[key]


def run_qa(job: tuple[QATrial, Benchmark, Settings]) -> pd.DataFrame:
    trial, benchmark, settings = job
    questions = benchmark.questions
    layers = {"gnn_layers": trial.gnn_layers, "pooling_layers": trial.pooling_layers}
    options = settings.gnp_options | {name: n for name, n in layers.items() if n is not None}
    variant = make_variant(trial.method, **options)

    def train() -> Tensors:
        model = gnp.Answerer(
            benchmark.retriever(), trial.method, trial.model, trial.seed, **options
        )
        model.train(questions.train, questions.val)
        val = torch.tensor(model.evaluate(questions.val), dtype=torch.float64)
        return {"val": val, "test": model.scores(questions.test)}

    inputs = [benchmark, revision(benchmark.encoder), revision(trial.model), variant, trial.seed]
    found, seconds = cached("answers", CODE, inputs, train)
    right = found["test"].argmax(1).numpy() == [question.answer for question in questions.test]
    row = asdict(trial) | {name: getattr(variant, name) for name in layers}
    row |= {
        "dataset": questions.name,
        "knowledge_graph": benchmark.graph.name,
        "encoder": benchmark.encoder,
        "split": 0,
        "accuracy": 100 * right.mean(),
        "val_accuracy": found["val"].item(),
        "train_questions": len(questions.train),
        "test_questions": len(questions.test),
        "seconds": round(seconds, 1),
        "outcomes": right.astype(np.float16),
    }
    return pd.DataFrame([row])


def with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    for _, group in rows.groupby(["dataset", "method", "model", "gnn_layers", "pooling_layers"]):
        rows.loc[group.index, ["low", "high"]] = estimate(group).interval
    return rows


def case_studies(benchmark: Benchmark, count: int) -> pd.DataFrame:
    """The first test questions' subgraphs, cut to their first nodes, as rows for `Subgraphs`."""
    retriever, rows = benchmark.retriever(), []
    for question in benchmark.questions.test[:count]:
        roles: dict[int, str] = {}
        graphs = retriever(question)
        for index, graph in enumerate(graphs):
            option = "right option" if index == question.answer else "wrong option"
            for entity, role in zip(graph.entities.tolist(), graph.roles, strict=True):
                name = (
                    "question" if role & IN_QUESTION else option if role == IN_OPTION else "other"
                )
                roles[entity] = name if roles.get(entity, "other") == "other" else roles[entity]
        drawn = sorted(roles, key=lambda entity: roles[entity] == "other")[:DRAWN_NODES]
        names, case = benchmark.graph.entities, {"case": question.text}
        rows += [case | {"head": names[entity], "head_role": roles[entity]} for entity in drawn]
        triples = np.unique(np.concatenate([graph.triples for graph in graphs]))
        for head, relation, tail in benchmark.graph.triples[triples].tolist():
            if head in drawn and tail in drawn:
                ends = {
                    "head": names[head],
                    "head_role": roles[head],
                    "tail": names[tail],
                    "tail_role": roles[tail],
                }
                rows.append(case | ends | {"relation": benchmark.graph.relations[relation]})
    return pd.DataFrame(
        rows, columns=["case", "head", "head_role", "relation", "tail", "tail_role"]
    )
