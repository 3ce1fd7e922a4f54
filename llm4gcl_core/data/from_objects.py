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
    edges = pd.DataFrame(list(source.edges()), columns=["source", "target"], dtype=object)
    return graph_from_tables(pd.DataFrame(rows, dtype=object), edges, options)


def _from_pyg(data: Any, options: ReadOptions) -> TextGraph:
    count = data.num_nodes
    columns: dict[str, list] = {"id": list(range(count))}
    for key, value in data.to_dict().items():
        if isinstance(value, torch.Tensor):
            value = value.squeeze(-1).tolist() if value.numel() == count else None
        if key != "class_names" and hasattr(value, "__len__") and len(value) == count:
            columns[PYG_NAMES.get(key, key)] = list(value)
    if "y" in columns:
        names = getattr(data, "class_names", None)
        columns["y"] = [
            (names[int(label)] if names else label) if label >= 0 else "" for label in columns["y"]
        ]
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
