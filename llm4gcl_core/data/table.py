"""A user's table in memory: its columns by role, and where each row came from."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from llm4gcl_core.errors import InputError

MAX_CELL = 32 * 2**20
JSON_KEY = "json_key"  # the column for the keys or positions of a JSON document's rows
ROW_NUMBERS = ("", JSON_KEY)  # the names of columns that may only number the rows
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
NEO4J_ROLE = re.compile(r"\w*:(ID|START_ID|END_ID|LABEL)(?:\(.*\))?")
NEO4J_TYPE = re.compile(r"(\w+):(?:string|int|long|float|double)(?:\[\])?")


def plain(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def column_key(name: object) -> str:
    """A column's `plain` name. Neo4j's `paperId:ID(Paper)` is an id, and `title:string` a title."""
    name = str(name)[:200]  # a cell that is tried as a name can be a whole book
    typed = NEO4J_ROLE.fullmatch(name) or NEO4J_TYPE.fullmatch(name)
    return plain(typed[1] if typed else name)


def option_for(role: str) -> str:
    return f"{role}_column (--{role}-column)"


def cell_too_long(where: str) -> InputError:
    return InputError(f"{where} has a cell or line past the limit of {MAX_CELL // 2**20} MiB.")


def cell_text(value: object) -> str:
    """A cell as text. Spreadsheets and DataFrames hold the id 7 as 7.0, which is still 7."""
    if isinstance(value, str):  # JSON can hold half an emoji, which nothing else takes
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_text(values: pd.Series, source: str) -> pd.Series:
    """Trimmed text, with one spelling of line ends, spaces and accents."""
    values = _spelled_out(values)
    if values.str.len().max() > MAX_CELL:
        raise cell_too_long(source)
    values = values.fillna("").str.strip()
    if values.str.contains("\r", regex=False).any():
        values = values.str.replace(r"\r\n?", "\n", regex=True)
    if values.str.isascii().all():
        return values
    return values.str.normalize("NFC").str.replace("\xa0", " ", regex=False)


def _spelled_out(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.StringDtype):
        return values.astype("str")
    if pd.api.types.infer_dtype(values) in ("string", "integer"):
        with suppress(UnicodeError, OverflowError, pa.ArrowException):  # as below, and faster
            return pd.Series(pa.array(values).cast(pa.large_string()), values.index, dtype="str")
    return values.astype(object).map(cell_text).astype("str")


def matches(texts: pd.Series, pattern: str) -> np.ndarray:
    """Whether the whole of each text matches. pandas may leave this to Python's slower engine."""
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), rf"(?s)\A(?:{pattern})\z")
    return found.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # indexed by line or row number; columns by position
    header: list[str]
    source: str
    unit: str = "row"
    header_row: int | None = None  # set where the header might really be the first record
    other_parts: Sequence[str] = ()  # the file's other sheets or lists

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, position: int) -> str:
        return f"{self.source}, {self.unit} {self.cells.index[position]}"

    def text(self, column: int) -> pd.Series:
        return as_text(self.cells.iloc[:, column], self.source)

    def numbers(self, column: int) -> np.ndarray:
        """A column as float64, with NaN where a cell is not a number."""
        values = self.cells.iloc[:, column]
        if pd.api.types.is_float_dtype(values) or pd.api.types.is_integer_dtype(values):
            return values.to_numpy(np.float64, na_value=np.nan)
        text = self.text(column)
        with_comma = text[text.str.contains(",", regex=False)]
        # 1,234 could have a thousands separator. Beside 0,5 it cannot, unless points are used too.
        could_be_thousands = matches(with_comma, r"[1-9]\d{0,2}(,\d{3})+").all()
        if not could_be_thousands and not text.str.contains(".", regex=False).any():
            text = text.str.replace(",", ".", regex=False)
        numbers = text.where(matches(text, NUMBER)).astype("float64[pyarrow]")
        return numbers.to_numpy(np.float64, na_value=np.nan)

    def is_numeric(self, column: int) -> bool:
        """Whether each of the first rows has a number there."""
        return bool(np.isfinite(replace(self, cells=self.cells[:1000]).numbers(column)).all())

    def matching(self, names: Iterable[str]) -> list[int]:
        """The columns that have one of these names."""
        wanted = set(map(column_key, names))
        return [i for i, name in enumerate(self.header) if column_key(name) in wanted]

    def find(self, option: str, given: str | None, usual: Sequence[str]) -> int | None:
        """The column that the user named, else the only one with a usual name, else None.

        The first of `usual` is the role's own name, and wins over the others. An empty `given`
        asks for no column.
        """
        if given is None:
            return self.only(self.matching(usual[:1]) or self.matching(usual), option)
        if not given:
            return None
        if self.header.count(given) == 1:
            return self.header.index(given)
        if not (found := self.matching([given])):
            raise self.column_error(f"has no column {given!r}", option)
        return self.only(found, option)

    def only(self, columns: Sequence[int], option: str) -> int | None:
        if len(columns) > 1:
            rivals = " and ".join(repr(self.header[i]) for i in columns)
            raise self.column_error(f"has several candidates, {rivals}", option)
        return columns[0] if columns else None

    def require(self, option: str, given: str | None, usual: Sequence[str]) -> int:
        column = self.find(option, given, usual)
        if column is None:
            raise self.column_error(f"has no {usual[0]} column", option)
        return column

    def column_error(self, problem: str, option: str) -> InputError:
        names = ", ".join(repr(name[:60]) for name in self.header[:50])
        return InputError(
            f"{self.source} {problem}. Its columns are {names}. Name the right one with {option}."
        )

    def unused(self, used: Iterable[int | None]) -> list[str]:
        """The names of the other columns."""
        taken = {*used, *self.matching([JSON_KEY])}
        return [name for column, name in enumerate(self.header) if column not in taken]

    def with_header_as_data(self) -> "Table":
        """The same table, for a file that has no header. Its columns are then 1, 2 and so on."""
        if self.header_row is None:
            return self
        first = pd.DataFrame([self.header], index=[self.header_row], columns=self.cells.columns)
        numbered = [str(number) for number in range(1, len(self.header) + 1)]
        return replace(self, cells=pd.concat([first, self.cells]), header=numbered, header_row=None)

    def with_fields(self, names: Iterable[str]) -> "Table":
        """With a column for each name such as `related.bought`: a field of a column of objects."""
        cells, header = self.cells, list(self.header)
        for name in names:
            outer, *path = name.split(".")
            if name in header or outer not in header:
                continue
            values = cells.iloc[:, header.index(outer)].tolist()
            for field in path:
                values = [_field(value, field) for value in values]
            if any(value is not None for value in values):
                cells = cells.assign(**{name: pd.Series(values, cells.index, dtype=object)})
                header.append(name)
        return replace(self, cells=cells, header=header)


def _field(cell: object, name: str) -> object:
    if isinstance(cell, list | np.ndarray):
        return [_field(item, name) for item in cell]
    return cell.get(name) if isinstance(cell, dict) else None
