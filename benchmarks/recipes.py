"""`embed` and `classify` beside the costly ways that they replace."""

import pandas as pd
from torch import Tensor

import llm4gcl_core as gcl
from benchmarks.common import report, timed_as_uncached
from llm4gcl_core.augmentation import random_edits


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
    report([*rows, {"graph": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}], ".1f")


def rewiring(datasets: list[str]) -> None:
    """`embed` at 20 labels per class, with no edges, and with a share of them rewired at random."""
    gcl.use_cache()
    rows = []
    for graph in map(gcl.load_graph, datasets):
        versions = {"no edges": graph.with_edges(graph.pairs[:, :0])}
        for share in (0, 0.5, 1):
            count = int(share * graph.num_edges)
            versions[f"{share:.0%} rewired"] = random_edits(graph, count, count, 0)
        scores = {
            name: gcl.evaluate(graph, gcl.embed(version), shots=20)["accuracy"].mean()
            for name, version in versions.items()
        }
        rows.append({"graph": graph.name, **scores})
    report(rows, ".1f")


def labels(dataset: str = "cora", llm: str = "recorded") -> None:
    """`classify` over 5 seeds, beside the class names alone."""
    graph, source, rows = gcl.load_graph(dataset), gcl.load_llm(llm), []
    truth = [graph.class_names[label] for label in graph.labels]
    for budget, seeds in ((0, 1), (0.05, 5)):
        tables = (gcl.classify(graph, source, budget, seed) for seed in range(seeds))
        accuracy = sum(100 * (table["label"] == truth).mean() for table in tables) / seeds
        rows.append({"budget": budget, "accuracy": accuracy})
    report(rows)
