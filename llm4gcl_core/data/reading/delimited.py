"""CSV, TSV and edge lists, parsed by Arrow."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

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

csv.field_size_limit(MAX_CELL)


class Layout(NamedTuple):
    fit: tuple[bool, bool, int, float]  # the larger, the more it looks like the table
    separator: str
    first_line: int
    header: list[str]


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
    data = pa.scalar(text[start:] + "\n", pa.large_string())
    del text
    data, quoted = _with_plain_quotes(data, layout, path)
    rows = _parse(data, layout, quoted, bool(COMMENT.match(head)), path)
    return table_from_rows(rows, known, path, "line")


def _split(text: str, separator: str) -> "csv._reader.Reader":
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")


def _layout(head: str, separator: str, known: set[str]) -> Layout | None:
    """The top of the file, if this were its separator."""
    reader, rows, line = _split(head, separator), {}, 1
    for cells in islice(reader, 100 * HEAD_ROWS):
        is_header = separator != " " and count_known(cells, known) >= 2  # NumPy's begin with #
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
    regular = np.mean([len(cells) == len(header) for cells in [header, *body]])
    fit = splits, splits and separator != " ", count_known(header, known), float(regular)
    return Layout(fit, separator, list(rows)[start], header)


def _after(pattern: str, data: pa.Scalar) -> str:
    """What is left of the data where it stops repeating the pattern."""
    return pc.replace_substring_regex(data, rf"\A(?:{pattern})*", "", max_replacements=1).as_py()


def _with_plain_quotes(data: pa.Scalar, layout: Layout, path: Path) -> tuple[pa.Scalar, bool]:
    """The data for Arrow, and whether its quotation marks enclose cells.

    Arrow lets a stray mark swallow the rows after it, so they are checked here.
    """
    separator = layout.separator
    end, rest = rf"[{separator}\n]", rf"[^{separator}\n]*"
    if separator == " ":  # aligned columns
        data = pc.replace_substring_regex(data, rf"(?m)({QUOTED})| +$|^ +|( ) +", r"\1\2")
    if not pc.match_substring_regex(data, rf'(\A|{end}) *"').as_py():
        return data, False
    if separator == "\t":  # many such files use no quoting: a mark is then just text
        bare = rf'[^"\t\n]{rest}'
        if not _after(rf'(?:"(?:[^"\n]|"")*" *|{bare})?{end}', data):
            return data, True
        lines_are_rows = not _after(rf"(?:{rest}(?:\t{rest}){{{len(layout.header) - 1}}})?\n", data)
        return data, not lines_are_rows and not _after(rf"(?:{QUOTED} *|{bare})?{end}", data)
    cell = rf'(?:{QUOTED} *| *(?:[^" {separator}\n]{rest})?){end}'
    if _after(cell, data):  # perhaps only a space before a quoted cell
        data = pc.replace_substring_regex(data, rf"(\A|{end}) *({QUOTED})", r"\1\2")
        if left := _after(cell, data):
            line = layout.first_line + pc.count_substring(data, "\n").as_py() - left.count("\n")
            raise InputError(
                f"{path}, line {line}: a quotation mark is unclosed or misplaced. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            )
    return data, True


def _parse(
    data: pa.Scalar, layout: Layout, quoted: bool, has_comments: bool, path: Path
) -> pd.DataFrame:
    """Every row as text, indexed by the line where it begins."""
    width, needed = len(layout.header), named_width(layout.header)
    if layout.separator == " ":
        width = needed
    odd: dict[int, str] = {}  # rows of another width, by their number

    def set_aside(row: pa.csv.InvalidRow) -> str:
        odd[row.number] = "" if has_comments and COMMENT.match(row.text) else row.text
        return "skip"

    columns = list(map(str, range(width)))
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

    wrong, mended = {}, {}
    for number, text in odd.items():  # fine if they only add or lack empty cells at the end
        cells = next(_split(text, layout.separator), []) if quoted else text.split(layout.separator)
        if "".join(cells[width:]).strip() or (len(cells) < needed and "".join(cells).strip()):
            wrong[number] = len(cells)
        mended[number] = (cells + [""] * width)[:width]
    if odd:
        rows.index = np.delete(np.arange(1, len(rows) + len(odd) + 1), np.array(list(odd)) - 1)
        rows = pd.concat([rows, pd.DataFrame(mended.values(), list(odd), columns)]).sort_index()

    lines = np.ones(len(rows), dtype=np.int64)
    for column in columns if quoted else []:
        lines += pc.count_substring(pa.array(rows[column]), "\n").to_numpy()
    rows.index = layout.first_line + np.cumsum(lines) - lines
    for number, found in wrong.items():
        raise wrong_width(f"{path}, line {rows.index[number - 1]}", needed, found)
    return rows
