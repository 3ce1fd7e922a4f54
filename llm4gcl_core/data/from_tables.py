"""Build a graph from a table of nodes and a table of edges."""

import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from llm4gcl_core.data.graph import Split, TextGraph, number_labels, undirected
from llm4gcl_core.data.reading import Source, read_table
from llm4gcl_core.data.table import Table, plain
from llm4gcl_core.errors import InputError

ID = ("id", "node_id", "node", "paper_id", "doc_id", "document_id", "item_id", "key", "uid")
TEXT = ("text", "raw_text", "content", "body", "description", "abstract", "title", "summary")
LABEL = ("label", "class", "category", "class_name", "subject", "topic", "y")
SPLIT = ("split", "subset", "partition")
SOURCE = ("source", "src", "from", "source_id", "from_id", "head", "node1", "citing", "u")
TARGET = ("target", "dst", "to", "target_id", "to_id", "tail", "node2", "cited", "v", "dest")
PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "unused"), ""),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a user's tables. A column that is not named is found by its usual names."""

    id_column: str | None = None
    text_column: str | Sequence[str] | None = None  # several are joined
    label_column: str | None = None
    split_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    encoding: str | None = None
    drop_unknown_edges: bool = False
    exact_labels: bool = False  # accept classes whose names look like one name, typed twice

    @property
    def text_columns(self) -> list[str]:
        named = self.text_column or []
        return [named] if isinstance(named, str) else list(named)


def graph_from_tables(
    nodes: Source, edges: Source | None, options: ReadOptions, known_ids: Sequence[str] = ()
) -> TextGraph:
    """Edges may also end at `known_ids`, which follow the table's nodes, without text or label."""
    named = [options.id_column, options.label_column, options.split_column, *options.text_columns]
    expected = [*ID, *TEXT, *LABEL, *SPLIT, *filter(None, named)]
    table = read_table(nodes, expected, options.encoding)
    if not len(table):
        raise InputError(f"{table.source} has no nodes.")

    id_column = table.require(_option("id"), options.id_column, ID)
    text_columns = _text_columns(table, options)
    taken = {plain(table.header[column]) for column in text_columns}
    label_column = table.find(
        _option("label"), options.label_column, [name for name in LABEL if name not in taken]
    )
    split_column = table.find(_option("split"), options.split_column, SPLIT)
    # A column that only has a usual name may be something else: a mail's subject, a community.
    if label_column is not None and not options.label_column:
        is_own_name = plain(table.header[label_column]) == LABEL[0]
        if not is_own_name and table.text(label_column).nunique() > max(20, len(table) / 2):
            label_column = None
    if split_column is not None and not options.split_column:
        named_parts = table.text(split_column).str.lower().isin(PARTS.keys() - {""})
        if plain(table.header[split_column]) != SPLIT[0] and not named_parts.any():
            split_column = None

    ids = _ids(table, id_column)
    parts = zip(*(table.text(column).tolist() for column in text_columns), strict=True)
    labels, class_names = number_labels(
        [""] * len(table) if label_column is None else table.text(label_column).tolist()
    )
    if not options.exact_labels:
        _require_one_spelling(table, labels, class_names)
    ids = pd.concat([ids, pd.Series(known_ids, dtype="str")])
    labels = torch.cat([labels, torch.full((len(known_ids),), -1)])
    pairs, edge_rows = _pairs(edges, ids, options)
    edge_index = undirected(pairs, len(ids))
    loops = int((pairs[0] == pairs[1]).sum())
    return TextGraph(
        ids=ids.tolist(),
        texts=["\n".join(filter(None, texts)) for texts in parts] + [""] * len(known_ids),
        edge_index=edge_index,
        labels=labels,
        class_names=class_names,
        split=None if split_column is None else _split(table, split_column),
        notes={
            "id_column": table.header[id_column],
            "text_columns": [table.header[column] for column in text_columns],
            "label_column": None if label_column is None else table.header[label_column],
            "edge_rows": edge_rows,
            "self_loops_dropped": loops,
            "repeated_edges_merged": pairs.shape[1] - loops - edge_index.shape[1] // 2,
            "unknown_edges_dropped": edge_rows - pairs.shape[1],
        },
    )


