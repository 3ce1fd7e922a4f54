"""True labels that the user keeps beside a graph, in tables of `id` and `label`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.data.ids import positions
from llm4gcl_core.data.output import without_formula_guards
from llm4gcl_core.data.reading import read_table
from llm4gcl_core.errors import InputError

COLUMNS = ("id", "label")


def read_known_labels(graph: TextGraph, paths: Iterable[Path]) -> dict[str, str]:
    """The labels by node id. A row whose label is blank is skipped."""
    ids = pd.Series(graph.ids, dtype="str")
    known: dict[str, str] = {}
    for path in paths:
        table = read_table(path, COLUMNS)
        columns = {name: table.matching([name]) for name in COLUMNS}
        if any(len(found) != 1 for found in columns.values()):
            raise InputError(
                f"{path} needs one column named id and one named label, and has: "
                f"{', '.join(table.header)}."
            )
        cells = pd.DataFrame({name: table.text(found[0]) for name, found in columns.items()})
        unguarded = without_formula_guards(cells)
        as_written, as_meant = positions(cells["id"], ids), positions(unguarded["id"], ids)
        for place, label in enumerate(unguarded["label"]):
            if not label:
                continue
            row = as_written[place] if as_written[place] >= 0 else as_meant[place]
            if row < 0:
                unknown = cells["id"].iloc[place]
                raise InputError(f"{table.where(place)}: no node has the id {unknown!r}.")
            if known.setdefault(graph.ids[row], label) != label:
                raise InputError(f"{table.where(place)}: a second label for {graph.ids[row]!r}.")
    return known
