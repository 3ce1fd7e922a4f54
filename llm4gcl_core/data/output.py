"""Write tables, vectors and graphs: atomically, and with text that stays text."""

import json
import re
from collections.abc import Iterable, Sequence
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


def check_output(path: Path, formats: Sequence[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.suffix.lower() not in formats or path.is_dir():
        raise InputError(f"{path} must be a file that ends in one of: {', '.join(formats)}.")
    for source in inputs:
        beside = source.is_dir() and path.resolve().parent == source.resolve()
        is_table = beside and path.name.lower().startswith(("nodes.", "edges."))
        if is_table or path.resolve() == source.resolve():
            raise InputError(f"{path} would replace or shadow an input. Choose another name.")


def check_output_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not empty. Choose a new folder.")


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


def _substitute(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    def edit(cell: object) -> object:
        return re.sub(pattern, replacement, cell) if isinstance(cell, str) else cell

    texts = table.select_dtypes(["object", "str"])
    return table.assign(**{name: texts[name].map(edit) for name in texts})


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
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
    with atomic(folder) as draft:
        draft.mkdir()
        for stem, table in (("nodes", nodes), ("edges", edges)):
            table.to_json(draft / f"{stem}.jsonl", orient="records", lines=True, force_ascii=False)
        (draft / DESCRIPTION).write_text(json.dumps(about, indent=2), encoding="utf-8")
