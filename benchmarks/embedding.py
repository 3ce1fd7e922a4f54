"""`embed` and `Embedder`, beside cheap baselines, Cleora and the paper's pipelines."""

from dataclasses import replace
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

import llm4gcl_core as gcl
from benchmarks.common import generated, isolated, load, report, timed, timed_as_uncached
from llm4gcl_core.augmentation import random_edits
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL
from llm4gcl_core.recipes.embedder import READ_TEXTS, READ_TOKENS


def cleora(graph: gcl.TextGraph, x: Tensor, steps: int, whiten: bool) -> Tensor:
    """`pycleora`, started from `x`. A node without edges keeps its row."""
    import pycleora

    edges = (f"{first} {second}" for first, second in graph.pairs.T.tolist())
    matrix = pycleora.SparseMatrix.from_iterator(edges, "complex::reflexive::node")
    nodes, z = list(map(int, matrix.entity_ids)), x.clone()
    start = x[nodes].numpy()
    z[nodes] = torch.tensor(
        pycleora.embed(matrix, x.shape[1], steps, initial_embeddings=start, whiten=whiten)
    )
    return z


def embeddings(datasets: list[str]) -> None:
    """Accuracy at 20 labels per class. Every column has the same text encoder."""
    gcl.use_cache()
    rows = []
    for graph in map(gcl.load_graph, datasets):
        x = gcl.encode_text(graph, max_tokens=READ_TOKENS)
        candidates = {
            "text alone": x,
            "smoothed": gcl.pretrain(graph, x, "smoothed"),
            "Cleora 2": cleora(graph, x, 2, whiten=False),
            "Cleora 4": cleora(graph, x, 4, whiten=False),
            "Cleora 4, whitened": cleora(graph, x, 4, whiten=True),
            "embed": gcl.embed(graph),
        }
        rows.append(
            {"graph": graph.name, **{k: _accuracy(graph, z) for k, z in candidates.items()}}
        )
    _report_with_mean(rows)


def pipelines(datasets: list[str]) -> None:
    """`embed` beside the paper's best pipeline, chosen on validation. Slow on a CPU; resumable."""
    from llm4gcl_core import study  # here, so that it is no part of a measured process

    def trial(features: str | None = None, method: str | None = None) -> pd.DataFrame:
        def vectors() -> Tensor:
            if features and method:
                return gcl.pretrain(graph, gcl.encode_text(graph, features), method)
            return gcl.embed(graph)

        seconds, z = timed_as_uncached(vectors)
        return gcl.evaluate(graph, z, shots=20).assign(seconds=seconds)

    rows = []
    for name in datasets:
        graph = gcl.load_graph(name)
        papers = study.sweep(trial, features=["tacl", "giant"], method=["graphcl", "bgrl", "gbt"])
        ours, best = trial(), study.chosen(papers, over=["features", "method"])
        rows.append(
            {
                "graph": graph.name,
                "embed": ours["accuracy"].mean(),
                "pipeline": best["accuracy"].mean(),
                "embed s": ours["seconds"].mean(),
                "pipeline s": best["seconds"].mean(),
                "most often": (best["features"] + ", " + best["method"]).mode()[0],
            }
        )
    _report_with_mean(rows)


def embed_speed(dataset: str, every: int = 1) -> None:
    """`embed` beside `SentenceTransformer.encode`, and its accuracy beside reading every text.

    To save time, `every` times the baseline on one text in so many, and multiplies.
    """
    from sentence_transformers import SentenceTransformer

    graph, stock = gcl.load_graph(dataset), SentenceTransformer(DEFAULT_MODEL)
    stock.encode(graph.texts[:32])
    baseline = every * timed(lambda: stock.encode(graph.texts[::every]))[0]
    rows = []
    for max_texts in (READ_TEXTS, None):
        seconds, z = timed(partial(gcl.embed, graph, max_texts=max_texts))
        row = {"max_texts": str(max_texts), "accuracy": _accuracy(graph, z), "s": seconds}
        rows.append(row | {"stock s": baseline, "ratio": baseline / seconds})
    report(rows)


def _embed_generated(nodes: int) -> float:
    graph = generated(nodes, 10 * nodes, length=150)
    return timed(lambda: gcl.embed(graph))[0]


