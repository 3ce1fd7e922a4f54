"""Build a graph from a table of nodes and, if there is one, a table of edges."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import torch

from llm4gcl_core.data import options as names
from llm4gcl_core.data.edge_rows import EdgeRows, unknown_id_error, with_edge_rows
from llm4gcl_core.data.edge_tables import read_edge_rows, rows_between
from llm4gcl_core.data.graph import Split, TextGraph, number_labels
from llm4gcl_core.data.ids import with_unique_ids
from llm4gcl_core.data.labels import read_labels
from llm4gcl_core.data.lists import items, joined
from llm4gcl_core.data.options import ReadOptions
from llm4gcl_core.data.reading import Source, read_table
from llm4gcl_core.data.table import JSON_KEY, Table, column_key, matches, option_for, plain
from llm4gcl_core.errors import InputError

PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "unused"), ""),
}
TOTAL = r"(?i)((grand )?totals?|sum|summe|gesamt|итого|合计|总计|合計)[\s:]*(\(.*\))?"
SUBTOTAL = r"(?i)sub-?total[\s:]*"
FIGURE = r"[^\pL]*|\d+ \pL+"  # nothing, 1,200.50 or 6 items


def graph_from_tables(
    nodes: Source, edges: Source | None, options: ReadOptions, known_ids: Sequence[str] = ()
) -> TextGraph:
    """Edges may also end at `known_ids`, which follow the table's nodes, without text or label."""
    table = read_table(nodes, node_names(options), options.encoding, names.NODE_PARTS)
    has_edges = any(plain(part) in names.EDGE_PARTS for part in table.other_parts)
    if edges is None and has_edges and not options.neighbour_column:
        edges = nodes
    return graph_from_table(table.with_fields(node_names(options)), edges, options, known_ids)


def node_names(options: ReadOptions) -> list[str]:
    """The columns that a table of nodes may have."""
    usual = names.ID, names.OTHER_IDS, names.TEXT, names.TITLE, names.LABEL, names.SPLIT
    named = [*options.named("id", "label", "split", "neighbour"), *options.text_columns]
    return [*chain(*usual), *names.NEIGHBOURS, *named]


def graph_from_table(
    given: Table, edges: Source | None, options: ReadOptions, known_ids: Sequence[str] = ()
) -> TextGraph:
    if not len(given):
        raise InputError(f"{given.source} has no nodes.")
    id_column = _id_column(given, options)
    without_totals = _without_totals(given, id_column)
    table = with_unique_ids(without_totals, id_column)
    ids = pd.concat([table.text(id_column), pd.Series(known_ids, dtype="str")])
    text_columns, texts = _texts(table, options)
    split_column = _split_column(table, options)
    labels = read_labels(table, options, taken=[id_column, *text_columns])
    rows = _edge_rows(table, id_column, ids, edges, options)

    used = [id_column, *text_columns, labels.column, split_column]
    unused_by_edges = []
    if rows and rows.table is table:
        used += rows.columns
    elif rows:
        unused_by_edges = rows.table.unused([*rows.columns, rows.weight_column])
    read_parts = () if edges is None else names.EDGE_PARTS
    ignored = {
        **labels.passed_over,
        **{name: labels.passed_over.get(name, "") for name in table.unused(used)},
        **{f"edges.{name}": "" for name in unused_by_edges},
        **{part: "another table" for part in table.other_parts if plain(part) not in read_parts},
    }
    blanks = [""] * len(known_ids)
    numbers, class_names = number_labels(labels.names + blanks)
    graph = TextGraph(
        ids=ids.tolist(),
        texts=texts + blanks,
        edge_index=torch.empty(2, 0, dtype=torch.long),
        labels=numbers,
        class_names=class_names,
        split=None if split_column is None else _split(table, split_column),
        notes={
            "id_column": table.header[id_column],
            "text_columns": [table.header[column] for column in text_columns],
            "label_column": None if labels.column is None else table.header[labels.column],
            "split_column": None if split_column is None else table.header[split_column],
            "ignored": ignored,
            "repeated_rows_merged": len(without_totals) - len(table),
            "total_rows_dropped": len(given) - len(without_totals),
            "edge_rows": 0,
            "self_loops_dropped": 0,
            "repeated_edges_merged": 0,
            "unknown_edges_dropped": 0,
        },
    )
    return with_edge_rows(graph, rows, table, options.drop_unknown_edges) if rows else graph


