"""A user's table in memory: its columns by role, and where each row came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from llm4gcl_core.errors import InputError


def plain(name: object) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def cell_text(value: object) -> str:
    """A cell as text. Spreadsheets and DataFrames hold the id 7 as 7.0, which is still 7."""
    if isinstance(value, str):  # JSON can hold half an emoji, which nothing else takes
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # indexed by line or row number; columns by position
    header: list[str]
    source: str
    unit: str = "row"
    header_row: int | None = None  # set where the header might really be the first record

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, position: int) -> str:
        return f"{self.source}, {self.unit} {self.cells.index[position]}"

    def text(self, column: int) -> pd.Series:
        """A column as trimmed text, with one spelling of line ends, spaces and accents."""
        values = self.cells.iloc[:, column]
        if pd.api.types.is_integer_dtype(values):
            values = values.astype("int64[pyarrow]" if values.dtype == "int64" else object)
        elif not isinstance(values.dtype, pd.StringDtype):
            values = values.astype(object).map(cell_text)
        values = values.astype("str").fillna("").str.strip()
        if values.str.contains("\r", regex=False).any():
            values = values.str.replace(r"\r\n?", "\n", regex=True)
        if values.str.isascii().all():
            return values
        return values.str.normalize("NFC").str.replace("\xa0", " ", regex=False)

    def find(self, option: str, given: str | None, usual: Sequence[str]) -> int | None:
        """The column that the user named, else the only one with a usual name, else None.

        The first of `usual` is the role's own name, and wins over the others.
        """
        if given is not None and self.header.count(given) == 1:
            return self.header.index(given)
        for names in [[given]] if given is not None else [usual[:1], usual]:
            wanted = {plain(name) for name in names}
            found = [i for i, name in enumerate(self.header) if plain(name) in wanted]
            if len(found) == 1:
                return found[0]
            if found:
                rivals = " and ".join(repr(self.header[i]) for i in found)
                raise self.column_error(f"has several candidates, {rivals}", option)
        if given is not None:
            raise self.column_error(f"has no column {given!r}", option)
        return None

    def require(self, option: str, given: str | None, usual: Sequence[str]) -> int:
        column = self.find(option, given, usual)
        if column is None:
            raise self.column_error(f"has no {usual[0]} column", option)
        return column

    def column_error(self, problem: str, option: str) -> InputError:
        return InputError(
            f"{self.source} {problem}. Its columns are {', '.join(map(repr, self.header))}. "
            f"Name the right one with {option}."
        )

    def with_header_as_data(self) -> "Table":
        """The same table, for a file that turned out to have no header."""
        if self.header_row is None:
            return self
        first = pd.DataFrame([self.header], index=[self.header_row], columns=self.cells.columns)
        cells = pd.concat([first, self.cells]) if len(self) else first
        return Table(cells, self.header, self.source, self.unit)
