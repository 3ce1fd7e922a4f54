"""Read edges: from a table of pairs, or from a column that lists each node's neighbours."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from llm4gcl_core.data.edge_rows import EdgeRows
from llm4gcl_core.data.ids import positions, whole_number
from llm4gcl_core.data.lists import ITEMS, nested_list, real_items, written_items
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
from llm4gcl_core.data.table import ROW_NUMBERS, Table, matches, option_for

SAMPLE = 2000  # cells that are tried, to find a list's separator
NESTED = r"\[\s*[\[({].*|\{[^,]*: .*"  # [(2, 0.5)] or {2: 0.5}
ARROW_TEXT = pd.ArrowDtype(pa.large_string())  # splits into lists without Python objects


def read_edge_rows(source: Source, ids: pd.Series, options: ReadOptions) -> EdgeRows | None:
    """None if the table has no rows."""
    named = options.named("source", "target", "neighbour", "weight")
    expected = [*SOURCE, *TARGET, *NEIGHBOURS, *WEIGHT, *named]
    table = read_table(source, expected, options.encoding, EDGE_PARTS).with_fields(named)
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
    is_pandas_default = table.header == [str(number) for number in range(len(table.header))]
    if named:  # by their names in the header, or else by their numbers
        return not is_pandas_default and all(name.isdigit() and name != "0" for name in named)
    first_two = pd.Series(table.header[:2], dtype="str")
    known = positions(first_two, ids) >= 0
    numbers = first_two.map(whole_number).str.isdigit()
    if not (numbers.all() or (known.any() and (first_two != "").all())):
        return False
    if is_pandas_default:
        warnings.warn(
            f"{table.source} starts with 0,1, which is read as an edge. If it is pandas' "
            "default header, pass source_column='0' and target_column='1'.",
            stacklevel=2,
        )
    return True


def _end_columns(table: Table, weight: int | None, options: ReadOptions) -> tuple[int, int, bool]:
    """The columns of the two ends, and whether the second lists neighbours."""
    others = [column for column in range(len(table.header)) if column != weight]
    if len(others) > 2:
        others = [column for column in others if table.header[column] not in ROW_NUMBERS]
    if not options.named("source", "target", "neighbour"):
        if all(name.isdigit() for name in table.header) and len(table.header) >= 2:
            return 0, 1, False
        if len(others) == 2:  # two columns may have any names
            first, second = others
            if first in table.matching([*TARGET, *NEIGHBOURS]):
                first, second = second, first
            return first, second, second in table.matching(NEIGHBOURS)

    listed = None
    if options.neighbour_column or not (options.target_column or table.matching(TARGET)):
        listed = table.find(option_for("neighbour"), options.neighbour_column, NEIGHBOURS)
    if listed is None:
        source = table.require(option_for("source"), options.source_column, SOURCE)
        return source, table.require(option_for("target"), options.target_column, TARGET), False
    unlisted = [column for column in others if column != listed]
    if len(unlisted) == 1 and not options.source_column:
        return unlisted[0], listed, True
    names = [*SOURCE, *ID, *OTHER_IDS, *options.named("id")]
    return table.require(option_for("source"), options.source_column, names), listed, True


def rows_between(table: Table, source: int, target: int, ids: pd.Series, is_list: bool) -> EdgeRows:
    firsts = table.text(source).reset_index(drop=True)
    seconds = real_items(table, target, may_nest=False)
    if seconds is None:
        seconds = table.text(target).reset_index(drop=True)
        is_list = is_list or bool(seconds.str.startswith("[").any())
        if is_list:
            seconds = _listed_ids(seconds[seconds != ""], ids, table)
    found = positions(firsts, ids)
    if not seconds.index.equals(firsts.index):
        firsts, found = firsts.take(seconds.index), found[seconds.index]
    pairs = np.stack([found, positions(seconds, ids)])
    return EdgeRows(table, (source, target), (firsts, seconds), pairs, from_lists=is_list)


def _listed_ids(cells: pd.Series, ids: pd.Series, table: Table) -> pd.Series:
    """The ids in cells such as `['a', 'b']`, `[1 2]` and `a|b`. A cell that is an id is that id."""
    is_id = positions(cells, ids) >= 0
    single, lists = cells[is_id], cells[~is_id]
    if (nested := matches(lists, NESTED)).any():
        raise nested_list(table.where(lists.index[nested][0]))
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
    parts = [single, written_items(lists[has_quotes], table.source), split(bare, best)]
    return pd.concat(parts).sort_index(kind="stable")
