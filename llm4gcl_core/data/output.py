"""Write tables, vectors and graphs: atomically, and with text that stays text."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from llm4gcl_core.data.graph import Split, TextGraph
from llm4gcl_core.data.load import DESCRIPTION
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import atomic

TABLE_FORMATS = (".parquet", ".csv", ".xlsx")
VECTOR_FORMATS = (".parquet", ".csv", ".npz")
# What a spreadsheet would run. A plain signed number is safe, and stays as it is.
FORMULA = r"'*(?:[=@\t\r]|[+-](?![\d.]*\Z))"

# Excel writes these as _x000B_, and so must escape the underscore of text that looks like that.
NOT_IN_XML = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
SHEET_ROWS = 2**20 - 1  # below the header


def check_output(path: Path, formats: Sequence[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.suffix.lower() not in formats or os.path.isdir(path):
        raise InputError(f"{path} must be a file that ends in one of: {', '.join(formats)}.")
    _require_writable(path)
    for source in inputs:
        beside = source.is_dir() and path.resolve().parent == source.resolve()
        is_table = beside and path.name.lower().startswith(("nodes.", "edges."))
        if is_table or path.resolve() == source.resolve():
            raise InputError(f"{path} would replace or shadow an input. Choose another name.")


def check_output_folder(folder: Path) -> None:
    _require_writable(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. Choose a new folder.")


def _require_writable(path: Path) -> None:
    """Try it out: permissions, the file system and a program that has the file open all matter."""
    nearest = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearest) as trial:
            Path(trial, path.name).touch()
        if path.is_file():
            path.open("r+b").close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In a CSV file, text that a spreadsheet would run as a formula gets a leading apostrophe."""
    check_output(path, TABLE_FORMATS)
    with atomic(path) as draft:
        if path.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False)
        elif path.suffix.lower() == ".csv":
            _substitute(table, f"^(?={FORMULA})", "'").to_csv(draft, index=False)
        else:
            _write_workbook(table, draft)


def without_formula_guards(table: pd.DataFrame) -> pd.DataFrame:
    """Undo what `write_table` did to a CSV file's text."""
    return _substitute(table, f"^'(?={FORMULA})", "")


def _substitute(table: pd.DataFrame, pattern: str, replacement: str | Callable) -> pd.DataFrame:
    def edit(cell: object) -> object:
        return re.sub(pattern, replacement, cell) if isinstance(cell, str) else cell

    texts = table.select_dtypes(["object", "str"])
    return table.assign(**{name: texts[name].map(edit) for name in texts})


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    """Rows past Excel's limit go on further sheets."""
    table = _substitute(table, NOT_IN_XML, lambda match: f"_x{ord(match[0]):04X}_")
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        for number, start in enumerate(range(0, max(1, len(table)), SHEET_ROWS), 1):
            name = f"Sheet{number}"
            table[start : start + SHEET_ROWS].to_excel(writer, sheet_name=name, index=False)
            for cell in chain.from_iterable(writer.book[name].iter_rows()):
                if cell.data_type in ("f", "e"):  # openpyxl takes "=1+1" and "#N/A" for code
                    cell.data_type = "s"


def write_vectors(ids: Sequence[str], vectors: np.ndarray, path: Path) -> None:
    check_output(path, VECTOR_FORMATS)
    if path.suffix.lower() == ".npz":
        with atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, ids=np.array(ids), vectors=vectors)
    else:
        table = pd.DataFrame(vectors).add_prefix("z")
        table.insert(0, "id", ids)
        write_table(table, path)


def save_graph(graph: TextGraph, folder: str | Path) -> None:
    """Write a new folder that `load_graph` reads back. Features are not saved."""
    folder = Path(folder).resolve()
    check_output_folder(folder)
    names = np.array([*graph.class_names, ""], dtype=object)
    nodes = pd.DataFrame({"id": graph.ids, "text": graph.texts})
    if graph.class_names:
        nodes["label"] = names[graph.labels.numpy()]
    for name, part in zip(Split._fields, graph.split or (), strict=False):
        nodes.loc[part.numpy(), "split"] = name
    ends = np.array(graph.ids, dtype=object)[graph.pairs.numpy()]
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    if graph.weights is not None:  # as text, because pandas would round them to ten places
        edges["weight"] = list(map(repr, graph.weights.tolist()))
    about = {"node_kind": graph.node_kind, "edge_meaning": graph.edge_meaning, **graph.notes}
    about["exact_labels"] = True  # they have been checked, and are not to be doubted again
    with atomic(folder) as draft:
        draft.mkdir()
        for stem, table in (("nodes", nodes), ("edges", edges)):
            table.to_json(draft / f"{stem}.jsonl", orient="records", lines=True, force_ascii=False)
        (draft / DESCRIPTION).write_text(json.dumps(about, indent=2), encoding="utf-8")
