"""A graph's edges: from a table of pairs, or from a column that lists each node's neighbours."""

import re
import unicodedata
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.ids import positions, whole_number
from llm4gcl_core.data.lists import ITEMS, real_items, written_items
from llm4gcl_core.data.options import (
    EDGE_PARTS,
    ID,
    NEIGHBOURS,
    OTHER_IDS,
    SOURCE,
    TARGET,
    WEIGHT,
    ReadOptions,
)
from llm4gcl_core.data.reading import Source, read_table
from llm4gcl_core.data.table import JSON_KEY, Table, matches, option_for
from llm4gcl_core.errors import InputError

SAMPLE = 2000  # cells that are tried, to find a list's separator or why ids are unknown
ARROW_TEXT = pd.ArrowDtype(pa.large_string())  # splits into lists without Python objects


@dataclass(frozen=True)
class EdgeRows:
    """The edges as they are written: one for each row, or for each item of a row's list."""

    table: Table
    columns: tuple[int, int]
    ends: tuple[pd.Series, pd.Series]  # text, indexed by the position of the row
    pairs: np.ndarray  # [2, n]: the ends' positions among the ids, or -1
    weight_column: int | None = None


def read_edge_rows(source: Source, ids: pd.Series, options: ReadOptions) -> EdgeRows | None:
    """None if the table has no rows."""
    named = options.named("source", "target", "neighbour", "weight")
    expected = [*SOURCE, *TARGET, *NEIGHBOURS, *WEIGHT, *named]
    table = read_table(source, expected, options.encoding, EDGE_PARTS)
    return edge_rows(table.with_fields(named), ids, options)


def edge_rows(table: Table, ids: pd.Series, options: ReadOptions) -> EdgeRows | None:
    if _has_no_header(table, ids, options):
        table = table.with_header_as_data()
    if not len(table):
        return None
    weight = table.find(option_for("weight"), options.weight_column, WEIGHT)
    if weight is not None and not options.weight_column and (table.text(weight) == "").all():
        weight = None
    source, target, is_list = _end_columns(table, weight, options)
    return replace(rows_between(table, source, target, ids, is_list), weight_column=weight)


def _has_no_header(table: Table, ids: pd.Series, options: ReadOptions) -> bool:
    """Whether the first row is an edge. It is if it names nodes, even unknown ones by number."""
    named = options.named("source", "target", "neighbour")
    usual = table.matching([*SOURCE, *TARGET, *NEIGHBOURS])
    if table.header_row is None or len(table.header) < 2 or len(usual) >= 2:
        return False
    if named:  # by their names in the header, or else by their numbers
        return all(name.isdigit() and name not in table.header for name in named)
    first_two = pd.Series(table.header[:2], dtype="str")
    known = positions(first_two, ids) >= 0
    numbers = first_two.map(whole_number).str.isdigit()
    if not (numbers.all() or (known.any() and (first_two != "").all())):
        return False
    if table.header == [str(number) for number in range(len(table.header))]:
        warnings.warn(
            f"{table.source} starts with 0,1, which is read as an edge. If it is pandas' "
            "default header, pass source_column='0' and target_column='1'.",
            stacklevel=2,
        )
    return True


def _end_columns(table: Table, weight: int | None, options: ReadOptions) -> tuple[int, int, bool]:
    """The columns of the two ends, and whether the second lists neighbours."""
    others = [
        i for i, name in enumerate(table.header) if i != weight and name not in ("", JSON_KEY)
    ]
    if not options.named("source", "target", "neighbour"):
        if all(name.isdigit() for name in table.header) and len(table.header) >= 2:
            return 0, 1, False
        if len(table.header) == 2 or len(others) == 2:  # two columns may have any names
            first, second = others if len(others) == 2 else (0, 1)
            if first in table.matching([*TARGET, *NEIGHBOURS]):
                first, second = second, first
            return first, second, second in table.matching(NEIGHBOURS)

    listed = None
    if options.neighbour_column or not (options.target_column or table.matching(TARGET)):
        listed = table.find(option_for("neighbour"), options.neighbour_column, NEIGHBOURS)
    if listed is None:
        source = table.require(option_for("source"), options.source_column, SOURCE)
        return source, table.require(option_for("target"), options.target_column, TARGET), False
    unlisted = [column for column in range(len(table.header)) if column not in (listed, weight)]
    if len(unlisted) == 1 and not options.source_column:
        return unlisted[0], listed, True
    names = [*SOURCE, *ID, *OTHER_IDS, *options.named("id")]
    return table.require(option_for("source"), options.source_column, names), listed, True


