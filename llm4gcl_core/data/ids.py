"""Node ids: one for each row, and finding them again in another table."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llm4gcl_core.data.lists import require_no_objects
from llm4gcl_core.data.table import ROW_NUMBERS, Table, cell_text, matches
from llm4gcl_core.errors import InputError

FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?|[eE]\+[0-9]{1,2})")


def whole_number(text: str) -> str:
    """104.0 and 1.04E+02 as 104, and anything else as it is. Past 2^53, a float has lost digits."""
    if FLOAT.fullmatch(text) and abs(number := Decimal(text)) < 2**53 and number == int(number):
        return str(int(number))
    return text


def positions(values: pd.Series, ids: pd.Series) -> np.ndarray:
    """Where each value is in `ids`, or -1. Where there is no node 104.0, that is the node 104."""
    found = _index_in(values, ids)
    missing = found < 0
    if missing.any() and (_has_floats(values[missing]) or _has_floats(ids)):
        found[missing] = _index_in(_whole_numbers(values[missing]), _whole_numbers(ids))
    return found


def _index_in(values: pd.Series, ids: pd.Series) -> np.ndarray:
    found = pc.index_in(pa.array(values, pa.large_string()), pa.array(ids, pa.large_string()))
    return found.fill_null(-1).to_numpy().copy()


def _has_floats(values: pd.Series) -> bool:
    return bool(matches(values, FLOAT.pattern).any())


def _whole_numbers(values: pd.Series) -> pd.Series:
    codes, distinct = values.factorize()
    return pd.Series(distinct.map(whole_number).take(codes))


def with_unique_ids(table: Table, column: int) -> Table:
    """Without the rows that repeat an earlier one exactly. Any other repeated id is an error."""
    require_no_objects(table.cells.iloc[:, column].reset_index(drop=True), table, column)
    ids = table.text(column)
    if (empty := ids == "").any():
        raise InputError(f"{table.where(empty.argmax())}: the node has no id.")
    shared = ids.duplicated(keep=False).to_numpy()
    if not shared.any():
        return table
    compared = [i for i, name in enumerate(table.header) if i == column or name not in ROW_NUMBERS]
    repeats = np.zeros(len(table), dtype=bool)
    repeats[shared] = (
        table.cells[shared].iloc[:, compared].astype(object).map(_in_full).duplicated()
    )
    table, ids = replace(table, cells=table.cells[~repeats]), ids[~repeats]
    if (repeated := ids.duplicated()).any():
        value = ids.iloc[repeated.argmax()]
        raise InputError(
            f"{table.where(repeated.argmax())}: the node id {value!r} is repeated; "
            f"{table.unit} {(ids == value).idxmax()} has it too, with other values."
        )
    return table


def _in_full(cell: object) -> str:
    """A cell for comparing. NumPy would print a long list with a gap in it."""
    if isinstance(cell, dict):
        return repr(sorted((str(key), _in_full(value)) for key, value in cell.items()))
    if isinstance(cell, list | np.ndarray):
        return repr(list(map(_in_full, cell)))
    return cell_text(cell).strip()
