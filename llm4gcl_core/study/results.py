"""A run's `results/` folder: all that its tables, plots and report are drawn from."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from llm4gcl_core.data.output import without_formula_guards, write_table
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import write_text
from llm4gcl_core.study import plots, tables
from llm4gcl_core.study.exhibit import Exhibit

FORMAT_VERSION = 1
RECORD = "record.json"
KINDS: dict[str, type[Exhibit]] = {
    kind.__name__: kind
    for kind in (
        tables.Table, tables.Listing, tables.Verdicts, plots.Curves, plots.Bars, plots.Frontier,
        plots.Scatters, plots.Subgraphs,
    )
}  # fmt: skip
Shown = tuple[Exhibit, pd.DataFrame]


@dataclass(frozen=True)
class Saved:
    """One notebook's saved results."""

    name: str
    record: dict[str, Any]  # how they were made
    exhibits: list[Shown]


def flat(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the per-node columns, which only the verdicts need."""
    return rows.drop(columns=["outcomes", "silhouettes"], errors="ignore").infer_objects().round(6)


def save(out: Path, notebook: Saved, rows: pd.DataFrame) -> None:
    folder = out / "results" / notebook.name
    earlier = _record(folder)["exhibits"] if (folder / RECORD).exists() else []
    (folder / RECORD).unlink(missing_ok=True)  # written last, so a killed run shows no mixture
    for name in (entry["fields"]["name"] for entry in earlier):
        (folder / f"{name}.csv").unlink(missing_ok=True)
        for suffix in (".md", ".tex", ".png", ".pdf"):
            figure_path(out, notebook.name, name, suffix).unlink(missing_ok=True)

    write_table(flat(rows), out / "results" / f"{notebook.name}.csv")
    entries = []
    for exhibit, data in notebook.exhibits:
        write_table(data, folder / f"{exhibit.name}.csv")
        text = list(data.select_dtypes(["object", "str"]))
        entries.append({"kind": type(exhibit).__name__, "fields": asdict(exhibit), "text": text})
    record = {"format": FORMAT_VERSION, **notebook.record, "exhibits": entries}
    write_text(folder / RECORD, json.dumps(record, indent=1))


def figure_path(out: Path, notebook: str, exhibit: str, suffix: str) -> Path:
    return out / "figures" / Path(f"{notebook.split('_')[0]}_{exhibit}{suffix}").name


def load(out: Path) -> list[Saved]:
    folders = sorted(path.parent for path in (out / "results").glob(f"*/{RECORD}"))
    if not folders:
        raise InputError(f"{out / 'results'} holds no results. `llm4gcl run` writes them.")
    return [load_notebook(folder) for folder in folders]


def load_notebook(folder: Path) -> Saved:
    record, exhibits = _record(folder), []
    for entry in record["exhibits"]:
        exhibit = KINDS[entry["kind"]](**entry["fields"])
        rows = pd.read_csv(
            folder / f"{exhibit.name}.csv",
            dtype=dict.fromkeys(entry["text"], "str"),  # the class 007 is not 7, and NA is a name
            keep_default_na=False,
            na_values=[""],
        )
        exhibits.append((exhibit, without_formula_guards(rows)))
    return Saved(folder.name, record, exhibits)


def _record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / RECORD} is damaged: {error}") from None
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format {record['format']}. Upgrade llm4gcl-core.")
    return record
