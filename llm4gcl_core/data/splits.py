"""Training, validation and test nodes."""

import warnings

import torch

from llm4gcl_core.data.graph import UNLABELLED, Split, TextGraph
from llm4gcl_core.errors import InputError, require_counts


def has_labels(graph: TextGraph) -> bool:
    return bool((torch.bincount(graph.labels[graph.labels != UNLABELLED]) >= 2).sum() >= 2)


def require_labels(graph: TextGraph) -> None:
    if not has_labels(graph):
        raise InputError(
            f"Scoring needs labels, and {graph.name!r} does not have two classes with two "
            "labelled nodes each. Add a label column, or name it with label_column "
            "(--label-column). Embedding and augmenting work without labels."
        )


def make_splits(graph: TextGraph, shots: int | None = None, count: int = 10) -> Split:
    """The graph's own split or, given `shots` or lacking one, `count` random splits.

    Each part has a row per split: [splits, nodes in that part].
    """
    require_counts(shots=shots, splits=count)
    require_labels(graph)
    if shots is None and graph.split is not None:
        splits = [_own_split(graph, graph.split)]
    else:
        sizes = torch.bincount(graph.labels[graph.labels != UNLABELLED])
        if single := [graph.class_names[label] for label in (sizes == 1).nonzero()]:
            warnings.warn(f"Classes of one node are not scored: {', '.join(single)}", stacklevel=2)
        splits = [_random_split(graph, shots or graph.shots, seed) for seed in range(count)]
    return Split(*(torch.stack(part) for part in zip(*splits, strict=True)))


def _own_split(graph: TextGraph, split: Split) -> Split:
    train, val, test = (part[graph.labels[part] != UNLABELLED] for part in split)
    if not len(train) or not len(test):
        raise InputError(
            f"The split of {graph.name!r} has {len(train)} labelled training and {len(test)} "
            "labelled test nodes. It needs both; or pass shots to use random splits."
        )
    if not len(val):
        train = train[torch.randperm(len(train), generator=torch.Generator().manual_seed(0))]
        val, train = train.tensor_split([len(train) // 5])
    return Split(train, val if len(val) else train, test)


def _random_split(graph: TextGraph, shots: int, seed: int) -> Split:
    order = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(seed))
    labels = graph.labels[order]
    wanted_val = 30 if shots >= 20 else shots
    classes = []
    for label in range(len(graph.class_names)):
        members = order[labels == label]
        if len(members) < 2:
            continue
        train, val = shots, wanted_val
        if len(members) - train - val < min(10, -(-len(members) // 4)):  # too few left to test
            train = min(shots, len(members) // 2)
            val = min(wanted_val, (len(members) - train) // 2)
        classes.append(members.tensor_split([train, train + val]))
    train_nodes, val_nodes, test_nodes = (torch.cat(part) for part in zip(*classes, strict=True))
    # With classes of two nodes only, nothing is left to validate on but the training nodes.
    return Split(train_nodes, val_nodes if len(val_nodes) else train_nodes, test_nodes)