def read_pairs(source: Source, ids: Sequence[str], options: ReadOptions) -> np.ndarray:
    """The positions in `ids` of each row's source and target, with nothing merged: [2, rows]."""
    return _pairs(source, pd.Series(ids, dtype="str"), options)[0]


def _option(role: str) -> str:
    return f"{role}_column (--{role}-column)"


def _text_columns(table: Table, options: ReadOptions) -> list[int]:
    names: Sequence[str | None] = options.text_columns or [None]
    if names == [None] and {plain(name) for name in table.header} & set(TEXT) == {
        "title",
        "abstract",
    }:
        names = ["title", "abstract"]
    return [table.require(_option("text"), name, TEXT) for name in names]


def _ids(table: Table, column: int) -> pd.Series:
    ids = table.text(column)
    if (empty := ids == "").any():
        raise InputError(f"{table.where(empty.argmax())}: the node has no id.")
    if (repeated := ids.duplicated()).any():
        value = ids.iloc[repeated.argmax()]
        raise InputError(
            f"{table.where(repeated.argmax())}: the node id {value!r} is repeated; "
            f"{table.unit} {(ids == value).idxmax()} has it too."
        )
    return ids


def _require_one_spelling(table: Table, labels: torch.Tensor, class_names: list[str]) -> None:
    seen: dict[str, str] = {}
    for label, name in enumerate(class_names):
        loose = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if seen.setdefault(loose, name) != name:
            raise InputError(
                f"{table.where(int((labels == label).int().argmax()))}: the label {name!r} looks "
                f"like another spelling of {seen[loose]!r}. Spell them alike or, if they are two "
                "classes, use exact_labels (--exact-labels)."
            )


def _split(table: Table, column: int) -> Split | None:
    parts = table.text(column).str.lower().map(PARTS)
    if (unknown := parts.isna()).any():
        raise InputError(
            f"{table.where(unknown.argmax())}: the split "
            f"{table.text(column).iloc[unknown.argmax()]!r} is not train, val, test or empty."
        )
    split = Split(*(torch.from_numpy(np.flatnonzero(parts == name)) for name in Split._fields))
    return split if any(map(len, split)) else None


def _pairs(edges: Source | None, ids: pd.Series, options: ReadOptions) -> tuple[np.ndarray, int]:
    """The node indices of the edge rows, and how many rows there were."""
    if edges is None or (isinstance(edges, pd.DataFrame) and edges.empty):
        return np.empty((2, 0), dtype=np.int64), 0
    named = [name for name in (options.source_column, options.target_column) if name]
    table = read_table(edges, [*SOURCE, *TARGET, *named], options.encoding)
    if not table.header:
        return np.empty((2, 0), dtype=np.int64), 0
    if len(table.header) == 2 and not named:
        columns = [0, 1]
        usual = {plain(name) for name in (*SOURCE, *TARGET)}.issuperset(map(plain, table.header))
        matches = ids.isin(table.header).sum()
        # Without a header the first row is an edge, even if it names unknown nodes by number.
        if (matches and not usual) or all(name.isdigit() for name in table.header):
            if table.header == ["0", "1"] and table.header_row is not None:
                warnings.warn(
                    f"{table.source} starts with 0,1, which is read as an edge. If it is pandas' "
                    "default header, pass source_column='0' and target_column='1'.",
                    stacklevel=2,
                )
            table = table.with_header_as_data()
    else:
        columns = [
            table.require(_option("source"), options.source_column, SOURCE),
            table.require(_option("target"), options.target_column, TARGET),
        ]
    ends = [table.text(column) for column in columns]
    known_ids = pa.array(ids)
    found = [pc.index_in(pa.array(end), known_ids).fill_null(-1).to_numpy() for end in ends]
    pairs = np.stack(found)
    unknown = (pairs < 0).any(0)
    if unknown.any() and not options.drop_unknown_edges:
        row = int(unknown.argmax())
        value = ends[int(pairs[0, row] >= 0)].iloc[row]
        raise InputError(
            f"{table.where(row)}: no node has the id {value!r}. Rows with an unknown node: "
            f"{unknown.sum():,}. To leave them out, use drop_unknown_edges (--drop-unknown-edges)."
        )
    return pairs[:, ~unknown], len(table)
