"""CS-TAG's Amazon graphs: Computers, History and Photo."""

from dataclasses import replace

import pandas as pd

from llm4gcl_core.data.downloads import Download
from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import TextGraph

CSTAG = "https://huggingface.co/datasets/Sherirto/CSTAG/resolve/main"


def amazon(name: str, node_kind: str) -> TextGraph:
    path = Download(name.lower(), f"{CSTAG}/{name}/{name}.csv").fetch()
    nodes = pd.read_csv(path, dtype=str, na_filter=False)
    options = ReadOptions(
        "node_id", "text", "category", neighbour_column="neighbour", exact_labels=True
    )
    return replace(
        graph_from_tables(nodes, None, options),
        node_kind=node_kind,
        edge_meaning="shoppers often buy or view them together",
        shots=300,
    )
