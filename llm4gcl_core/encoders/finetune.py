"""Fine-tuning a text encoder, whatever the objective."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.errors import InputError, require_counts, require_positive
from llm4gcl_core.pretrained import Tokens
from llm4gcl_core.training import optimise

MAX_EPOCHS, MIN_STEPS = 5, 10


@dataclass(frozen=True)
class Tuning:
    """Fine-tuning settings. `fit_text_encoder` takes any of them by name."""

    epochs: int | None = None  # default: see `default_epochs`
    max_steps: int = 150  # a large graph stops here, before its epochs are done
    batch_size: int = 128
    train_tokens: int = 32  # training reads a random passage of each text; embedding reads it all
    hops: int = 2  # how far TACL's positives and GIANT's clustering look; 1 is the papers'
    lora_rank: int | None = None  # train low-rank adapters instead of the weights
    # Each objective has its own defaults for these three.
    lr: float | None = None
    head_lr: float | None = None
    word_lr: float | None = None  # 0 leaves the word vectors alone
    temperature: float = 0.2  # TACL's
    positives: int = 5  # the neighbours that TACL draws for a node
    group_size: int = 16  # of the connected groups in a batch of TACL
    leaf_size: int = 64  # the fewest nodes in GIANT's smallest clusters
    levels: int = 3  # of GIANT's tree, at most
    masked: float = 0.15  # MLM's share of the tokens

    def __post_init__(self) -> None:
        numbers = {name: getattr(self, name) for name in ("lr", "head_lr", "temperature", "masked")}
        numbers["word_lr"] = self.word_lr or None
        require_positive(**numbers)
        require_counts(**{name: value for name, value in vars(self).items() if name not in numbers})


class Objective(nn.Module, ABC):
    """A loss on batches of nodes. Its own parameters are a head, dropped after training."""

    lr: ClassVar[float]
    head_lr = 1e-3
    word_lr = 3e-3  # a word's vector gets few updates, so each must be large
    nodes: np.ndarray  # those that it trains on

    def __init__(self, encoder: TransformerEncoder, graph: TextGraph, tuning: Tuning) -> None:
        super().__init__()
        self.encoder, self.graph, self.tuning = encoder, graph, tuning

    def epoch(self, rng: np.random.Generator) -> list[np.ndarray]:
        batches = -(-len(self.nodes) // self.tuning.batch_size)
        return np.array_split(rng.permutation(self.nodes), batches)

    def passages(self, nodes: np.ndarray) -> Tokens:
        """A random stretch of each node's text, between its first token or prompt, and its last."""
        rows = self.encoder.tokenize([self.graph.texts[node] for node in nodes])
        lead = max(1, self.encoder.prompt_length())
        size, passages = max(1, self.tuning.train_tokens - 2), []
        for row, place in zip(rows, torch.rand(len(rows)).tolist(), strict=True):
            start = lead + int(place * (len(row) - lead - size))
            whole = len(row) <= lead + size + 1
            passages.append(row if whole else [*row[:lead], *row[start : start + size], row[-1]])
        return passages

    def embed(self, nodes: np.ndarray) -> Tensor:
        return self.encoder.embed_tokens(self.passages(nodes))

    @abstractmethod
    def loss(self, nodes: np.ndarray, done: float) -> Tensor:
        """`done` is the share of the steps that lies behind."""

    def measure(self) -> dict[str, float]:
        """Figures to report from before and after training."""
        return {}


def finetune(objective: Objective, seed: int) -> None:
    """Train the objective's encoder in place."""
    encoder, tuning = objective.encoder, objective.tuning
    if encoder.is_static and (tuning.lora_rank or tuning.word_lr == 0):
        raise InputError(
            f"{encoder.name} has only word vectors: leave out lora_rank and word_lr=0."
        )
    objective.to(runtime.device())
    rng = np.random.default_rng(seed)
    first = objective.epoch(rng)
    steps = min(
        tuning.max_steps, (tuning.epochs or default_epochs(objective, len(first))) * len(first)
    )
    batches = chain(first, chain.from_iterable(objective.epoch(rng) for _ in count()))

    report = {f"{name}_before": value for name, value in objective.measure().items()}
    adapted = _with_lora(encoder.body, tuning.lora_rank) if tuning.lora_rank else None
    for _ in train(objective, batches, steps):
        pass
    if adapted is not None:
        adapted.merge_and_unload()
    encoder.model.zero_grad()
    report |= {f"{name}_after": value for name, value in objective.measure().items()}
    encoder.report = {"steps": steps, **report}


def default_epochs(objective: Objective, batches: int) -> int:
    """Enough passages to read a typical text once.

    A text that is read again and again is learnt by heart. Its vector then tells where its node
    is in the graph, and no longer what it says.
    """
    texts = objective.graph.texts
    lengths = map(len, objective.encoder.tokenize(texts[:: 1 + len(texts) // 1000]))
    passages = round(fmean(lengths) / objective.tuning.train_tokens)
    return min(MAX_EPOCHS, max(passages, -(-MIN_STEPS // batches)))


def train(objective: Objective, batches: Iterator[np.ndarray], steps: int) -> Iterator[float]:
    """Run the steps, and yield each one's loss.

    The model stays in eval mode: dropout is slow on a CPU, and the passages vary enough.
    """
    model, tuning = objective.encoder.model, objective.tuning
    words = objective.encoder.word_vectors
    lr = tuning.lr or objective.lr * (10 if tuning.lora_rank else 1)
    usual_word_lr = 0.0 if tuning.lora_rank else objective.word_lr * min(1, lr / objective.lr)
    word_lr = usual_word_lr if tuning.word_lr is None else tuning.word_lr
    words.requires_grad_(word_lr > 0)
    body = [weight for weight in model.parameters() if weight.requires_grad and weight is not words]
    head = [weight for weight in objective.parameters() if weight.requires_grad]
    groups = [
        {"params": body, "lr": lr},
        {"params": head, "lr": tuning.head_lr or objective.head_lr},
        # Without decay, the words that the graph lacks keep their place.
        {"params": [words], "lr": word_lr, "weight_decay": 0.0},
    ]
    return optimise(
        type(objective).__name__,
        lambda step: objective.loss(next(batches), step / steps),
        torch.optim.AdamW(groups, fused=True),
        steps,
        schedule=lambda step: min((step + 1) / max(1, steps // 10), 2 * (1 - step / steps), 1),
        clipped=body,
    )


def _with_lora(body: nn.Module, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return get_peft_model(body, config).eval()
