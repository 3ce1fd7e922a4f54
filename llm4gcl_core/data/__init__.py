"""Graphs of text: the type, its sources and its splits."""

from llm4gcl_core.data.edge_splits import split_edges
from llm4gcl_core.data.graph import Split, TextGraph
from llm4gcl_core.data.load import load_graph
from llm4gcl_core.data.output import save_graph

__all__ = ["Split", "TextGraph", "load_graph", "save_graph", "split_edges"]
