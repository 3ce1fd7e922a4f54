"""`classify` beside the class names alone."""

import llm4gcl_core as gcl
from benchmarks.common import report


def labels(dataset: str = "cora", llm: str = "recorded") -> None:
    """`classify` over 5 seeds, beside the class names alone."""
    graph, source, rows = gcl.load_graph(dataset), gcl.load_llm(llm), []
    truth = [graph.class_names[label] for label in graph.labels]
    for budget, seeds in ((0, 1), (0.05, 5)):
        tables = (gcl.classify(graph, source, budget, seed) for seed in range(seeds))
        accuracy = sum(100 * (table["label"] == truth).mean() for table in tables) / seeds
        rows.append({"budget": budget, "accuracy": accuracy})
    report(rows)
