"""Cells that hold lists: real ones, or written out as JSON, Python and NumPy print them."""

import ast
import json
import re
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from llm4gcl_core.data.table import NUMBER, Table, as_text, matches
from llm4gcl_core.errors import InputError

LISTS = (list, tuple, set, np.ndarray)
ITEM = rf"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|{NUMBER}"""
ITEMS = rf"\s*(?:(?:{ITEM}|None|null|nan)[\s,]*)*"


class HoldsObjects(InputError):
    """A column that should hold texts or ids holds JSON objects."""


def nested_list(where: str) -> InputError:
    return InputError(
        f"{where}: the neighbours must be a plain list of ids. For weights, use an edges table "
        "with the columns source, target and weight."
    )


def real_items(table: Table, column: int, may_nest: bool = True) -> pd.Series | None:
    """If a column has real lists: every item as text, indexed by the position of its row."""
    values = table.cells.iloc[:, column].reset_index(drop=True)
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pd.Series(values.tolist(), dtype=object)
    if not _has(values, (*LISTS, dict)):
        return None
    while _has(values, LISTS):
        # pandas would open an object into its keys, and a set in an order that varies.
        require_no_objects(values, table, column)
        values = values.map(lambda v: sorted(v, key=str) if isinstance(v, set) else v).explode()
        if not may_nest and _has(values, LISTS):
            raise nested_list(
                table.where(next(p for p, v in values.items() if isinstance(v, LISTS)))
            )
    require_no_objects(values, table, column)
    return _filled(values, table.source)


def written_items(cells: pd.Series, source: str) -> pd.Series:
    """The items of cells that are brackets around `ITEMS`."""
    lists = pd.Series([_parse(cell) for cell in cells.tolist()], cells.index, dtype=object)
    return _filled(lists.explode(), source)


def items(table: Table, column: int) -> pd.Series:
    """A column's texts or labels, indexed by the position of their row: none, one or several each.

    One text that looks like a list stays as it is. They are lists where most of them are.
    """
    if (real := real_items(table, column)) is not None:
        return real
    cells = table.text(column).reset_index(drop=True)
    cells = cells[cells != ""]
    written = matches(cells, rf"\[{ITEMS}\]")
    if written.sum() * 2 <= len(cells):
        return cells
    listed = written_items(cells[written], table.source)
    return pd.concat([cells[~written], listed]).sort_index(kind="stable")


def joined(parts: pd.Series, rows: int, separator: str) -> list[str]:
    """A text for each row, from its `items`."""
    texts = np.full(rows, "", dtype=object)
    if parts.index.is_unique:
        texts[parts.index] = parts.to_numpy(object)
        return texts.tolist()
    positions, starts = np.unique(parts.index, return_index=True)
    flat, bounds = parts.tolist(), [*starts.tolist(), len(parts)]
    texts[positions] = [separator.join(flat[start:stop]) for start, stop in pairwise(bounds)]
    return texts.tolist()


def _has(values: pd.Series, kinds: tuple[type, ...]) -> bool:
    return values.dtype == object and any(
        issubclass(k, kinds) for k in set(map(type, values.to_numpy()))
    )


def require_no_objects(values: pd.Series, table: Table, column: int) -> None:
    if _has(values, (dict,)):
        position, cell = next((p, v) for p, v in values.items() if isinstance(v, dict))
        name = table.header[column]
        raise HoldsObjects(
            f"{table.where(position)}: {name!r} holds an object with the fields "
            f"{', '.join(map(str, list(cell)[:10]))}. Name one of them, as in '{name}.FIELD'."
        )


def _filled(values: pd.Series, source: str) -> pd.Series:
    text = as_text(values, source)
    return text[text != ""]


def _parse(cell: str) -> list:
    with suppress(ValueError):  # numbers stay as they are written: 1501.00010 is an id
        return json.loads(f"[{cell[1:-1]}]", parse_int=str, parse_float=str)
    # Item by item, since NumPy prints no commas and Python would join its items into one.
    return [_unquoted(item) for item in re.findall(ITEM, cell)]


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(SyntaxError, ValueError):
            return ast.literal_eval(item)
    return item[1:-1] if item[0] in "'\"" else item
