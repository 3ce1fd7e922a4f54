"""`Answerer`: train, evaluate, save, load, and answer a new question."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data.output import check_output_folder
from llm4gcl_core.errors import InputError, choose
from llm4gcl_core.files import atomic
from llm4gcl_core.gnp.facts import SELECTORS, sentence
from llm4gcl_core.gnp.knowledge import KnowledgeGraph
from llm4gcl_core.gnp.model import GraphBatch, GraphPrompt
from llm4gcl_core.gnp.questions import Question
from llm4gcl_core.gnp.reader import DEFAULT_LLM, Reader
from llm4gcl_core.gnp.retrieval import EMPTY, Retriever, Subgraph
from llm4gcl_core.gnp.variants import make_variant
from llm4gcl_core.pretrained import batches_by_length, padded
from llm4gcl_core.progress import progress
from llm4gcl_core.training import optimise

FORMAT_VERSION = 1
SOFT_TOKEN_LR, LLM_LR = 0.3, {"frozen": 0.0, "lora": 5e-4, "full": 1e-4}


class Example(NamedTuple):
    question: Question
    tokens: list[int]
    subgraphs: list[Subgraph]
    facts: list[int]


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
        self.retriever, self.method, self.llm, self.seed = retriever, method, llm, seed
        self.variant = variant = make_variant(method, **settings)
        with runtime.seeded(seed):
            self.reader = Reader(llm, variant.tuning)
            self.words = self.reader.llm.get_input_embeddings()
            # As in prompt tuning, soft tokens start as the embeddings of common words.
            common = torch.randint(min(5000, self.words.num_embeddings), (variant.soft_tokens,))
            self.soft = nn.ParameterList(
                [row.clone() for row in self.words.weight[common].detach()]
            )
            sizes = retriever.vectors.shape[1], len(retriever.graph.relations), self.reader.width
            self.graph_prompt = GraphPrompt(variant, *sizes) if variant.subgraphs else None
        # Always in eval mode: without dropout a score depends on the question alone.
        parts = [self.reader, self.soft, *filter(None, [self.graph_prompt])]
        self.network = nn.ModuleList(parts).to(runtime.device()).eval()

    def train(self, questions: Sequence[Question], validation: Sequence[Question] = ()) -> None:
        """With several epochs and `validation`, the best epoch on it is kept."""
        if not self._trained_weights():
            return
        _require_answers(questions)
        if validation:
            _require_answers(validation)
        examples = self._examples(questions)
        held_out = self._examples(validation) if self.variant.epochs > 1 else []
        best: tuple[float, dict[str, Tensor]] = -1.0, {}
        groups = [
            (self.reader, LLM_LR[self.variant.tuning]),
            (self.soft, SOFT_TOKEN_LR),
            (self.graph_prompt or nn.Identity(), self.variant.lr),
        ]
        optimiser = torch.optim.Adam(
            [
                {"params": [w for w in part.parameters() if w.requires_grad], "lr": lr}
                for part, lr in groups
            ],
            fused=True,
        )
        with runtime.seeded(self.seed):
            for epoch in range(1, self.variant.epochs + 1):
                self._epoch(f"{self.method}, epoch {epoch}", examples, optimiser)
                if held_out:
                    accuracy = self._accuracy(held_out)
                    if accuracy > best[0]:
                        best = accuracy, {k: w.clone() for k, w in self._trained_weights().items()}
        self.network.load_state_dict(best[1], strict=False)

    def _epoch(self, name: str, examples: list[Example], optimiser: torch.optim.Optimizer) -> None:
        def loss(step: int) -> Tensor:
            logits, graphs = self._logits(batches[step])
            answers = torch.tensor([example.question.answer for example in batches[step]])
            total = F.cross_entropy(logits, answers.to(logits.device))
            if self.graph_prompt and graphs and self.variant.link_weight:
                return total + self.variant.link_weight * self.graph_prompt.link_loss(graphs)
            return total

        batches = list(_mixed_batches(examples, self.variant.batch_size))
        weights = list(self.network.parameters())
        for _ in optimise(name, loss, optimiser, len(batches), clipped=weights):
            pass

    def scores(self, questions: Sequence[Question]) -> Tensor:
        """Each option's probability: [questions, most options], 0 past a question's own."""
        return self._scores(self._examples(questions))

    @torch.no_grad()
    def _scores(self, examples: list[Example]) -> Tensor:
        """In float32, where a batch's shape does not show in the result."""
        scores = torch.zeros(len(examples), max(len(e.question.options) for e in examples))
        batches = batches_by_length([example.tokens for example in examples], cpu_budget=1024)
        for batch in progress(batches, f"{self.method}, scoring"):
            logits, _ = self._logits([examples[i] for i in batch])
            scores[batch, : logits.shape[1]] = logits.softmax(1).cpu()
        return scores

    def evaluate(self, questions: Sequence[Question]) -> float:
        """Accuracy, in percent."""
        _require_answers(questions)
        return self._accuracy(self._examples(questions))

    def _accuracy(self, examples: list[Example]) -> float:
        answers = torch.tensor([example.question.answer for example in examples])
        return 100 * (self._scores(examples).argmax(1) == answers).double().mean().item()

    def answer(self, question: str, options: Sequence[str], context: str = "") -> Reply:
        (example,) = self._examples([Question(question, tuple(options), context=context)])
        probabilities = self._scores([example])[0]
        shown = [("", example.facts)]
        shown += zip(options, (graph.triples.tolist() for graph in example.subgraphs), strict=False)
        rows = [
            (option, *self.retriever.graph.named(t)) for option, triples in shown for t in triples
        ]
        subgraph = pd.DataFrame(rows, columns=["option", "head", "relation", "tail"])
        return Reply(options[int(probabilities.argmax())], probabilities.tolist(), subgraph)

    def _examples(self, questions: Sequence[Question]) -> list[Example]:
        variant, examples = self.variant, []
        for question, graphs in zip(
            progress(questions, "retrieving subgraphs"), self._subgraphs(questions), strict=True
        ):
            facts = (
                choose("facts", variant.facts, SELECTORS)(self.retriever, question)
                if variant.facts
                else []
            )
            text = (
                " ".join(["Facts:", *(sentence(self.retriever, t) for t in facts)]) if facts else ""
            )
            tokens = self.reader.tokenize(question, variant.instruction, text, variant.max_tokens)
            examples.append(Example(question, tokens, graphs, facts))
        return examples

    def _subgraphs(self, questions: Sequence[Question]) -> Iterator[list[Subgraph]]:
        source = self.variant.subgraphs
        if source == "shuffled" and len(questions) < 2:  # there is nobody to borrow from
            source = "none"
        ring = np.random.default_rng(self.seed).permutation(len(questions))
        lender = dict(zip(ring, np.roll(ring, 1), strict=True))  # never the question itself
        for index, question in enumerate(questions):
            graphs = [EMPTY]
            if source in ("own", "shuffled"):
                graphs = self.retriever(question if source == "own" else questions[lender[index]])
            yield [graphs[i % len(graphs)] for i in range(len(question.options))] if source else []

    def _logits(self, batch: list[Example]) -> tuple[Tensor, GraphBatch | None]:
        tokens = padded([example.tokens for example in batch], self.reader.tokenizer.pad_token_id)
        inputs, mask, graphs = self.words(tokens["input_ids"]), tokens["attention_mask"], None
        text, text_mask = inputs, mask
        options = [len(example.question.options) for example in batch]
        if len(self.soft):
            soft = torch.stack(list(self.soft)).expand(len(batch), -1, -1)
            inputs, mask = torch.cat([soft, inputs], 1), F.pad(mask, (len(self.soft), 0), value=1)
        if self.graph_prompt:
            graphs = GraphBatch.of(self.retriever, [example.subgraphs for example in batch])
            unused = max(options) - mask.new_tensor(options)[:, None]
            slots = torch.arange(max(options), device=mask.device) >= unused
            prompts = inputs.new_zeros(*slots.shape, self.reader.width)
            prompts[slots] = self.reader.scale * self.graph_prompt(graphs, text, text_mask).float()
            inputs, mask = torch.cat([prompts, inputs], 1), torch.cat([slots.long(), mask], 1)
        return self.reader(inputs, mask, options), graphs

    def _trained_weights(self) -> dict[str, Tensor]:
        return {k: w.detach() for k, w in self.network.named_parameters() if w.requires_grad}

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
            "encoder": self.retriever.model,
            "graph": [graph.name, graph.entities, graph.relations],
        }
        knowledge = {"triples": torch.tensor(graph.triples), "vectors": self.retriever.vectors}
        with atomic(Path(folder)) as draft:
            draft.mkdir()
            (draft / "gnp.json").write_text(json.dumps(about), encoding="utf-8")
            save_file(knowledge, draft / "knowledge.safetensors")
            save_file(self._trained_weights(), draft / "weights.safetensors")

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
        model = Answerer(
            Retriever(graph, about["encoder"], knowledge["vectors"]), **about["answerer"]
        )
        model.network.load_state_dict(load_file(folder / "weights.safetensors"), strict=False)
        return model


def _require_answers(questions: Sequence[Question]) -> None:
    if not questions or any(question.answer is None for question in questions):
        raise InputError("Training and evaluating need questions, each with its answer.")


def _mixed_batches(examples: list[Example], size: int) -> Iterator[list[Example]]:
    """Random batches whose texts are of like length, to waste little on padding."""
    noisy = torch.tensor([len(e.tokens) for e in examples]) * (1 + 0.2 * torch.rand(len(examples)))
    batches = noisy.argsort().split(size)
    for index in torch.randperm(len(batches)).tolist():
        yield [examples[i] for i in batches[index].tolist()]
