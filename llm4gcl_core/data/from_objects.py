"""Build a graph from a NetworkX graph or a PyTorch Geometric `Data`."""

from dataclasses import replace
from typing import Any

import pandas as pd
import torch

from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import Split, TextGraph
from llm4gcl_core.errors import InputError

PYG_NAMES = {"texts": "text", "raw_texts": "text", "ids": "id"}


def graph_from_object(source: Any, options: ReadOptions) -> TextGraph:
    if hasattr(source, "edge_index"):
        return _from_pyg(source, options)
    if hasattr(source, "adj"):
        return _from_networkx(source, options)
    raise InputError(
        "Expected a data set's name, a folder, a PyTorch Geometric Data or a NetworkX graph, "
        f"not {type(source).__name__}. Pass tables as load_graph(nodes=..., edges=...)."
    )


def _from_networkx(source: Any, options: ReadOptions) -> TextGraph:
    rows = [{**attributes, "id": node} for node, attributes in source.nodes(data=True)]
    place = {node: index for index, node in enumerate(source)}
    pairs = torch.tensor([(place[a], place[b]) for a, b in source.edges()]).view(-1, 2).T
    graph = graph_from_tables(pd.DataFrame(rows, dtype=object), None, options)
    return replace(graph.with_edges(pairs), notes={})


def _from_pyg(data: Any, options: ReadOptions) -> TextGraph:
    values = {PYG_NAMES.get(key, key): value for key, value in data.to_dict().items()}
    names = values.pop("class_names", None)
    # Without x, PyG guesses the number of nodes from the edges, and misses isolated ones.
    count = len(values["text"]) if "text" in values else data.num_nodes
    columns: dict[str, list] = {"id": list(range(count))}
    for key, value in values.items():
        if isinstance(value, torch.Tensor):
            value = value.flatten().tolist() if value.numel() == count else None
        if hasattr(value, "__len__") and len(value) == count:
            columns[key] = list(value)
    if "y" in values:
        if "y" not in columns:
            raise InputError("y must hold one class for each node.")
        columns["label"] = [_class_name(label, names) for label in columns.pop("y")]
    graph = graph_from_tables(pd.DataFrame(columns), None, options)

    if data.edge_index is not None and data.edge_index.numel():
        if data.edge_index.min() < 0 or data.edge_index.max() >= count:
            raise InputError(f"edge_index names a node outside 0 to {count - 1}.")
        graph = graph.with_edges(data.edge_index.cpu())
    masks = [columns.get(f"{part}_mask", []) for part in Split._fields]
    split = Split(*(torch.tensor(mask).nonzero().flatten() for mask in masks))
    return replace(
        graph,
        split=split if any(masks) else graph.split,
        features=None if data.x is None else data.x.detach().to_dense().float().cpu(),
        notes={},
    )


def _class_name(label: Any, names: Any) -> Any:
    if isinstance(label, str):
        return label
    if not label >= 0:
        return ""
    return label if names is None else names[int(label)]
