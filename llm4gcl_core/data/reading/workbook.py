"""Excel workbooks, parsed by calamine."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook

from llm4gcl_core.data.reading.files import read_archive
from llm4gcl_core.data.reading.header import (
    HEAD_ROWS,
    count_known,
    find_header,
    pick_part,
    rows_like,
    table_from_rows,
)
from llm4gcl_core.data.table import Table, cell_text


def read_workbook(path: Path, known: set[str], parts: Collection[str]) -> Table:
    book, sheets = CalamineWorkbook.from_filelike(read_archive(path)), {}
    for name in book.sheet_names:
        rows = _filled_rows(book.get_sheet_by_name(name, load_merged_cells=True))
        if len(rows):
            sheets[name] = rows.iloc[find_header(rows[:HEAD_ROWS].to_numpy().tolist(), known) :]
    hits = {name: count_known(rows.iloc[0].tolist(), known) for name, rows in sheets.items()}
    name = pick_part(hits, parts, path)
    table = table_from_rows(sheets.pop(name), known, path, "row")
    return replace(table, other_parts=list(sheets))


def _filled_rows(sheet: CalamineSheet) -> pd.DataFrame:
    cells = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in cells[top + 1 : bottom + 1]:  # a merged cell counts in each of its rows
            if left < len(row):
                row[left] = cells[top][left]
    rows = pd.DataFrame(cells, index=range(1, len(cells) + 1), dtype="str")
    return rows.drop(rows_like(rows, [""] * rows.shape[1]))


def _text(value: object) -> str:
    """Excel does not tell a date from its midnight."""
    return cell_text(datetime.combine(value, time()) if type(value) is date else value)
