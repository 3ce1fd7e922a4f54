"""Vectors that were written with ids, back in the order of a graph's nodes."""

import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from torch import Tensor

from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.ids import positions, with_unique_ids
from llm4gcl_core.data.options import ID
from llm4gcl_core.data.output import without_formula_guards
from llm4gcl_core.data.reading import format_of, read_table, table_of
from llm4gcl_core.data.reading.files import explained, read_archive
from llm4gcl_core.data.table import Table, column_key
from llm4gcl_core.errors import InputError

DIMENSION = re.compile(r"z?(\d+)")
LISTED = ("vector", "embedding", "z")

Vectors: TypeAlias = Tensor | np.ndarray | pd.DataFrame | str | Path


def vectors_for(graph: TextGraph, z: Vectors) -> Tensor:
    """A row for each node. A path or a DataFrame is matched on ids, and may have more nodes.

    A tensor or an array has no ids, and must be in the nodes' order already.
    """
    if not isinstance(z, str | Path | pd.DataFrame):
        return graph.check_rows(z)
    table = _read(z)
    if len(found := table.matching(ID[:1]) or table.matching(ID)) != 1:
        raise InputError(
            f"{table.source} needs one column or index named 'id', to match its rows to the nodes."
        )
    table = with_unique_ids(table, found[0])
    written, wanted = table.text(found[0]), pd.Series(graph.ids, dtype="str")
    rows = positions(wanted, written)
    if (rows < 0).any():  # a CSV file's ids may have been guarded against spreadsheets
        rows = positions(wanted, without_formula_guards(written.to_frame("id"))["id"])
    if (missing := rows < 0).any():
        raise InputError(
            f"{table.source} has no vector for the node {wanted[missing.argmax()]!r}. Nodes "
            f"without one: {missing.sum():,} of {len(wanted):,}."
        )
    return graph.check_rows(_matrix(table)[rows])


def _read(source: str | Path | pd.DataFrame) -> Table:
    if isinstance(source, pd.DataFrame):
        has_ids = source.index.name is None and pd.api.types.is_string_dtype(source.index)
        return read_table(source.rename_axis("id") if has_ids else source, ())
    path = Path(source).expanduser()
    if format_of(path) != ".npz":
        return read_table(path, [*ID, *LISTED, "z0", "z1"])
    with explained(path):
        file = read_archive(path)
        try:
            arrays = np.load(file, allow_pickle=False)
            frame = pd.DataFrame(arrays["vectors"], pd.Index(arrays["ids"], name="id"))
        except (KeyError, ValueError) as error:
            raise InputError(f"{path} must hold the arrays ids and vectors: {error}") from None
    return table_of(frame, str(path))


def _matrix(table: Table) -> np.ndarray:
    """Only columns that are named as dimensions: any other could be the labels."""
    matches = {i: DIMENSION.fullmatch(column_key(name)) for i, name in enumerate(table.header)}
    order = {column: int(match[1]) for column, match in matches.items() if match}
    if order:
        matrix = np.empty((len(order), len(table)), dtype=np.float32)
        for place, column in enumerate(sorted(order, key=order.__getitem__)):
            matrix[place] = table.numbers(column)
        matrix = matrix.T
    else:
        try:
            (column,) = table.matching(LISTED)
            matrix = np.stack(table.cells.iloc[:, column].tolist()).astype(np.float32)
        except (TypeError, ValueError):
            raise InputError(
                f"{table.source} needs the columns z0, z1 and so on, or a column 'vector' of "
                "lists of numbers that are equally long."
            ) from None
    if (wrong := ~np.isfinite(matrix.reshape(len(table), -1)).all(axis=1)).any():
        raise InputError(f"{table.where(int(wrong.argmax()))}: a value is not a finite number.")
    return matrix
