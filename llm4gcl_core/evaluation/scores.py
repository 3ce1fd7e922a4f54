"""Node classification: accuracy and macro-F1 per split. Only `score` reads test labels."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llm4gcl_core import provenance
from llm4gcl_core.cache import stage
from llm4gcl_core.data import Split, TextGraph
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.data.vectors import Vectors, vectors_for
from llm4gcl_core.errors import InputError, choose, require_seed, with_settings
from llm4gcl_core.evaluation.probe import probe_predictions
from llm4gcl_core.methods.supervised import SUPERVISED, supervised_predictions

Shots: TypeAlias = int | Sequence[int | None] | None


def evaluate(
    graph: TextGraph, z: Vectors, shots: Shots = None, splits: int = 10, outcomes: bool = False
) -> pd.DataFrame:
    """Score embeddings with a linear probe: a row per split, in percent.

    Uses the graph's own split if it has one. Otherwise, or given `shots`, it draws `splits`
    random ones with that many training labels per class (default 20).

    Args:
        z: a row per node, in their order; or what `embed` wrote, as a path or a DataFrame,
            which is matched on ids.
        shots: a list gives rows for each number, and a column `shots`.
        outcomes: add the columns `outcomes` (1 or 0 for each test node, NaN for the rest) and
            `labels_per_class` (the mean; a small class gives fewer). In a sweep, they always are.
    """
    x, classes = vectors_for(graph, z), len(graph.class_names)
    return _scored(
        graph, lambda parts: _probed(x, graph.labels, parts, classes), shots, splits, outcomes
    )


def evaluate_supervised(
    graph: TextGraph,
    x: Tensor,
    method: str = "gcn",
    shots: Shots = None,
    splits: int = 10,
    outcomes: bool = False,
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """As `evaluate`, for "gcn" or "gat" trained on each split's labels.

    Args:
        settings: `epochs`, `lr`, `width` and the other fields of `Supervision`.
    """
    require_seed(seed)
    x, architecture = graph.check_rows(x), choose("supervised method", method, SUPERVISED)
    supervision = with_settings(architecture.defaults, settings)
    provenance.note("evaluate_supervised", method=method, seed=seed, **vars(supervision))

    def predict(parts: Split) -> Tensor:
        return supervised_predictions(graph, x, architecture, supervision, parts, seed)

    return _scored(graph, predict, shots, splits, outcomes)


def evaluate_guesses(
    graph: TextGraph,
    guesses: Sequence[str | None],
    shots: Shots = None,
    splits: int = 10,
    outcomes: bool = False,
) -> pd.DataFrame:
    """As `evaluate`, for a class name for each node. Anything else is a wrong guess."""
    if len(guesses) != graph.num_nodes:
        raise InputError(f"Expected a guess for each of {graph.num_nodes} nodes.")
    number = {name: index for index, name in enumerate(graph.class_names)}
    classes = torch.tensor([number.get(guess or "", len(number)) for guess in guesses])
    return _scored(
        graph, lambda parts: classes.expand(len(parts.test), -1), shots, splits, outcomes
    )


@stage()
def _probed(z: Tensor, labels: Tensor, splits: Split, classes: int) -> Tensor:
    return probe_predictions(z, labels, splits, classes).int()


def _scored(
    graph: TextGraph, predict: Callable[[Split], Tensor], shots: Shots, count: int, outcomes: bool
) -> pd.DataFrame:
    if isinstance(shots, Sequence) and not isinstance(shots, str):
        each = (
            _scored(graph, predict, n, count, outcomes).assign(shots=n or np.nan) for n in shots
        )
        return pd.concat(each, ignore_index=True)
    parts = make_splits(graph, shots, count)
    provenance.note("evaluate", graph=graph.name, splits=len(parts.test))
    rows = score(graph.labels, parts, predict(parts))
    if not (outcomes or provenance.is_recording()):
        return rows.drop(columns="outcomes")
    taught = graph.labels[parts.train[0]]
    return rows.assign(labels_per_class=len(taught) / len(taught.unique()))


def score(labels: Tensor, splits: Split, predictions: Tensor) -> pd.DataFrame:
    """A row per split. `outcomes` has 1 or 0 for each test node and NaN for the rest."""
    rows = []
    for index, (val, test, guess) in enumerate(zip(*splits[1:], predictions, strict=True)):
        right = guess == labels
        outcomes = np.full(len(labels), np.nan, dtype=np.float16)
        outcomes[test.numpy()] = right[test].numpy()
        rows.append(
            {
                "split": index,
                "accuracy": 100 * right[test].double().mean().item(),
                "val_accuracy": 100 * right[val].double().mean().item(),
                "macro_f1": 100 * _macro_f1(labels[test], guess[test].long()),
                "outcomes": outcomes,
            }
        )
    return pd.DataFrame(rows)


def _macro_f1(truth: Tensor, guess: Tensor) -> float:
    mentions = torch.bincount(torch.cat([truth, guess]))
    hits = torch.bincount(truth[truth == guess], minlength=len(mentions))
    return (2 * hits.double() / mentions)[mentions > 0].mean().item()
