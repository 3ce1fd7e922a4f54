"""Which neighbours a prompt shows."""

import hashlib
import heapq

from llm4gcl_core.data import TextGraph


def sampled_neighbours(graph: TextGraph, count: int) -> list[list[int]]:
    """Up to `count` for each node.

    They are drawn by a hash of the two ids. So neither a trial's seed nor an edit elsewhere in
    the graph changes a node's prompt, and pays for a new answer.
    """
    rows = graph.edge_index[1].split(graph.degrees.tolist())

    def draw(node: int, row: list[int]) -> list[int]:
        def lot(other: int) -> bytes:
            return hashlib.sha256(f"{graph.ids[node]}\0{graph.ids[other]}".encode()).digest()

        return heapq.nsmallest(count, row, key=lot)

    return [draw(node, row.tolist()) for node, row in enumerate(rows)]
