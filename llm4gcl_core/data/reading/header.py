"""Where a table begins, in a sheet or a text file: at the row with the expected column names."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from llm4gcl_core.data.table import Table, column_key, plain
from llm4gcl_core.errors import InputError

HEAD_ROWS = 40  # the header must be among these
TITLE_ROWS = 4  # rows above it that may be as wide as the table


def count_known(cells: Collection[str], known: set[str]) -> int:
    return len(known.intersection(map(column_key, cells)))


def find_header(head: Sequence[Sequence[str]], known: set[str]) -> int:
    """Titles may stand above the header. Without expected names, it is the first wide row."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    usual = max(Counter(filled).most_common(), key=lambda item: (item[1], item[0]))[0]
    first_full = next(row for row, count in enumerate(filled) if count >= usual)
    hits = [count_known(cells, known) for cells in head[: first_full + TITLE_ROWS + 1]]
    # Below the first full row, one expected name could be data: a node called "text".
    named = [row for row, count in enumerate(hits) if count >= (1 if row <= first_full else 2)]
    if named:
        return max(named, key=hits.__getitem__)
    width = len(head[first_full])
    wide = (row for row in range(first_full) if filled[row] >= 2 and len(head[row]) == width)
    return next(wide, first_full)


def named_width(header: Sequence[str]) -> int:
    return max(place for place, name in enumerate(header, 1) if name.strip())


def rows_like(rows: pd.DataFrame, cells: Sequence[str]) -> pd.Index:
    """The rows that begin with these cells."""
    alike = np.arange(len(rows))
    for column, cell in zip(rows.columns, cells, strict=False):
        if len(alike):
            values = rows[column] if len(alike) == len(rows) else rows[column].iloc[alike]
            alike = alike[values.str.strip() == cell]
    return rows.index[alike]


def table_from_rows(rows: pd.DataFrame, known: set[str], path: Path, unit: str) -> Table:
    """`rows` holds text, begins with the header, and is indexed by line or row number."""
    header, header_row = rows.iloc[0].str.strip().tolist(), int(rows.index[0])
    hits, body = count_known(header, known), rows.iloc[1:]
    width = named_width(header) if hits else len(header)
    overfull = np.zeros(len(body), dtype=bool)
    for column in body.columns[width:]:
        overfull |= body[column].str.strip() != ""
    if overfull.any():
        found = named_width(body[overfull].iloc[0].tolist())
        raise wrong_width(f"{path}, {unit} {body.index[overfull][0]}", width, found)

    unwanted = rows_like(body, [""] * width)
    if hits >= 2:  # joined exports repeat their header
        unwanted = unwanted.union(rows_like(body, header))
    if len(unwanted):
        body = body[~body.index.isin(unwanted)]
    kept = [i for i in range(width) if header[i] or (body.iloc[:, i].str.strip() != "").any()]
    return Table(body.iloc[:, kept], [header[i] for i in kept], str(path), unit, header_row)


def wrong_width(where: str, expected: int, found: int) -> InputError:
    return InputError(
        f"{where}: expected {expected} cells, as in the first row of the table, and found {found}. "
        "A cell with a separator or line break needs quotes."
    )


def pick_part(hits: dict[str, int], wanted: Collection[str], path: Path) -> str:
    """Of a file's tables, the one with a wanted name, or else with the most expected columns."""
    if not hits:
        raise InputError(f"{path} is empty.")
    best = [name for name in hits if plain(name) in wanted]
    best = best or [name for name in hits if hits[name] == max(hits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several parts that could be the table: {', '.join(best)}.")
    return best[0]
