"""`load_graph`: a data set by name, a folder, two tables, or another library's graph."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from llm4gcl_core.data.catalogue import CATALOGUE, from_catalogue
from llm4gcl_core.data.from_objects import graph_from_object
from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.reading import FORMATS, Source, format_of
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
        dataset: a name from the catalogue, a folder with `nodes.*` and `edges.*`, a PyTorch
            Geometric `Data` or a NetworkX graph.
        nodes, edges: instead of `dataset`, two paths or DataFrames.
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
        graph = graph_from_tables(nodes, edges, options)
    elif isinstance(dataset, str) and dataset in CATALOGUE:
        graph = from_catalogue(dataset)
    elif isinstance(dataset, str | Path):
        graph = _from_folder(Path(dataset).expanduser(), options)
    else:
        graph = graph_from_object(dataset, options)
    return replace(
        graph,
        node_kind=node_kind or graph.node_kind,
        edge_meaning=edge_meaning or graph.edge_meaning,
    )


def _from_folder(folder: Path, options: ReadOptions) -> TextGraph:
    if not folder.is_dir():
        raise InputError(
            f"Unknown data set {str(folder)!r}. Give a folder with nodes.* and edges.*, or "
            f"choose from: {', '.join(CATALOGUE)}."
        )
    graph = graph_from_tables(_table_in(folder, "nodes"), _table_in(folder, "edges"), options)
    return replace(graph, name=folder.resolve().name, **_description(folder / DESCRIPTION))


def _table_in(folder: Path, stem: str) -> Path:
    files = [path for path in sorted(folder.iterdir()) if path.name.lower().startswith(f"{stem}.")]
    tables = [path for path in files if format_of(path) in FORMATS]
    if len(tables) != 1:
        found = ", ".join(path.name for path in files) or "none"
        raise InputError(
            f"{folder} must have one {stem}.* table ({', '.join(FORMATS)}). Found: {found}."
        )
    return tables[0]


def _description(path: Path) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes()) if path.exists() else {}
        return {key: str(saved[key]) for key in ("node_kind", "edge_meaning") if key in saved}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from None
