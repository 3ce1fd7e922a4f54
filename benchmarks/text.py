"""Text encoders: embedding and fine-tuning."""

import json
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from benchmarks.common import cached_study, report, timed
from llm4gcl_core.encoders import finetune, tacl
from llm4gcl_core.encoders.fit import OBJECTIVES
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.study import Trial, stages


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
                first @ second.T / tacl.TAU, torch.arange(32, device=model.device)
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    return loop()


def text_accuracy(dataset: str = "cora", features: list[str] | None = None) -> None:
    """Each kind of features alone, with default settings and 20 labels per class."""
    study, rows = cached_study([dataset], shots=20), []
    for kind in features or ["fix", "mlm", "tacl", "giant"]:
        trial = Trial(dataset, "alone", kind, model=study.settings.model)
        found = study.run([trial], few_shot=True).query("shots == 20")
        row = {"features": kind, "accuracy": found["accuracy"].mean(), "s": found["seconds"].mean()}
        if kind in OBJECTIVES:
            tuned = stages.fine_tuned(stages.Job(trial, study.settings, study.graphs[dataset]))
            row |= json.loads((tuned / stages.REPORT).read_bytes())
        rows.append(row)
    report(rows, ".1f")
