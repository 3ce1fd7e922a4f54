"""From edges as they are written to a graph's: what is merged, dropped or refused, and why."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.ids import whole_number
from llm4gcl_core.data.table import Table
from llm4gcl_core.errors import InputError

SAMPLE = 2000  # of the unknown ids, to find out why they are
BEYOND_CHANCE = 0.2  # the share of them that must show the same mistake


@dataclass(frozen=True)
class EdgeRows:
    """The edges as they are written: one for each row, or for each item of a row's list."""

    table: Table
    columns: tuple[int, int]
    ends: tuple[pd.Series, pd.Series]  # text, indexed by the position of the row
    pairs: np.ndarray  # [2, n]: the ends' positions among the ids, or -1
    weight_column: int | None = None
    from_lists: bool = False


def with_edge_rows(graph: TextGraph, rows: EdgeRows, nodes: Table, drop_unknown: bool) -> TextGraph:
    """The graph with these edges, and with notes on those that were merged or dropped."""
    table, weights = rows.table, None
    unknown = (rows.pairs < 0).any(0)
    if unknown.any() and (unknown.all() or not drop_unknown or _unread_list(rows, graph.ids)):
        raise unknown_id_error(rows, graph.ids, nodes)
    zero = np.zeros_like(unknown)
    if rows.weight_column is not None:
        weights = _weights(table, rows.weight_column)[rows.ends[1].index]
        zero = ~unknown & (weights == 0)
    loops = ~unknown & ~zero & (rows.pairs[0] == rows.pairs[1])
    kept = ~(unknown | zero | loops)
    if len(kept) and not kept.any():
        raise InputError(
            f"{table.source}: every edge would be dropped. {zero.sum():,} weigh zero, "
            f"{loops.sum():,} join a node to itself, and {unknown.sum():,} name an unknown node."
        )
    graph = graph.with_edges(rows.pairs[:, kept], None if weights is None else weights[kept])
    notes = {
        "edge_columns": [table.header[column] for column in rows.columns],
        "weight_column": None if rows.weight_column is None else table.header[rows.weight_column],
        "edge_rows": len(kept),
        "self_loops_dropped": int(loops.sum()),
        "zero_weight_edges_dropped": int(zero.sum()),
        "repeated_edges_merged": int(kept.sum()) - graph.num_edges,
        "unknown_edges_dropped": int(unknown.sum()),
    }
    return replace(graph, notes=graph.notes | notes)


def _weights(table: Table, column: int) -> np.ndarray:
    weights = table.numbers(column)
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.where(row)}: the weight {table.text(column).iloc[row]!r} is "
            f"{'negative' if weights[row] < 0 else 'not a plain number'}. A weight is a number "
            "such as 2 or 0.5, or 0 for no edge. Correct it, or remove the row."
        )
    return weights


def unknown_id_error(rows: EdgeRows, ids: list[str], nodes: Table | None) -> InputError:
    """Advises dropping such edges only where nothing suggests that they were misread."""
    unknown = (rows.pairs < 0).any(0)
    first = int(unknown.argmax())
    end = rows.ends[int(rows.pairs[0, first] >= 0)]
    where, value = rows.table.where(end.index[first]), end.iloc[first]
    if not value:
        return InputError(f"{where}: the edge has only one end. Fill it in, or remove the row.")
    message = (
        f"{where}: no node has the id {value[:100]!r}. "
        f"Edges with an unknown node: {unknown.sum():,} of {unknown.size:,}."
    )
    if nodes is None:
        return InputError(message)
    if cell := _unread_list(rows, ids):
        advice = f"If {cell[:100]!r} lists several nodes, name its column with --neighbour-column."
        return InputError(f"{message} {advice}")
    if cause := _likely_cause(_strangers(rows), ids, nodes):
        return InputError(f"{message} {cause}")
    if unknown.all():
        return InputError(
            f"{message} The nodes have ids such as {ids[0][:100]!r}. Name the right columns with "
            "--id-column, and --source-column and --target-column or --neighbour-column."
        )
    return InputError(
        f"{message} To leave them out, use drop_unknown_edges (--drop-unknown-edges)."
    )


def _strangers(rows: EdgeRows) -> list[str]:
    """A sample of the unknown ids."""
    unknown = pd.concat(end[found < 0] for end, found in zip(rows.ends, rows.pairs, strict=True))
    return unknown.drop_duplicates().head(SAMPLE).tolist()


def _unread_list(rows: EdgeRows, ids: list[str]) -> str | None:
    """One of the unknown ids, if many of them are really several nodes in one cell."""
    if rows.from_lists:
        return None
    known, strangers = set(ids), _strangers(rows)
    separators = "[,;|]" if any(" " in node for node in ids[:SAMPLE]) else r"[\s,;|]"
    lists = [
        cell
        for cell in strangers
        if sum(part.strip() in known for part in re.split(separators, cell)) >= 2
    ]
    return lists[0] if len(lists) >= BEYOND_CHANCE * len(strangers) else None


def _likely_cause(strangers: list[str], ids: list[str], nodes: Table) -> str | None:
    for column, name in enumerate(nodes.header):
        if not isinstance(nodes.cells.iloc[0, column], str | int | np.integer):
            continue
        values = nodes.text(column)
        if values.is_unique and values.isin(strangers).sum() >= 0.9 * len(strangers) > 1:
            return f"The column {name!r} has these values. If it holds the ids, use --id-column."

    spellings = {_loosely(node): node for node in ids}
    alike = [value for value in strangers if _loosely(value) in spellings]
    if len(alike) >= BEYOND_CHANCE * len(strangers):
        node = spellings[_loosely(alike[0])]
        return f"{alike[0]!r} looks like the node {node!r}. Spell them alike."
    return None


def _loosely(text: str) -> str:
    """What is left of an id after a spreadsheet, or a typist, has been at it."""
    return unicodedata.normalize("NFKC", whole_number(text)).casefold().strip("'\" ").lstrip("0")
