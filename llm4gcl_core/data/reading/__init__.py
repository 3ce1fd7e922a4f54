"""Read a table from a file or a DataFrame."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow.parquet as pq

from llm4gcl_core.data.reading.delimited import read_delimited
from llm4gcl_core.data.reading.files import (
    explained,
    format_of,
    opened,
    read_bytes,
    read_text,
    require_size,
    stem_of,
    text_lines,
)
from llm4gcl_core.data.reading.records import read_json
from llm4gcl_core.data.reading.workbook import read_workbook
from llm4gcl_core.data.table import Table, column_key
from llm4gcl_core.errors import InputError

__all__ = [
    "FORMATS",
    "Source",
    "format_of",
    "opened",
    "read_table",
    "read_text",
    "stem_of",
    "text_lines",
]

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".edges", ".edgelist")
JSON = (".jsonl", ".ndjson", ".json")
FORMATS = (*DELIMITED, *JSON, ".parquet", ".xlsx")

Source: TypeAlias = str | Path | pd.DataFrame


def read_table(
    source: Source, names: Collection[str], encoding: str | None = None, parts: Collection[str] = ()
) -> Table:
    """Read a file or DataFrame.

    Args:
        names: the column names that are expected. They mark the header.
        parts: where a file holds several tables (sheets, JSON lists), the names of the one to read.
    """
    if isinstance(source, pd.DataFrame):
        return table_of(source, "The DataFrame")
    path = Path(source).expanduser()
    kind, known = format_of(path), {column_key(name) for name in names}
    with explained(path):
        if kind in DELIMITED:
            return read_delimited(path, known, encoding)
        if kind in JSON:
            return read_json(path, known, encoding, parts)
        if kind == ".xlsx":
            return read_workbook(path, known, parts)
        if kind == ".parquet":
            return _read_parquet(path)
    raise InputError(f"Cannot read {path}: the supported formats are {', '.join(FORMATS)}.")


def table_of(frame: pd.DataFrame, source: str, unit: str = "row") -> Table:
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).dropna(how="all")
    return Table(frame, [str(name) for name in frame.columns], source, unit)


def _read_parquet(path: Path) -> Table:
    file = io.BytesIO(read_bytes(path))
    about = pq.read_metadata(file)
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    require_size(path, max(stored, about.num_rows * about.num_columns))
    return table_of(pd.read_parquet(file, dtype_backend="numpy_nullable"), str(path))
