"""Read a table from any supported file, as people really save them."""

import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import fsspec
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from llm4gcl_core.data.table import Table, cell_text, plain
from llm4gcl_core.errors import InputError

MAX_BYTES = 4 * 2**30  # unpacked
HEAD_ROWS = 40  # the header must be among these
TITLE_ROWS = 4  # rows above it that may be as wide as the table
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
FORMATS = (".csv", ".tsv", ".txt", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")

Source: TypeAlias = str | Path | pd.DataFrame
Row = tuple[int, list[Any]]  # a line or row number, and its cells

csv.field_size_limit(2**31 - 1)


def format_of(path: Path) -> str:
    name = Path(path.name.lower())
    return Path(name.stem).suffix or ".csv" if name.suffix in COMPRESSIONS else name.suffix


def read_table(source: Source, names: Collection[str], encoding: str | None = None) -> Table:
    """Read a file or DataFrame. `names` are expected column names, which mark the header."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "The DataFrame")
    path = Path(source).expanduser()
    kind, known = format_of(path), {plain(name) for name in names}
    if kind not in FORMATS:
        raise InputError(f"Cannot read {path}: the supported formats are {', '.join(FORMATS)}.")
    if kind in (".jsonl", ".ndjson", ".json"):
        records = dict(read_json_lines(path, encoding))
        frame = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
        return Table(frame, list(frame.columns), str(path), "line")
    with opened(path, encoding) as file:
        data = _read_within_limit(file, path)
        if kind == ".parquet":
            frame = pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable")
            return _from_frame(frame, str(path))
        if kind == ".xlsx":
            return _read_workbook(data, path, known)
        return _read_delimited(data, path, known, encoding)


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[IO[bytes]]:
    """Open a file, unpacking it if need be. What goes wrong inside becomes a clear error."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with path.open("rb") as raw:
            if path.suffix.lower() == ".zip":
                archive = zipfile.ZipFile(raw)
                members = [m for m in archive.namelist() if m[-1] != "/" and "__MACOSX" not in m]
                if len(members) != 1:
                    raise InputError(f"{path} must hold one file, and holds {len(members)}.")
                yield archive.open(members[0])
            else:
                codec = fsspec.utils.infer_compression(path.name)
                yield fsspec.compression.compr[codec](raw, mode="rb")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding "
            "with the encoding option (--encoding cp1252, --encoding utf-16, ...)."
        ) from None
    except (
        OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException,
        CalamineError,
    ) as error:  # fmt: skip
        raise InputError(f"Cannot read {path}: {error}") from error


def text_lines(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    try:
        lines = io.TextIOWrapper(file, encoding or "utf-8", newline="")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}.") from None
    first = lines.readline().removeprefix("\ufeff")
    if "\0" in first:  # UTF-16 without a byte-order mark is valid UTF-8
        raise UnicodeError
    yield first
    yield from lines


def read_json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, dict]]:
    """The objects of a JSON Lines file, or of a JSON array, each with its number."""
    with opened(path, encoding) as file:
        lines = list(text_lines(io.BytesIO(_read_within_limit(file, path)), encoding))
    is_array = next((line.lstrip() for line in lines if line.strip()), "").startswith("[")
    for number, line in enumerate(["".join(lines)] if is_array else lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: not valid JSON ({error}).") from None
        for place, record in enumerate(value, 1) if is_array else [(number, value)]:
            if not isinstance(record, dict):
                raise InputError(f"{path}, line {place}: expected a JSON object.")
            yield place, record


def _read_within_limit(file: IO[bytes], path: Path) -> bytes:
    data = io.BytesIO()
    while path.stat().st_size <= MAX_BYTES and data.tell() <= MAX_BYTES:
        if not data.write(file.read(2**24)):
            return data.getvalue()
    raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB, unpacked.")


def _from_frame(frame: pd.DataFrame, source: str) -> Table:
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).dropna(how="all")
    return Table(frame, [str(name) for name in frame.columns], source)