def rows_between(table: Table, source: int, target: int, ids: pd.Series, is_list: bool) -> EdgeRows:
    firsts = table.text(source).reset_index(drop=True)
    seconds = real_items(table, target)
    if seconds is None:
        seconds = table.text(target).reset_index(drop=True)
        if is_list or seconds.str.startswith("[").any():
            seconds = _listed_ids(seconds[seconds != ""], ids, table.source)
    found = positions(firsts, ids)
    if not seconds.index.equals(firsts.index):
        firsts, found = firsts.take(seconds.index), found[seconds.index]
    pairs = np.stack([found, positions(seconds, ids)])
    return EdgeRows(table, (source, target), (firsts, seconds), pairs)


def _listed_ids(cells: pd.Series, ids: pd.Series, source: str) -> pd.Series:
    """The ids in cells such as `['a', 'b']`, `[1 2]` and `a|b`. A cell that is an id is that id."""
    is_id = positions(cells, ids) >= 0
    single, lists = cells[is_id], cells[~is_id]
    has_quotes = lists.str.contains("['\"]") & matches(lists, rf"[\[({{]{ITEMS}[\])}}]")
    bare = lists[~has_quotes]
    bracketed = matches(bare, r"\[.*\]|\(.*\)|\{.*\}")
    bare = bare.mask(bracketed, bare.str.slice(1, -1))

    def split(cells: pd.Series, separator: str) -> pd.Series:
        parts = cells.astype(ARROW_TEXT).str.split(separator, regex=True).explode()
        parts = parts.astype("str").str.strip()
        return parts[parts != ""]

    # Ids may hold any of the separators, so the right one is the one that finds the most nodes.
    separators = [r"\|", ";", ",", r"\n"]
    if not ids.str.contains(" ", regex=False).any():
        separators.append(r"[\s,;|]")
    sample = bare.iloc[:: 1 + len(bare) // SAMPLE]
    best = max(separators, key=lambda s: (positions(split(sample, s), ids) >= 0).sum())
    parts = [single, written_items(lists[has_quotes], source), split(bare, best)]
    return pd.concat(parts).sort_index(kind="stable")


def with_edge_rows(graph: TextGraph, rows: EdgeRows, nodes: Table, drop_unknown: bool) -> TextGraph:
    """The graph with these edges, and with notes on those that were merged or dropped."""
    table, weights = rows.table, None
    unknown = (rows.pairs < 0).any(0)
    if unknown.any() and (unknown.all() or not drop_unknown):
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
        f"Edges with an unknown node: {unknown.sum():,} of {len(unknown):,}."
    )
    if nodes is None:
        return InputError(message)
    strangers = pd.concat(end[found < 0] for end, found in zip(rows.ends, rows.pairs, strict=True))
    if advice := _likely_cause(strangers.drop_duplicates().head(SAMPLE).tolist(), ids, nodes):
        return InputError(f"{message} {advice}")
    if unknown.all():
        return InputError(
            f"{message} The nodes have ids such as {ids[0][:100]!r}. Name the right columns with "
            "--id-column, and --source-column and --target-column or --neighbour-column."
        )
    return InputError(
        f"{message} To leave them out, use drop_unknown_edges (--drop-unknown-edges)."
    )


def _likely_cause(strangers: list[str], ids: list[str], nodes: Table) -> str | None:
    for column, name in enumerate(nodes.header):
        if not isinstance(nodes.cells.iloc[0, column], str | int | np.integer):
            continue
        values = nodes.text(column)
        if values.is_unique and values.isin(strangers).sum() >= 0.9 * len(strangers) > 1:
            return f"The column {name!r} has these values. If it holds the ids, use --id-column."

    # A few such cases are to be expected by chance, among many ids that really are unknown.
    enough = len(strangers) / 5
    spellings = {_loosely(node): node for node in ids}
    alike = [value for value in strangers if _loosely(value) in spellings]
    if len(alike) >= enough:
        return (
            f"{alike[0]!r} looks like the node {spellings[_loosely(alike[0])]!r}. Spell them alike."
        )
    known = set(ids)
    pieces = {value: [part.strip() for part in re.split("[,;|]", value)] for value in strangers}
    lists = [v for v in strangers if known & set(pieces[v]) or known.issuperset(v.split() or [""])]
    if len(lists) >= enough:
        return (
            f"If {lists[0][:100]!r} lists several nodes, name its column with --neighbour-column."
        )
    return None


def _loosely(text: str) -> str:
    """What is left of an id after a spreadsheet, or a typist, has been at it."""
    return unicodedata.normalize("NFKC", whole_number(text)).casefold().strip("'\" ").lstrip("0")
