"""What a graph holds, for `llm4gcl inspect`."""

from typing import Any

import numpy as np

from llm4gcl_core.data.graph import UNLABELLED, TextGraph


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


def _spread(values: np.ndarray) -> dict[str, float]:
    return {
        "min": int(values.min()),
        "median": float(np.median(values)),
        "mean": round(float(values.mean()), 1),
        "max": int(values.max()),
    }
