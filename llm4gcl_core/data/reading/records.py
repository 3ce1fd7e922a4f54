"""JSON Lines, and the ways in which a table is laid out in one JSON document."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from llm4gcl_core.data.reading.files import format_of, read_text
from llm4gcl_core.data.reading.header import count_known, pick_part
from llm4gcl_core.data.table import JSON_KEY, Table, column_key, plain
from llm4gcl_core.errors import InputError

MAX_RARE_FIELDS = 200


def read_json(path: Path, known: set[str], encoding: str | None, parts: Collection[str]) -> Table:
    values = _values(read_text(path, encoding), path)
    if len(values) == 1:
        (document,) = values.values()
        if isinstance(document, list):
            return _from_records(document, known, path)
        if isinstance(document, dict) and format_of(path) == ".json":
            return _from_object(document, known, parts, path)
    return _from_records(list(values.values()), known, path, list(values))


def _values(text: str, path: Path) -> dict[int, Any]:
    """The one document, or the value of each line by its number."""
    number = 1
    try:
        try:
            return {1: json.loads(text)} if text.strip() else {}
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        values, decoder = {}, json.JSONDecoder()
        for number, line in enumerate(text.split("\n"), 1):
            if line and not line.isspace():
                values[number] = decoder.decode(line)
        return values
    except (ValueError, RecursionError) as error:
        number += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}, line {number}: not valid JSON ({cause}).") from None


def _from_records(
    records: list, known: set[str], path: Path, lines: Sequence[int] | None = None
) -> Table:
    unit, numbers = ("line", lines) if lines else ("record", range(1, len(records) + 1))
    if all(isinstance(record, list) for record in records):
        records = [dict(enumerate(record)) for record in records]
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, {unit} {number}: expected a JSON object.")
    frame = frame_of(records, known).set_axis(pd.Index(numbers, dtype="int64"))
    return Table(frame, list(map(str, frame.columns)), str(path), unit)


def frame_of(records: list[dict], known: Collection[str]) -> pd.DataFrame:
    """A column for each field. A mass of rare ones is left out: it would take quadratic memory."""
    uses = Counter(chain.from_iterable(records))
    least = len(records) / 100 if len(uses) > MAX_RARE_FIELDS else 0
    fields = [
        field for field, count in uses.items() if count >= least or column_key(field) in known
    ]
    columns = {field: [record.get(field) for record in records] for field in fields}
    return pd.DataFrame(columns, index=range(len(records)), dtype=object)


def _from_object(document: dict, known: set[str], parts: Collection[str], path: Path) -> Table:
    """pandas' orients, a wrapper around lists of records, or a row under each key."""
    if isinstance(document.get("columns"), list) and _holds(document.get("data"), list):
        rows = [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
        return _from_records(rows, known, path)  # pandas' orient="split"

    lists = {
        name: value
        for name, value in document.items()
        if _holds(value, dict) or (isinstance(value, list) and plain(name) in parts)
    }
    has_columns = any(isinstance(document[key], list) and plain(key) in known for key in document)
    if lists and (not has_columns or any(plain(name) in parts for name in lists)):
        return _from_lists(document, lists, known, parts, path)

    nested: dict[str, Any] = {
        key: value for key, value in document.items() if isinstance(value, dict | list)
    }
    if not nested or count_known(document.keys() - nested.keys(), known):
        return _from_records([document], known, path)
    first = next(iter(nested.values()))
    if _share_known(nested, known) > _share_known(first if isinstance(first, dict) else {}, known):
        nested = _by_row(nested)
    rows = []
    for key in sorted(nested, key=int) if all(map(str.isdecimal, nested)) else nested:
        fields = nested[key] if isinstance(nested[key], dict) else {"neighbours": nested[key]}
        rows.append({JSON_KEY: key, **fields})
    return _from_records(rows, known, path)


def _from_lists(
    document: dict, lists: dict[str, list], known: set[str], parts: Collection[str], path: Path
) -> Table:
    """One of several lists of records, as in node-link JSON."""
    hits = {
        name: count_known(rows[0], known) if _holds(rows, dict) else 0
        for name, rows in lists.items()
    }
    name = pick_part(hits, parts, path)
    rows = lists[name]
    if name == "nodes" and _holds(rows, dict) and not any("id" in row for row in rows):
        rows = [{**row, JSON_KEY: place} for place, row in enumerate(rows)]  # as in D3
    others = [key for key, value in document.items() if isinstance(value, list) and key != name]
    return replace(_from_records(rows, known, path), other_parts=others)


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _share_known(keys: Collection[str], known: set[str]) -> float:
    return count_known(keys, known) / max(1, len(keys))


def _by_row(columns: dict[str, Any]) -> dict[str, Any]:
    """The rows of `{column: {key: value}}`, which pandas writes, or of `{column: [values]}`."""
    rows: dict[str, dict] = {}
    for name, column in columns.items():
        for key, value in column.items() if isinstance(column, dict) else enumerate(column):
            rows.setdefault(str(key), {})[name] = value
    return rows