def read_pairs(source: Source, ids: Sequence[str], options: ReadOptions) -> np.ndarray:
    """The positions in `ids` of each row's source and target, with nothing merged: [2, rows]."""
    rows = read_edge_rows(source, pd.Series(ids, dtype="str"), options)
    if rows is None:
        return np.empty((2, 0), dtype=np.int64)
    if not rows.ends[1].index.equals(pd.RangeIndex(len(rows.table))):
        raise InputError(f"{rows.table.source} must have one pair in each row, and holds lists.")
    if (rows.pairs < 0).any():
        raise unknown_id_error(rows, list(ids), None)
    return rows.pairs.astype(np.int64)


def _id_column(table: Table, options: ReadOptions) -> int:
    option = option_for("id")
    if options.id_column is None and not table.matching(names.ID):
        for name in names.OTHER_IDS:
            if table.matching([name]):
                return table.require(option, None, [name])
        for column in table.matching([JSON_KEY]):
            # pandas numbers the rows of any table. Only node-link JSON links them by number.
            numbered = table.text(column).tolist() == list(map(str, range(len(table))))
            if table.other_parts or not numbered:
                return column
    return table.require(option, options.id_column, names.ID)


def _without_totals(table: Table, id_column: int) -> Table:
    """A spreadsheet's total, at the end, and its subtotals: that word, and otherwise figures."""
    if table.header_row is None:
        return table
    ids = table.text(id_column)
    totals = matches(ids, SUBTOTAL).copy()
    totals[-1] |= len(table) > 1 and matches(ids[-1:], TOTAL)[0]
    for row in np.flatnonzero(totals):
        others = table.cells.iloc[row].drop(table.cells.columns[id_column])
        totals[row] = matches(others, FIGURE).all()
    return replace(table, cells=table.cells[~totals]) if totals.any() else table


def _texts(table: Table, options: ReadOptions) -> tuple[list[int], list[str]]:
    """The text's columns, and the texts. Unless they are named, they are a title and a body."""
    option = option_for("text")
    if options.text_columns:
        columns = [table.require(option, name, names.TEXT) for name in options.text_columns]
    else:
        title_and_body = table.find(option, None, names.TITLE), table.find(option, None, names.TEXT)
        columns = [column for column in title_and_body if column is not None]
    if not columns:
        raise table.column_error("has no text column", option)
    parts = [joined(items(table, column), len(table), "\n") for column in columns]
    may_hold_title = len(columns) == 2 and column_key(table.header[columns[1]]) != "abstract"
    if may_hold_title and not options.text_columns and all(map(str.__contains__, *parts[::-1])):
        del columns[0], parts[0]
    if len(parts) == 1:
        return columns, parts[0]
    return columns, ["\n".join(filter(None, texts)) for texts in zip(*parts, strict=True)]


def _split_column(table: Table, options: ReadOptions) -> int | None:
    """A column that only has a usual name may be something else, such as a community."""
    column = table.find(option_for("split"), options.split_column, names.SPLIT)
    if column is None or options.split_column or column in table.matching(names.SPLIT[:1]):
        return column
    return column if table.text(column).str.lower().isin(PARTS.keys() - {""}).any() else None


def _split(table: Table, column: int) -> Split | None:
    parts = table.text(column).str.lower().map(PARTS)
    if (unknown := parts.isna()).any():
        raise InputError(
            f"{table.where(unknown.argmax())}: the split "
            f"{table.text(column).iloc[unknown.argmax()]!r} is not train, val, test or empty."
        )
    split = Split(*(torch.from_numpy(np.flatnonzero(parts == name)) for name in Split._fields))
    return split if any(map(len, split)) else None


def _edge_rows(
    nodes: Table, id_column: int, ids: pd.Series, edges: Source | None, options: ReadOptions
) -> EdgeRows | None:
    """From the edges table if there is one, and else from the nodes' lists of neighbours."""
    if edges is not None:
        if nodes.matching(options.named("neighbour")):
            raise InputError(
                f"{nodes.source} lists the neighbours, and there is an edges table too. Give that "
                "file alone, or leave out neighbour_column (--neighbour-column)."
            )
        return read_edge_rows(edges, ids, options)
    if named := options.named("source", "target", "weight"):
        raise InputError(f"The column {named[0]!r} is for an edges table, and there is none.")
    column = nodes.find(option_for("neighbour"), options.neighbour_column, names.NEIGHBOURS)
    if column is None:
        return None
    if not options.neighbour_column and nodes.is_numeric(column):
        raise InputError(
            f"{nodes.source}: {nodes.header[column]!r} has one number in each row. If that is an "
            "id, name the column with --neighbour-column. If it is a count, pass an empty name."
        )
    return rows_between(nodes, id_column, column, ids, is_list=True)