def _read_workbook(data: bytes, path: Path, known: set[str]) -> Table:
    book = pd.read_excel(
        io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    sheets = {
        name: list(_filled(enumerate(frame.map(cell_text).to_numpy().tolist(), 1)))
        for name, frame in book.items()
    }
    scores = {name: _find_header(rows[:HEAD_ROWS], known)[1] for name, rows in sheets.items()}
    best = [name for name in sheets if sheets[name] and scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets that could be the table: {', '.join(best)}.")
    return _from_rows(iter(sheets[best[0]] if best else []), known, path, "row")


def _read_delimited(data: bytes, path: Path, known: set[str], encoding: str | None) -> Table:
    def rows(delimiter: str, padded: bool = False, **dialect: Any) -> Iterator[Row]:
        lines = text_lines(io.BytesIO(data), encoding)
        if padded:
            blanks = re.compile(rf'(?<!")((?:"")*") +(?=[{delimiter}\r\n]|\Z)')
            lines = (blanks.sub(r"\1", line) for line in lines)
        reader = csv.reader(
            lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", **dialect
        )
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {start}: a quotation mark is unclosed or misplaced ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None

    def fit(delimiter: str) -> tuple[bool, int, float]:
        head = list(islice(_filled(rows(delimiter)), HEAD_ROWS))
        start, hits = _find_header(head, known)
        widths = [len(cells) for _, cells in head[start:]] or [0]
        return widths[0] > 1, hits, widths.count(widths[0]) / len(widths)

    delimiter = max("\t;,|" if format_of(path) in (".tsv", ".tab") else ",\t;|", key=fit)
    if format_of(path) == ".txt" and not fit(delimiter)[0]:
        delimiter = " "
    try:
        return _from_rows(_filled(rows(delimiter, strict=True)), known, path, "line")
    except InputError:
        with suppress(InputError):  # spaces after a closing quote
            return _from_rows(_filled(rows(delimiter, True, strict=True)), known, path, "line")
        if delimiter == "\t":  # many tab-separated files use no quoting: a quote is just text
            with suppress(InputError):
                unquoted = rows(delimiter, quoting=csv.QUOTE_NONE)
                return _from_rows(_filled(unquoted), known, path, "line")
        raise


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def _find_header(head: list[Row], known: set[str]) -> tuple[int, int]:
    """The header's position, and how many expected names it has. Titles may stand above it."""
    if not head:
        return 0, 0
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    hits = [len(known.intersection(map(plain, cells))) for _, cells in head]
    common = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    first_full = next(i for i, count in enumerate(filled) if count >= common)
    # Below the first full row, an expected name could be data: a node called "text".
    named = [i for i, n in enumerate(hits) if n > (i > first_full) and i <= first_full + TITLE_ROWS]
    start = max(named, key=hits.__getitem__, default=first_full)
    return start, hits[start]


def _from_rows(rows: Iterator[Row], known: set[str], path: Path, unit: str) -> Table:
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{path} is empty.")
    start, hits = _find_header(head, known)
    header_row, header = head[start]
    width = max(i for i, name in enumerate(header, 1) if name.strip())

    def frame(chunk: Iterable[Row]) -> pd.DataFrame:
        numbers, flat = [], []
        for number, cells in chunk:
            if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
                raise InputError(
                    f"{path}, {unit} {number}: expected {width} cells, as in {unit} {header_row}, "
                    f"and found {len(cells)}. A cell with a separator or line break needs quotes."
                )
            if hits < 2 or cells != header:  # joined exports repeat their header
                numbers.append(number)
                flat += cells[:width]
        columns = {i: pd.array(flat[i::width], dtype="str") for i in range(width)}
        return pd.DataFrame(columns, index=pd.Index(numbers, dtype="int64"))

    chunks = [frame(head[start + 1 :])]
    while len(chunk := frame(islice(rows, 200_000))):
        chunks.append(chunk)
    table = Table(
        pd.concat(chunks), [name.strip() for name in header[:width]], str(path), unit, header_row
    )
    return _without_empty_columns(table)


def _without_empty_columns(table: Table) -> Table:
    kept = [i for i, name in enumerate(table.header) if name or (table.text(i) != "").any()]
    header = [table.header[i] for i in kept]
    return Table(table.cells.iloc[:, kept], header, table.source, table.unit, table.header_row)
