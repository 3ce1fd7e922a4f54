"""CSV, TSV and edge lists, parsed by Arrow."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from llm4gcl_core.data.reading.files import format_of, not_text, read_text
from llm4gcl_core.data.reading.header import (
    HEAD_ROWS,
    count_known,
    find_header,
    named_width,
    table_from_rows,
    wrong_width,
)
from llm4gcl_core.data.table import MAX_CELL, Table, cell_too_long
from llm4gcl_core.errors import InputError

HEAD_CHARACTERS = 2**20
COMMENT = re.compile(r"[#%]+( |$)")  # as SNAP and KONECT write them; "#ai" is a node
QUOTED = r'"(?:[^"]|"")*"'

csv.field_size_limit(2**31 - 1)  # ours is checked elsewhere, and has a clearer error


class Layout(NamedTuple):
    fit: tuple[float, ...]  # the larger, the more it looks like the table
    separator: str
    first_line: int
    header: list[str]
    has_comments: bool


def read_delimited(path: Path, known: set[str], encoding: str | None) -> Table:
    text = read_text(path, encoding)
    head = text[:HEAD_CHARACTERS]
    separators = "\t;,| " if format_of(path) in (".tsv", ".tab") else ",\t;| "
    layouts = [layout for separator in separators if (layout := _layout(head, separator, known))]
    if not layouts:
        raise InputError(f"{path} is empty.")
    layout = max(layouts, key=lambda layout: layout.fit)
    if "\0" in "".join(layout.header):
        raise not_text(path, encoding)
    start = len(head) - len(head.split("\n", layout.first_line - 1)[-1])
    data = pa.scalar(text[start:].rstrip("\n") + "\n", pa.large_string())
    del text

    if layout.separator == " ":  # aligned columns
        data = pc.replace_substring_regex(data, rf"(?m)({QUOTED})| +$|^ +|( ) +", r"\1\2")
    quoted = pc.match_substring(data, '"').as_py()
    if quoted and layout.separator == "\t":
        quoted = _tabs_use_quotes(data, len(layout.header))
    elif quoted:
        data = _checked_quotes(data, layout, path)
    return table_from_rows(_parse(data, layout, quoted, path), known, path, "line")


def _split(text: str, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Any:
    """Python's reader, for the few rows that need not be equally wide."""
    lines, padded = io.StringIO(text), separator != "\t"
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, quoting=quoting)


def _layout(head: str, separator: str, known: set[str]) -> Layout | None:
    """The top of the file, if this were its separator."""
    reader, rows, line = _split(head, separator), {}, 1
    for cells in islice(reader, 100 * HEAD_ROWS):
        is_header = separator != " " and count_known(cells, known) >= 2  # NumPy's begin with #
        if separator == " " and cells[-1:] == [""]:
            cells.pop()
        if "".join(cells).strip() and (is_header or not COMMENT.match(separator.join(cells))):
            rows[line] = cells
        if len(rows) == HEAD_ROWS:
            break
        line = reader.line_num + 1
    if not rows:
        return None
    start = find_header(list(rows.values()), known)
    header, *body = list(rows.values())[start:]
    splits = named_width(header) > 1
    regular = sum(len(cells) == len(header) for cells in [header, *body]) / (len(body) + 1)
    # In this order: it has columns, by more than spaces; their names; rows alike; more columns.
    fit = splits, splits and separator != " ", count_known(header, known), regular, len(header)
    first_line = list(rows)[start]
    return Layout(fit, separator, first_line, header, first_line > 1 and head[0] in "#%")


def _is_series_of(pattern: str, data: pa.Scalar) -> bool:
    return pc.match_substring_regex(data, rf"\A(?:{pattern})*\z").as_py()


def _tabs_use_quotes(data: pa.Scalar, width: int) -> bool:
    """Many tab-separated files use no quoting. A quotation mark is then just text."""
    lines = pc.split_pattern(data, "\n").values
    lines = lines.filter(pc.not_equal(lines, ""))
    whole_rows = pc.count_substring(pc.utf8_ltrim(lines, "\t"), "\t").to_numpy() == width - 1
    # Where each line is a whole row, a mark that closes on another line is a coincidence.
    quoted = r'"(?:[^"\n]|"")*"' if whole_rows.all() else QUOTED
    return _is_series_of(rf'(?:{quoted} *|[^"\t\n][^\t\n]*)?[\t\n]', data)


def _checked_quotes(data: pa.Scalar, layout: Layout, path: Path) -> pa.Scalar:
    """Arrow takes a quotation mark only at the start of a cell, and lets a stray one eat rows."""
    end = rf"[{layout.separator}\n]"
    cell = rf'(?:{QUOTED} *| *(?:[^" {layout.separator}\n][^{layout.separator}\n]*)?){end}'
    if _is_series_of(cell, data):
        return data
    data = pc.replace_substring_regex(data, rf"(\A|{end}) *({QUOTED})", r"\1\2")
    if _is_series_of(cell, data):
        return data
    rest = pc.replace_substring_regex(data, rf"\A(?:{cell})*", "", max_replacements=1)
    lines, lines_left = (pc.count_substring(text, "\n").as_py() for text in (data, rest))
    raise InputError(
        f"{path}, line {layout.first_line + lines - lines_left}: a quotation mark is unclosed or "
        'misplaced. Put the whole cell in quotes, and write a quote inside it as "".'
    )


def _parse(data: pa.Scalar, layout: Layout, quoted: bool, path: Path) -> pd.DataFrame:
    """Every row as text, indexed by the line where it begins."""
    columns, needed = list(map(str, range(len(layout.header)))), named_width(layout.header)
    odd: dict[int, list[str]] = {}  # the rows of another width, by their position

    def set_aside(row: pa.csv.InvalidRow) -> str:
        is_comment = layout.has_comments and row.text.startswith(("#", "%"))
        cells = _split(row.text, layout.separator, csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
        odd[row.number - 1] = [] if is_comment else next(cells, [])
        return "skip"

    try:
        rows = pa.csv.read_csv(
            data.as_buffer(),
            pa.csv.ReadOptions(column_names=columns, use_threads=False, block_size=MAX_CELL),
            pa.csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        raise cell_too_long(str(path)) if "straddl" in str(error) else error from None
    if odd:
        rows.index = np.delete(np.arange(len(rows) + len(odd)), list(odd))
        fitted = [(cells + [""] * len(columns))[: len(columns)] for cells in odd.values()]
        rows = pd.concat([rows, pd.DataFrame(fitted, list(odd), columns)]).sort_index()

    lines = np.ones(len(rows), dtype=np.int64)
    for column in columns if quoted else []:
        lines += pc.count_substring(pa.array(rows[column]), "\n").to_numpy()
    rows.index = layout.first_line + np.cumsum(lines) - lines
    for position, cells in odd.items():  # only empty cells at the end may be extra or missing
        is_short = len(cells) < needed and "".join(cells).strip()
        if is_short or "".join(cells[len(columns) :]).strip():
            raise wrong_width(f"{path}, line {rows.index[position]}", needed, len(cells))
    return rows