def embed_scale(large: int = 1_000_000) -> None:
    """`embed`, on generated texts of 150 words with ten edges each, and on a tenth as many."""
    (short, low), (long, high) = (isolated(_embed_generated, n) for n in (large // 10, large))
    row = {"small s": short, "large s": long, "time growth": long / short}
    report([row | {"small GB": low, "large GB": high}])


def rewiring(datasets: list[str]) -> None:
    """`embed` at 20 labels per class, with no edges, and with a share of them rewired at random."""
    gcl.use_cache()
    rows = []
    for graph in map(gcl.load_graph, datasets):
        versions = {"no edges": graph.with_edges(graph.pairs[:, :0])}
        for share in (0, 0.5, 1):
            count = int(share * graph.num_edges)
            versions[f"{share:.0%} rewired"] = random_edits(graph, count, count, 0)
        scores = {name: _accuracy(graph, gcl.embed(version)) for name, version in versions.items()}
        rows.append({"graph": graph.name, **scores})
    report(rows, ".1f")


def arrivals(datasets: list[str], draws: int = 5) -> None:
    """A tenth of the nodes come later. A classifier learns from all the others' labels."""
    gcl.use_cache()
    rows = []
    for graph in map(gcl.load_graph, datasets):
        refit, labels, scores = gcl.embed(graph), graph.labels, []
        for seed in range(draws):
            order = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(seed))
            new, old = order.tensor_split([graph.num_nodes // 10])
            model = gcl.Embedder().fit(graph.subgraph(old))
            placed = model.transform(*_tables(graph, new))
            for before, after in ((model.vectors, placed), (refit[old], refit[new])):
                classifier = LogisticRegression(max_iter=1000).fit(before, labels[old])
                scores.append(100 * classifier.score(after, labels[new]))
        rows.append(
            {"graph": graph.name, "transform": np.mean(scores[::2]), "refit": np.mean(scores[1::2])}
        )
    report(rows, ".1f")


def links(datasets: list[str], splits: int = 5) -> None:
    """A tenth of the edges, found by `Embedder`'s link scores and by the heuristics."""
    gcl.use_cache()
    for graph in map(gcl.load_graph, datasets):
        rows = []
        for seed in range(splits):
            edges = gcl.split_edges(graph, seed)
            scorers = {name: name for name in ("adamic_adar", "degree_product")}
            for name, scorer in {
                **scorers,
                "Embedder": gcl.Embedder().fit(edges.train).links,
            }.items():
                rows.append(gcl.evaluate_links(edges, scorer).assign(scorer=name))
        means = pd.concat(rows).groupby("scorer")[["auc", "mrr", "hits_at_10"]].mean()
        report(means.rename_axis(graph.name).reset_index().to_dict("records"), ".1f")


def serving(source: str = "100100") -> None:
    """Milliseconds for each call on a saved and loaded model. Its last 100 nodes come later."""
    gcl.use_cache()
    graph = load(source)
    old, new = torch.arange(graph.num_nodes).tensor_split([-100])
    nodes, edges = _tables(graph, new)
    # Only the number of stored texts matters here, and short ones are quick to embed.
    stored = replace(graph, texts=[text[:20] for text in graph.texts]).subgraph(old)
    with TemporaryDirectory() as folder:
        gcl.Embedder().fit(stored).save(folder)
        model = gcl.Embedder.load(folder)
        calls = {
            "transform": lambda: model.transform(nodes, edges),
            "similar": lambda: model.similar(graph.ids[0]),
            "search": lambda: model.search("what to do when the printer will not connect"),
        }
        times = {name: [1000 * timed(call)[0] for _ in range(9)] for name, call in calls.items()}
    report([{"call": k, "first": t[0], "median": median(t)} for k, t in times.items()], ".0f")


def _tables(graph: gcl.TextGraph, nodes: Tensor) -> tuple[pd.DataFrame, pd.DataFrame]:
    """These nodes, and every edge that touches one."""
    table = pd.DataFrame({"id": graph.ids, "text": graph.texts})
    touching = graph.pairs[:, torch.isin(graph.pairs, nodes).any(0)]
    ends = table["id"].to_numpy()[touching.T.numpy()]
    return table.iloc[nodes.numpy()], pd.DataFrame(ends, columns=["source", "target"])


def _accuracy(graph: gcl.TextGraph, z: Tensor) -> float:
    return gcl.evaluate(graph, z, shots=20)["accuracy"].mean()


def _report_with_mean(rows: list[dict]) -> None:
    report([*rows, {"graph": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}], ".1f")
