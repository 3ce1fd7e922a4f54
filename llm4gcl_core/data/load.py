"""`load_graph`: a data set by name, a file, a folder, tables, or another library's graph."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from llm4gcl_core.data.catalogue import CATALOGUE, from_catalogue
from llm4gcl_core.data.from_objects import graph_from_graphml, graph_from_object
from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.reading import FORMATS, Source, format_of, stem_of
from llm4gcl_core.errors import InputError

DESCRIPTION = "graph.json"


def load_graph(
    dataset: Any = None,
    *,
    nodes: Source | None = None,
    edges: Source | None = None,
    node_kind: str | None = None,
    edge_meaning: str | None = None,
    **read_options: Any,
) -> TextGraph:
    """Load a graph of texts.

    Args:
        dataset: a name from the catalogue, one file, a folder with `nodes.*` and `edges.*`, a
            PyTorch Geometric `Data` or a NetworkX graph.
        nodes, edges: instead of `dataset`, paths or DataFrames. Without `edges`, the edges are
            the nodes' lists of neighbours, if they have any.
        node_kind, edge_meaning: words for prompts, such as "ticket" and "one mentions the other".
        read_options: `id_column`, `text_column` and the other fields of `ReadOptions`.

    Raises:
        InputError: a table is ambiguous or inconsistent. The message names the row or option.
        RunError: a data set's files could not be downloaded, or are not as published.
    """
    options = ReadOptions(**read_options)
    if (dataset is None) == (nodes is None) or (nodes is None and edges is not None):
        raise InputError("Give either a data set, or nodes=... and edges=....")
    if nodes is not None:
        graph = _from_tables(nodes, edges, options)
    elif isinstance(dataset, str) and dataset in CATALOGUE:
        graph = from_catalogue(dataset)
    elif isinstance(dataset, str | Path):
        graph = _from_path(Path(dataset).expanduser(), options)
    else:
        graph = graph_from_object(dataset, options)
    return replace(
        graph,
        node_kind=node_kind or graph.node_kind,
        edge_meaning=edge_meaning or graph.edge_meaning,
    )


def _from_tables(nodes: Source, edges: Source | None, options: ReadOptions) -> TextGraph:
    if edges is None and isinstance(nodes, str | Path) and format_of(Path(nodes)) == ".graphml":
        return graph_from_graphml(Path(nodes).expanduser(), options)
    return graph_from_tables(nodes, edges, options)


def _from_path(path: Path, options: ReadOptions) -> TextGraph:
    if path.is_file():
        return replace(_from_tables(path, None, options), name=stem_of(path))
    if not path.is_dir():
        raise InputError(
            f"Unknown data set {str(path)!r}. Give a file, or a folder with nodes.* and edges.*, "
            f"or choose from: {', '.join(CATALOGUE)}."
        )
    nodes, edges = _table_in(path, "nodes"), _table_in(path, "edges")
    if nodes is None:
        raise InputError(f"{path} has no nodes.* table. If one file is the graph, give its path.")
    description = _description(path / DESCRIPTION)
    if description.pop("exact_labels", False):
        options = replace(options, exact_labels=True)
    graph = graph_from_tables(nodes, edges, options)
    if edges is None and not graph.num_edges:
        tables = {file for file in path.iterdir() if format_of(file) in FORMATS}
        for file in sorted(tables - {nodes, path / DESCRIPTION}):
            graph.notes["ignored"][file.name] = "a file that is not named edges.*"
    return replace(graph, name=path.resolve().name, **description)


def _table_in(folder: Path, stem: str) -> Path | None:
    files = [path for path in sorted(folder.iterdir()) if path.name.lower().startswith(f"{stem}.")]
    tables = [path for path in files if format_of(path) in FORMATS]
    if files and len(tables) != 1:
        found = ", ".join(path.name for path in files)
        raise InputError(
            f"{folder} must have one {stem}.* table ({', '.join(FORMATS)}). Found: {found}."
        )
    return tables[0] if tables else None


def _description(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes()) if path.exists() else {}
        words = {key: str(saved[key]) for key in ("node_kind", "edge_meaning") if key in saved}
        return {**words, "exact_labels": saved.get("exact_labels") is True}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from None
