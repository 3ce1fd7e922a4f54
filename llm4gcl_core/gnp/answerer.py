"""`Answerer`: train, evaluate, save, load, and answer a new question."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data.output import check_output_folder
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import atomic
from llm4gcl_core.gnp.examples import Example, examples
from llm4gcl_core.gnp.fitting import fit
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.network import Network
from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.gnp.reader import DEFAULT_LLM
from llm4gcl_core.gnp.retrieval import Retriever
from llm4gcl_core.gnp.variants import Variant, make_variant

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Reply:
    option: str
    probabilities: list[float]
    subgraph: pd.DataFrame  # option, head, relation, tail: the triples that the model was given


class Answerer:
    """A language model that answers multiple-choice questions with a knowledge graph.

    Args:
        method: "gnp", or a baseline, ablation or control from `VARIANTS`.
        settings: `epochs`, `width`, `gnn_layers` and the other fields of `Variant`.
    """

    def __init__(
        self,
        retriever: Retriever,
        method: str = "gnp",
        llm: str = DEFAULT_LLM,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self._build(retriever, method, llm, seed, make_variant(method, **settings))

    def _build(
        self, retriever: Retriever, method: str, llm: str, seed: int, variant: Variant
    ) -> None:
        self.retriever, self.method, self.llm, self.seed = retriever, method, llm, seed
        self.variant = variant
        with runtime.seeded(seed):
            self.network = Network(retriever, llm, variant)
        self.network.parts.to(runtime.device())

    def train(self, questions: Sequence[Question], validation: Sequence[Question] = ()) -> None:
        """`validation` picks the best of several epochs, or the graph's weight in a sum."""
        if not self.network.trained_weights():
            return
        _require_answers(questions)
        if validation:
            _require_answers(validation)
        needs_validation = self.variant.epochs > 1 or self.variant.scorer == "sum"
        held_out = self._examples(validation) if needs_validation else []
        with runtime.seeded(self.seed):
            fit(self.network, self.method, self._examples(questions), held_out)

    def scores(self, questions: Sequence[Question]) -> Tensor:
        """Each option's probability: [questions, most options], 0 past a question's own."""
        return self.network.scores(self._examples(questions))

    def evaluate(self, questions: Sequence[Question]) -> float:
        """Accuracy, in percent."""
        _require_answers(questions)
        return self.network.accuracy(self._examples(questions))

    def answer(self, question: str, options: Sequence[str], context: str = "") -> Reply:
        (example,) = self._examples([Question(question, tuple(options), context=context)])
        probabilities = self.network.scores([example])[0]
        shown = [("", example.facts)]
        shown += zip(options, (graph.triples.tolist() for graph in example.subgraphs), strict=False)
        rows = [
            (option, *self.retriever.graph.named(t)) for option, triples in shown for t in triples
        ]
        subgraph = pd.DataFrame(rows, columns=["option", "head", "relation", "tail"])
        return Reply(options[int(probabilities.argmax())], probabilities.tolist(), subgraph)

    def _examples(self, questions: Sequence[Question]) -> list[Example]:
        return examples(questions, self.retriever, self.network.reader, self.variant, self.seed)

    def save(self, folder: str | Path) -> None:
        """Write a new folder with the trained weights and the knowledge graph, but not the LLM."""
        check_output_folder(Path(folder))
        graph = self.retriever.graph
        about = {
            "format": FORMAT_VERSION,
            "answerer": {
                "method": self.method,
                "llm": self.llm,
                "seed": self.seed,
                **asdict(self.variant),
            },
            "graph_weight": self.network.graph_weight,
            "encoder": self.retriever.model,
            "prompted": self.retriever.prompted,
            "graph": [graph.name, graph.entities, graph.relations],
        }
        knowledge = {"triples": torch.tensor(graph.triples), "vectors": self.retriever.vectors}
        with atomic(Path(folder)) as draft:
            draft.mkdir()
            (draft / "gnp.json").write_text(json.dumps(about), encoding="utf-8")
            save_file(knowledge, draft / "knowledge.safetensors")
            save_file(self.network.trained_weights(), draft / "weights.safetensors")

    @staticmethod
    def load(folder: str | Path) -> "Answerer":
        folder = Path(folder)
        if not (folder / "gnp.json").is_file():
            raise InputError(f"{folder} was not written by Answerer.save: it has no gnp.json.")
        about = json.loads((folder / "gnp.json").read_bytes())
        if about["format"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format {about['format']}. Upgrade llm4gcl-core.")
        knowledge = load_file(folder / "knowledge.safetensors")
        name, entities, relations = about["graph"]
        graph = KnowledgeGraph(name, entities, relations, knowledge["triples"].numpy())
        settings = about["answerer"]
        if about["format"] == 1:  # before the evidence encoder, and before text encoders' prompts
            settings["evidence"] = False
            about |= {"prompted": False, "graph_weight": 1.0}
        method, llm, seed = (settings.pop(name) for name in ("method", "llm", "seed"))
        retriever = Retriever(graph, about["encoder"], knowledge["vectors"], about["prompted"])
        model = Answerer.__new__(Answerer)  # as it was saved, whatever its method means today
        model._build(retriever, method, llm, seed, Variant(**settings))
        model.network.graph_weight = about["graph_weight"]
        model.network.parts.load_state_dict(load_file(folder / "weights.safetensors"), strict=False)
        return model


def _require_answers(questions: Sequence[Question]) -> None:
    if not questions or any(question.answer is None for question in questions):
        raise InputError("Training and evaluating need questions, each with its answer.")
