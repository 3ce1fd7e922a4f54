"""How right, and how honest, `classify` is. Accuracy is over all nodes, as the mean of 5 seeds."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import llm4gcl_core as gcl
from benchmarks.common import report
from llm4gcl_core.data.recordings import RECORDINGS
from llm4gcl_core.llm import LLM

SEEDS = range(5)
BUDGETS = (0, 0.001, 0.01, 0.02, 0.05, 0.2, 1)


def budgets(dataset: str, llm: list[str] | None = None) -> None:
    """Accuracy at each budget, with these models or else with each of the data set's recordings."""
    (graph,), rows = _graphs([dataset]), []
    for source in map(gcl.load_llm, llm or [f"recorded:{name}" for name in RECORDINGS[dataset]]):
        alone = gcl.llm_labels(graph, source)
        own = 100 * _right(graph, alone).sum() / alone.attrs["usage"]["requests"]
        curve = {f"{100 * budget:g}%": _with_answers(graph, source, budget) for budget in BUDGETS}
        rows.append({"graph": graph.name, "LLM": source.name, "own answers": own, **curve})
    report(rows, ".1f")


def simulated(datasets: list[str]) -> None:
    """Made-up answers about 5% of the nodes, with the class names and with codes in their place."""
    rows = []
    for graph in _graphs(datasets):
        codes = [f"class {number}" for number in range(len(graph.class_names))]
        for names, version in (("real", graph), ("codes", replace(graph, class_names=codes))):
            row = {"graph": graph.name, "names": names, "none": _with_answers(version, None, 0)}
            for kind, answers in _made_up_answers(graph.labels.numpy()).items():
                row[kind] = _with_answers(version, _recording(version, answers), 0.05)
            rows.append(row)
    report(rows, ".1f")


def true_labels(datasets: list[str]) -> None:
    """No LLM: random true labels, and as many on the nodes that it suggests, round after round."""
    rows = []
    for graph in _graphs(datasets):
        truth = dict(zip(graph.ids, _names(graph), strict=True))
        known: dict[str, str] = {}
        for per_class in range(11):
            chosen = gcl.classify(graph, known=known)
            known |= {node: truth[node] for node in chosen.attrs["label_next"]}
            if per_class not in (0, 1, 3, 10):
                continue
            drawn = [gcl.classify(graph, known=_drawn(graph, per_class, seed)) for seed in SEEDS]
            figures = pd.DataFrame(_figures(graph, table) for table in drawn).mean()
            own = {f"suggested: {name}": v for name, v in _figures(graph, chosen).items()}
            rows.append({"graph": graph.name, "per class": per_class, **figures, **own})
    report(rows)


def hidden_class(datasets: list[str]) -> None:
    """`allow_none` with one class at a time left off the list: the percentage left unlabelled."""
    rows = []
    for graph in _graphs(datasets):
        for per_class in (0, 10):
            known, truth, trials = _drawn(graph, per_class, 0), _names(graph), []
            for hidden in graph.class_names:
                table = gcl.classify(
                    graph,
                    classes=[name for name in graph.class_names if name != hidden],
                    known={node: name for node, name in known.items() if name != hidden},
                    allow_none=True,
                )
                left = table["label"].isna().groupby(truth == hidden).mean()
                trials.append({"of the hidden class": left[True], "of the others": left[False]})
            anyway = gcl.classify(graph, known=known, allow_none=True)["label"].isna().mean()
            shares = pd.DataFrame(trials).assign(**{"with none hidden": anyway}).mean()
            rows.append({"graph": graph.name, "per class": per_class, **100 * shares})
    report(rows, ".0f")


def _graphs(datasets: list[str]) -> Iterator[gcl.TextGraph]:
    gcl.use_cache()
    return map(gcl.load_graph, datasets)


def _names(graph: gcl.TextGraph) -> np.ndarray:
    return np.array(graph.class_names)[graph.labels.numpy()]


def _right(graph: gcl.TextGraph, table: pd.DataFrame) -> pd.Series:
    return table["label"] == _names(graph)


def _with_answers(graph: gcl.TextGraph, llm: LLM | None, budget: float) -> float:
    seeds = SEEDS if 0 < budget < 1 else SEEDS[:1]
    tables = (gcl.classify(graph, llm, budget, seed, reuse=False) for seed in seeds)
    return mean(100 * _right(graph, table).mean() for table in tables)


def _drawn(graph: gcl.TextGraph, per_class: int, seed: int) -> dict[str, str]:
    shuffled = pd.Series(_names(graph), graph.ids).sample(frac=1, random_state=seed)
    return shuffled.groupby(shuffled).head(per_class).to_dict()


def _figures(graph: gcl.TextGraph, table: pd.DataFrame) -> dict[str, Any]:
    """The calibration error has 10 equal bins. It and the estimate are about the guessed labels."""
    right, is_guessed = _right(graph, table), table["confidence"] < 1
    confidence = table["confidence"][is_guessed]
    gaps = (confidence - right[is_guessed]).groupby(confidence // 0.1).sum()
    estimate = table.attrs["accuracy"] or np.nan
    return {
        "accuracy": 100 * right.mean(),
        "ECE": gaps.abs().sum() / is_guessed.sum(),
        "estimate off by": abs(estimate - 100 * right[is_guessed].mean()),
    }


def _made_up_answers(labels: np.ndarray) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    random, chance = rng.integers(labels.max() + 1, size=len(labels)), rng.random(len(labels))
    smallest, *_, largest = np.bincount(labels).argsort()
    return {
        "perfect": labels,
        "40% random": np.where(chance < 0.4, random, labels),
        "random": random,
        "confused": np.where((labels == largest) & (chance < 0.7), smallest, labels),
    }


def _recording(graph: gcl.TextGraph, answers: np.ndarray) -> LLM:
    lines = (
        json.dumps({"id": node, "kind": "idr", "answer": graph.class_names[answer]})
        for node, answer in zip(graph.ids, answers, strict=True)
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "answers.jsonl")
        path.write_text("\n".join(lines), encoding="utf-8")
        return gcl.load_llm(f"recorded:{path}")
