"""Text encoders: embedding and fine-tuning."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from benchmarks.common import report, timed, timed_as_uncached
from llm4gcl_core.encoders import finetune, tacl
from llm4gcl_core.encoders.fit import OBJECTIVES
from llm4gcl_core.encoders.transformer import TransformerEncoder


def text_speed(dataset: str = "cora", texts: int = 1000, steps: int = 8) -> None:
    """Embedding beside `SentenceTransformer.encode`, and TACL beside a plain loop over pairs."""
    graph, encoder = gcl.load_graph(dataset), TransformerEncoder()
    sample = graph.texts[:texts]
    encoder(sample[:32])
    ours, x = timed(lambda: encoder(sample))
    stock, reference = timed(lambda: encoder.model.encode(sample, convert_to_tensor=True))
    cosine = F.cosine_similarity(x, reference.cpu()).min().item()
    rates = {"work": "texts a second", "ours": len(sample) / ours, "stock": len(sample) / stock}
    rows = [rates | {"ratio": stock / ours, "least cosine": cosine}]

    tuning = finetune.Tuning()
    objective = tacl.TACL(encoder, graph, tuning)
    batches = objective.epoch(np.random.default_rng(0))[:steps]
    # Only edges count, and each once, although the loss uses both directions and further pairs.
    pairs = sum(objective.adjacency[batch][:, batch].nnz // 2 for batch in batches)
    fast = pairs / timed(lambda: list(finetune.train(objective, iter(batches), steps)))[0]
    loop = _plain_loop(graph, tuning, steps)
    plain = 32 * steps / timed(lambda: list(loop))[0]
    report(
        [*rows, {"work": "pairs a second", "ours": fast, "stock": plain, "ratio": fast / plain}],
        ".4g",
    )


def _plain_loop(graph: gcl.TextGraph, tuning: finetune.Tuning, steps: int) -> Iterator[float]:
    """Batches of 32 random edges, cut to the same length, in float32 and training mode."""
    encoder = TransformerEncoder()
    model = encoder.model.train()
    model.max_seq_length = tuning.train_tokens
    optimiser = torch.optim.AdamW(model.parameters(), tacl.TACL.lr)

    def embed(nodes: list[int]) -> torch.Tensor:
        batch = model.preprocess([graph.texts[node] for node in nodes])
        batch = {k: v.to(model.device) if torch.is_tensor(v) else v for k, v in batch.items()}
        return F.normalize(model(batch)["sentence_embedding"])

    def loop() -> Iterator[float]:
        for _ in range(steps):
            first, second = map(
                embed, graph.pairs[:, torch.randint(graph.num_edges, (32,))].tolist()
            )
            loss = F.cross_entropy(
                first @ second.T / tuning.temperature, torch.arange(32, device=model.device)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    return loop()


def text_accuracy(dataset: str = "cora", features: list[str] | None = None) -> None:
    """Each kind of features alone, with default settings and 20 labels per class."""
    graph, rows = gcl.load_graph(dataset), []
    for kind in features or ["fix", "mlm", "tacl", "giant"]:
        seconds, x = timed_as_uncached(partial(gcl.encode_text, graph, kind))
        accuracy = gcl.evaluate(graph, x, shots=20)["accuracy"].mean()
        measured = gcl.fit_text_encoder(graph, kind).report if kind in OBJECTIVES else {}
        rows.append({"features": kind, "accuracy": accuracy, "s": seconds, **measured})
    report(rows, ".1f")
