"""Build a graph from a NetworkX graph, a GraphML file or a PyTorch Geometric `Data`."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import torch

from llm4gcl_core.data.edge_rows import EdgeRows, with_edge_rows
from llm4gcl_core.data.from_tables import graph_from_table, node_names
from llm4gcl_core.data.graph import Split, TextGraph
from llm4gcl_core.data.options import ReadOptions
from llm4gcl_core.data.reading import table_of
from llm4gcl_core.data.reading.files import explained, read_bytes
from llm4gcl_core.data.reading.records import frame_of
from llm4gcl_core.data.table import Table, cell_text, column_key
from llm4gcl_core.errors import InputError

PYG_NAMES = {"texts": "text", "raw_texts": "text", "ids": "id"}


def graph_from_object(source: Any, options: ReadOptions) -> TextGraph:
    if hasattr(source, "edge_index"):
        return _from_pyg(source, options)
    if hasattr(source, "adj"):
        return _from_networkx(source, options, "The NetworkX graph")
    raise InputError(
        "Expected a data set's name, a path, a PyTorch Geometric Data or a NetworkX graph, "
        f"not {type(source).__name__}. Pass tables as load_graph(nodes=..., edges=...)."
    )


def graph_from_graphml(path: Path, options: ReadOptions) -> TextGraph:
    import networkx as nx

    with explained(path):
        file = io.BytesIO(read_bytes(path))
        try:
            network = nx.read_graphml(file, force_multigraph=True)
        except (nx.NetworkXError, ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path} is not valid GraphML: {error}") from None
    return _from_networkx(network, options, str(path))


def _from_networkx(network: Any, options: ReadOptions, source: str) -> TextGraph:
    defaults = network.graph.get("node_default", {})  # GraphML's
    rows = [{**defaults, **own, "id": cell_text(node)} for node, own in network.nodes(data=True)]
    nodes = table_of(frame_of(rows, set(map(column_key, node_names(options)))), source, "node")
    place = {node: index for index, node in enumerate(network)}
    edges = list(network.edges(data=True))
    pairs = np.array([(place[a], place[b]) for a, b, _ in edges], dtype=np.int64).reshape(-1, 2).T
    name = "weight" if options.weight_column is None else options.weight_column
    weights = None
    if any(name in own for *_, own in edges):
        usual = network.graph.get("edge_default", {}).get(name, 1)  # NetworkX takes 1 too
        weights = pd.Series([own.get(name, usual) for *_, own in edges], name=name)
    elif options.weight_column:
        raise InputError(f"{source} has no edge with the attribute {name!r}.")
    return _with_numbered_edges(nodes, pairs, weights, options)


def _with_numbered_edges(
    nodes: Table, pairs: np.ndarray, weights: pd.Series | None, options: ReadOptions
) -> TextGraph:
    """`pairs` are positions in the table of nodes."""
    graph = graph_from_table(nodes, None, replace(options, neighbour_column="", weight_column=None))
    if graph.num_nodes != len(nodes):
        raise InputError(f"{nodes.source} has the same node twice.")
    columns = pd.DataFrame({"source": pairs[0], "target": pairs[1]})
    if weights is not None:
        columns[str(weights.name)] = weights
    table = table_of(columns, nodes.source, "edge")
    ends = columns["source"], columns["target"]
    rows = EdgeRows(table, (0, 1), ends, pairs, None if weights is None else 2)
    return with_edge_rows(graph, rows, nodes, drop_unknown=False)


def _from_pyg(data: Any, options: ReadOptions) -> TextGraph:
    values = {PYG_NAMES.get(key, key): value for key, value in data.to_dict().items()}
    names, weights = values.pop("class_names", None), values.pop("edge_weight", None)
    edge_index = values.pop("edge_index", torch.empty(2, 0)).long().cpu()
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
        if options.label_column is None:
            options = replace(options, label_column="label")

    pairs = edge_index.numpy().reshape(2, -1)
    if ((pairs < 0) | (pairs >= count)).any():
        raise InputError(f"edge_index names a node outside 0 to {count - 1}.")
    if weights is None or options.weight_column == "":
        weights = None
    elif weights.numel() == pairs.shape[1]:
        weights = pd.Series(weights.detach().flatten().double().cpu().numpy(), name="edge_weight")
    else:
        raise InputError("edge_weight must hold one number for each column of edge_index.")
    nodes = table_of(pd.DataFrame(columns), "The Data", "node")
    graph = _with_numbered_edges(nodes, pairs, weights, options)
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
