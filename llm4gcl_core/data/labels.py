"""Which column of a nodes table holds the classes, and what they are."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from llm4gcl_core.data.ids import whole_number
from llm4gcl_core.data.lists import HoldsObjects, items, joined
from llm4gcl_core.data.options import LABEL, ReadOptions
from llm4gcl_core.data.table import Table, column_key, option_for
from llm4gcl_core.errors import InputError

OR_EXACT = "use exact_labels (--exact-labels)"


class Labels(NamedTuple):
    names: list[str]  # one for each row, empty where it has none
    column: int | None
    passed_over: dict[str, str]  # columns with a usual name, and why each is not classes


def read_labels(table: Table, options: ReadOptions, taken: Collection[int | None]) -> Labels:
    """`taken` are the columns that have another role."""
    passed_over: dict[str, str] = {}
    if options.label_column is not None:
        column = table.find(option_for("label"), options.label_column, LABEL)
    else:
        column = None
        own = table.matching(LABEL[:1])
        for candidates in (own, table.matching(LABEL[1:])):
            doubts = {c: _doubt(table, c, options) for c in candidates if c not in taken}
            passed_over |= {table.header[c]: doubt for c, doubt in doubts.items() if doubt}
            column = table.only([c for c in doubts if not doubts[c]], option_for("label"))
            if column is not None:
                break
    if column is None:
        return Labels([""] * len(table), None, passed_over)

    labels = _distinct_items(table, column)
    if not options.exact_labels:
        labels = _with_whole_numbers_alike(labels)
        _require_one_each(table, labels)
        _require_one_spelling(table, labels)
    return Labels(joined(labels, len(table), "; "), column, passed_over)


def _distinct_items(table: Table, column: int) -> pd.Series:
    labels = items(table, column)
    return labels if labels.index.is_unique else labels[~labels.reset_index().duplicated().array]


def _doubt(table: Table, column: int, options: ReadOptions) -> str | None:
    """Why a column with a usual name is something else: a mail's subject, a display name."""
    name = column_key(table.header[column])
    if name == LABEL[0] and options.exact_labels:
        return None
    try:
        labels = _distinct_items(table, column)
    except HoldsObjects:
        return "it holds objects"
    rows, distinct = len(table), labels.nunique()
    if name != LABEL[0] and not labels.index.is_unique:
        return "several in a row"
    if labels.index.is_unique and distinct > min(max(20, rows / 2), max(4, 0.8 * rows)):
        return f"{distinct:,} different values in {rows:,} rows"
    if table.header[column] == "Label" and "Id" in table.header and distinct == rows > 2:
        return "display names, as in Gephi"
    if name == "y" and any(map(table.is_numeric, table.matching(["x"]))):
        return "a coordinate, beside x"
    if name == "y" and (table.numbers(column) % 1 > 0).any():
        return "measurements"
    if table.header[column].endswith(":LABEL") and distinct == 1:
        return "the one type of all the nodes"
    return None


def _with_whole_numbers_alike(labels: pd.Series) -> pd.Series:
    """Beside the class 1, the label 1.0 is that class."""
    names = set(labels.unique())
    same = {
        name: whole for name in names if (whole := whole_number(name)) != name and whole in names
    }
    return labels.replace(same) if same else labels


def _require_one_each(table: Table, labels: pd.Series) -> None:
    if not labels.index.is_unique:
        position = labels.index[labels.index.duplicated()][0]
        raise _several(table, position, labels[position].tolist())
    firsts = labels.drop_duplicates()
    names = set(firsts)
    for position, name in firsts.items():
        # A comma or a slash is often part of one name, and a semicolon or a bar seldom is.
        for separators, enough in ((r"[;|\n]", any), ("[,/]", all)):
            parts = [part.strip() for part in re.split(separators, name)]
            if len(parts) > 1 and enough(part in names for part in parts):
                raise _several(table, position, parts)


def _several(table: Table, position: int, labels: list[str]) -> InputError:
    listed = ", ".join(map(repr, labels[:5]))
    return InputError(
        f"{table.where(position)}: the node has several labels, {listed}, and can have one. "
        "Keep one, or read no labels with --label-column=''. If each such "
        f"combination is a class of its own, {OR_EXACT}."
    )


def _require_one_spelling(table: Table, labels: pd.Series) -> None:
    seen: dict[str, str] = {}
    for position, name in labels.drop_duplicates().items():
        loose = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if seen.setdefault(loose, name) != name:
            raise InputError(
                f"{table.where(position)}: the label {name!r} looks like another spelling of "
                f"{seen[loose]!r}. Spell them alike or, if they are two classes, {OR_EXACT}."
            )
