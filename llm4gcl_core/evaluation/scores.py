"""Accuracy and macro-F1 per split. This is the only place where test labels are read."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llm4gcl_core.data import Split, TextGraph
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.evaluation.probe import probe_predictions


def evaluate(
    graph: TextGraph, z: Tensor, shots: int | None = None, splits: int = 10
) -> pd.DataFrame:
    """Score embeddings with a linear probe: a row per split, in percent.

    Uses the graph's own split if it has one. Otherwise, or given `shots`, it draws `splits`
    random ones with that many training labels per class (default 20).
    """
    parts = make_splits(graph, shots, splits)
    predictions = probe_predictions(
        graph.check_rows(z), graph.labels, parts, len(graph.class_names)
    )
    return score(graph.labels, parts, predictions).drop(columns="outcomes")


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
