"""What a graph holds, and how it was read."""

from typing import Any

import numpy as np

from llm4gcl_core.data.graph import UNLABELLED, TextGraph

ROLES = {
    "id_column": "id",
    "text_columns": "text",
    "label_column": "label",
    "split_column": "split",
    "edge_columns": "edges",
    "weight_column": "weight",
}
COUNTS = (
    "repeated_rows_merged",
    "total_rows_dropped",
    "repeated_edges_merged",
    "self_loops_dropped",
    "zero_weight_edges_dropped",
    "unknown_edges_dropped",
)


def summarise(graph: TextGraph) -> dict[str, Any]:
    labels, degrees = graph.labels.numpy(), graph.degrees.numpy()
    sizes = np.bincount(labels[labels != UNLABELLED], minlength=len(graph.class_names))
    words = np.array([len(text.split()) for text in graph.texts])
    homophily = graph.homophily()
    return {
        "name": graph.name,
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "classes": len(graph.class_names),
        "unlabelled_nodes": int((labels == UNLABELLED).sum()),
        "isolated_nodes": int((degrees == 0).sum()),
        "empty_texts": int((words == 0).sum()),
        "homophily": None if homophily is None else round(homophily, 3),
        "degree": _spread(degrees),
        "words_per_text": _spread(words),
        "split": graph.split and {name: len(part) for name, part in graph.split._asdict().items()},
        "class_sizes": dict(zip(graph.class_names, sizes.tolist(), strict=True)),
        "read": graph.notes,
    }


def reading_report(notes: dict[str, Any], most_named: int | None = None) -> dict[str, str]:
    """What was used, ignored and dropped, in words."""
    used = [
        f"{role} {', '.join(map(repr, names if isinstance(names, list) else [names]))}"
        for key, role in ROLES.items()
        if (names := notes.get(key))
    ]
    ignored = [f"{name!r}{why and f' ({why})'}" for name, why in notes.get("ignored", {}).items()]
    if most_named and len(ignored) > most_named:
        ignored[most_named:] = [f"and {len(ignored) - most_named:,} more"]
    counts = {key.replace("_", " "): f"{notes[key]:,}" for key in COUNTS if notes.get(key)}
    report = {"used": "; ".join(used), "ignored": ", ".join(ignored), **counts}
    return {heading: words for heading, words in report.items() if words}


def describe_reading(graph: TextGraph) -> str:
    """One line: the graph's size, and what was used, ignored and dropped."""
    counts = graph.num_nodes, graph.num_edges, len(graph.class_names)
    nouns = ("node", "nodes"), ("edge", "edges"), ("class", "classes")
    size = ", ".join(
        f"{count:,} {one if count == 1 else many}"
        for count, (one, many) in zip(counts, nouns, strict=True)
    )
    report = reading_report(graph.notes, most_named=8)
    sentences = [f"{heading.capitalize()}: {words}." for heading, words in report.items()]
    return " ".join([f"{graph.name}: {size}.", *sentences])


def _spread(values: np.ndarray) -> dict[str, float]:
    return {
        "min": int(values.min()),
        "median": float(np.median(values)),
        "mean": round(float(values.mean()), 1),
        "max": int(values.max()),
    }
