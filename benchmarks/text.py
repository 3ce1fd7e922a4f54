"""Text encoders: embedding and fine-tuning."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import llm4gcl_core as gcl
from benchmarks.common import report, timed, timed_as_uncached
from llm4gcl_core import runtime
from llm4gcl_core.encoders import finetune
from llm4gcl_core.encoders.fit import OBJECTIVES
from llm4gcl_core.encoders.giant import GIANT, squared_hinge
from llm4gcl_core.encoders.tacl import TACL
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder

ROUNDS, PLAIN_BATCH = 5, 32
Embed = Callable[[list[int]], Tensor]


def text_speed(dataset: str = "cora", texts: int = 200, steps: int = 2) -> None:
    """Embedding beside `SentenceTransformer.encode`, and TACL and GIANT beside plain loops.

    The two sides take turns, and each figure is the median of the rounds.
    """
    graph = gcl.load_graph(dataset)
    rows = [_embedding(graph.texts[:texts])]
    rows += [_tacl(graph, steps), _giant(graph, steps)] if steps else []
    report(rows, ".4g")


def _stock_model() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(DEFAULT_MODEL)


def _rates(work: str, ours: Callable[[], float], stock: Callable[[], float]) -> dict[str, Any]:
    """Each side does a round of work, and returns how much that was. The first round warms up."""
    rounds = [[timed(side) for side in (ours, stock)] for _ in range(1 + ROUNDS)][1:]
    fast, plain = (
        median(done / seconds for seconds, done in side) for side in zip(*rounds, strict=True)
    )
    return {"work": work, "ours": fast, "stock": plain, "ratio": fast / plain}


def _embedding(texts: list[str]) -> dict[str, Any]:
    ours, stock = TransformerEncoder(), partial(_stock_model().encode, convert_to_tensor=True)
    cosine = F.cosine_similarity(ours(texts), stock(texts).cpu()).min().item()
    row = _rates("texts embedded a second", lambda: len(ours(texts)), lambda: len(stock(texts)))
    return row | {"least cosine": cosine}


def _tacl(graph: gcl.TextGraph, steps: int) -> dict[str, Any]:
    def edges_in(batch: np.ndarray) -> int:
        """Each counts once, although the loss uses both directions and further pairs."""
        return objective.adjacency[batch][:, batch].nnz // 2

    def plain_loss(embed: Embed) -> Tensor:
        edges = graph.pairs[:, torch.randint(graph.num_edges, (PLAIN_BATCH,))]
        first, second = map(embed, edges.tolist())
        partners = torch.arange(PLAIN_BATCH, device=first.device)
        return F.cross_entropy(first @ second.T / objective.tuning.temperature, partners)

    objective = TACL(TransformerEncoder(), graph, finetune.Tuning())
    return _tuning("TACL's edges a second", objective, edges_in, plain_loss, steps)


def _giant(graph: gcl.TextGraph, steps: int) -> dict[str, Any]:
    def plain_loss(embed: Embed) -> Tensor:
        nodes = np.random.default_rng().choice(objective.nodes, PLAIN_BATCH)
        z, positive = embed(nodes.tolist()), objective.targets(nodes, 0)
        scores = z @ objective.heads[0].detach()[:, :-1].T
        return squared_hinge(scores, positive, torch.ones_like(positive))

    objective = GIANT(TransformerEncoder(), graph, finetune.Tuning())
    return _tuning("GIANT's texts a second", objective, len, plain_loss, steps)


def _tuning(
    work: str,
    objective: finetune.Objective,
    size_of: Callable[[np.ndarray], int],
    plain_loss: Callable[[Embed], Tensor],
    steps: int,
) -> dict[str, Any]:
    objective.to(runtime.device())
    batches = list(islice(cycle(objective.epoch(np.random.default_rng(0))), (1 + ROUNDS) * steps))
    losses = finetune.train(objective, iter(batches), len(batches))
    fast = (size_of(batch) for batch, _ in zip(batches, losses, strict=True))
    plain = _plain_loop(objective, plain_loss)
    return _rates(work, lambda: sum(islice(fast, steps)), lambda: sum(islice(plain, steps)))


def _plain_loop(objective: finetune.Objective, loss: Callable[[Embed], Tensor]) -> Iterator[int]:
    """Random batches, cut to as many tokens as ours, in float32 and training mode."""
    model = _stock_model().train()
    model.max_seq_length = objective.tuning.train_tokens
    optimiser = torch.optim.AdamW(model.parameters(), objective.lr)

    def embed(nodes: list[int]) -> Tensor:
        batch = model.preprocess([objective.graph.texts[node] for node in nodes])
        batch = {k: v.to(model.device) if torch.is_tensor(v) else v for k, v in batch.items()}
        return F.normalize(model(batch)["sentence_embedding"])

    while True:
        optimiser.zero_grad()
        loss(embed).backward()
        optimiser.step()
        yield PLAIN_BATCH


def text_accuracy(dataset: str = "cora", features: list[str] | None = None) -> None:
    """Each kind of features alone, with default settings and 20 labels per class."""
    graph, rows = gcl.load_graph(dataset), []
    for kind in features or ["fix", "mlm", "tacl", "giant"]:
        seconds, x = timed_as_uncached(partial(gcl.encode_text, graph, kind))
        accuracy = gcl.evaluate(graph, x, shots=20)["accuracy"].mean()
        measured = gcl.fit_text_encoder(graph, kind).report if kind in OBJECTIVES else {}
        rows.append({"features": kind, "accuracy": accuracy, "s": seconds, **measured})
    report(rows, ".1f")
