"""A reader with its soft tokens and its graph prompt, and the ways in which they score options."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.examples import Example, answers_of
from llm4gcl_core.gnp.model import GraphPrompt
from llm4gcl_core.gnp.reader import Reader
from llm4gcl_core.gnp.retrieval import Retriever
from llm4gcl_core.gnp.variants import Variant
from llm4gcl_core.pretrained import batches_by_length, padded
from llm4gcl_core.progress import progress

Batch = list[Example]


class Network:
    def __init__(self, retriever: Retriever, llm: str, variant: Variant) -> None:
        self.retriever, self.variant = retriever, variant
        self.graph_weight = 1.0  # in a sum with the LLM's log probabilities
        self.reader = Reader(llm, variant.tuning)
        self.words = self.reader.llm.get_input_embeddings()
        # As in prompt tuning, soft tokens start as the embeddings of common words.
        common = torch.randint(min(5000, self.words.num_embeddings), (variant.soft_tokens,))
        self.soft = nn.ParameterList([row.clone() for row in self.words.weight[common].detach()])
        sizes = retriever.vectors.shape[1], len(retriever.graph.relations), self.reader.width
        self.prompt = GraphPrompt(variant, *sizes) if variant.subgraphs else None
        # Always in eval mode: without dropout a score depends on the question alone.
        self.parts = nn.ModuleList([self.reader, self.soft, *filter(None, [self.prompt])]).eval()

    def trained_weights(self) -> dict[str, Tensor]:
        return {name: w.detach() for name, w in self.parts.named_parameters() if w.requires_grad}

    def graphs(self, batch: Batch) -> GraphBatch:
        return GraphBatch.of(self.retriever, [example.subgraphs for example in batch])

    def by_graph(self, batch: Batch) -> Tensor:
        assert self.prompt is not None
        return self.prompt.weigh(self.graphs(batch))[1]

    def by_llm(self, batch: Batch, nudges: Tensor | float = 0.0) -> Tensor:
        """The LLM's logits, after a token for each option's subgraph and the soft tokens."""
        tokens = padded([example.tokens for example in batch], self.reader.pad)
        text, text_mask = self.words(tokens["input_ids"]), tokens["attention_mask"]
        inputs, mask = text, text_mask
        options = [len(example.question.options) for example in batch]
        if len(self.soft):
            soft = torch.stack(list(self.soft)).expand(len(batch), -1, -1)
            inputs, mask = torch.cat([soft, inputs], 1), F.pad(mask, (len(self.soft), 0), value=1)
        if self.prompt and self.variant.scorer == "llm":
            unused = max(options) - mask.new_tensor(options)[:, None]
            slots = torch.arange(max(options), device=mask.device) >= unused
            for_options = self.prompt(self.graphs(batch), text, text_mask, nudges)
            prompts = inputs.new_zeros(*slots.shape, self.reader.width)
            prompts[slots] = self.reader.scale * for_options.float()
            inputs, mask = torch.cat([prompts, inputs], 1), torch.cat([slots.long(), mask], 1)
        return self.reader(inputs, mask, options)

    def scores(self, examples: Batch) -> Tensor:
        """Each option's probability: [questions, most options], 0 past a question's own."""
        scorer = self.variant.scorer
        scores = log_scores(examples, self.by_graph if scorer == "graph" else self.by_llm)
        if scorer == "sum":
            scores = summed(scores, log_scores(examples, self.by_graph), self.graph_weight)
        return scores.softmax(1)

    def accuracy(self, examples: Batch) -> float:
        right = self.scores(examples).argmax(1) == answers_of(examples).cpu()
        return 100 * right.double().mean().item()


@torch.no_grad()
def log_scores(examples: Batch, logits_of: Callable[[Batch], Tensor]) -> Tensor:
    """In float32, where a batch's shape does not show in the result."""
    width = max(len(example.question.options) for example in examples)
    scores = torch.full((len(examples), width), -torch.inf)
    batches = batches_by_length([example.tokens for example in examples], cpu_budget=1024)
    for batch in progress(batches, "scoring questions"):
        logits = logits_of([examples[i] for i in batch])
        scores[batch, : logits.shape[1]] = logits.log_softmax(1).cpu()
    return scores


def summed(by_llm: Tensor, by_graph: Tensor, weight: float) -> Tensor:
    return by_llm + weight * by_graph.nan_to_num(neginf=0.0)
