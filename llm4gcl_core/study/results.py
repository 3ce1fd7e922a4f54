"""A run's `results/` folder: all that its tables, plots and report are drawn from."""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from llm4gcl_core.data.output import write_table
from llm4gcl_core.errors import InputError, choose
from llm4gcl_core.files import atomic
from llm4gcl_core.study import format_1
from llm4gcl_core.study.exhibits import Exhibit

FORMAT_VERSION = 2
RECORD = "record.json"


@dataclass(frozen=True)
class Saved:
    """One notebook's results."""

    name: str
    record: dict[str, Any]  # its title, what it spent, and how it was made
    sweeps: dict[str, pd.DataFrame]
    verdicts: pd.DataFrame
    exhibits: list[Exhibit]


def as_saved(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as they will be read back, so that a redraw sees what the run saw."""
    for name in rows.select_dtypes(object, exclude="str"):
        try:
            pa.array(rows[name], from_pandas=True)
        except pa.ArrowException:  # such as names and numbers in one column
            rows = rows.assign(**{name: rows[name].map(str, na_action="ignore")})
    return pd.read_parquet(io.BytesIO(_parquet(rows)))


def _parquet(rows: pd.DataFrame) -> bytes:
    rows = rows.copy(deep=False)
    rows.attrs = {}
    return rows.to_parquet(index=False, compression="zstd")


def save(out: Path, notebook: Saved) -> None:
    folder = out / "results" / notebook.name
    files = {f"{name}.parquet": _parquet(rows) for name, rows in notebook.sweeps.items()}
    files["shown/verdicts.parquet"] = _parquet(notebook.verdicts)
    for exhibit in notebook.exhibits:
        files |= {f"shown/{exhibit.name}{suffix}": data for suffix, data in exhibit.files.items()}
    record = {
        **notebook.record,
        "format": FORMAT_VERSION,
        "sweeps": list(notebook.sweeps),
        "exhibits": [[e.name, e.caption, list(e.files)] for e in notebook.exhibits],
    }
    with atomic(folder) as draft:
        (draft / "shown").mkdir(parents=True)
        for name, content in files.items():
            (draft / name).write_bytes(content)
        write_table(notebook.verdicts, draft / "verdicts.csv")
        record["checksums"] = {name: _checksum(content) for name, content in files.items()}
        record["checksum"] = _checksum(json.dumps(record).encode())
        (draft / RECORD).write_text(json.dumps(record, indent=1), encoding="utf-8")
        shutil.rmtree(folder, ignore_errors=True)
    write_table(_for_spreadsheets(notebook.sweeps), out / "results" / f"{notebook.name}.csv")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _for_spreadsheets(sweeps: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The scored rows of all sweeps, without their arrays of a score for each item."""
    scored = []
    for name, rows in sweeps.items():
        arrays = [c for c in rows if len(rows) and isinstance(rows[c].iloc[0], np.ndarray)]
        if arrays:
            scored.append(rows.drop(columns=arrays).assign(sweep=name))
    return pd.concat(scored or [pd.DataFrame(), *sweeps.values()]).round(6)


def folders(out: Path) -> list[Path]:
    found = sorted(path for path in (out / "results").glob("[!.]*") if path.is_dir())
    if not found:
        raise InputError(f"{out / 'results'} holds no results. `llm4gcl run` writes them.")
    return found


def load_rows(out: str | Path, notebook: str) -> dict[str, pd.DataFrame]:
    """The rows of each of a notebook's sweeps, from a run's folder. `notebook` is its number."""
    by_number = {folder.name.split("_")[0]: folder for folder in folders(Path(out))}
    return load(choose("notebook", notebook.split("_")[0], by_number)).sweeps


@contextmanager
def _refusing_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = error if isinstance(error, ValueError | OSError) else repr(error)
        raise InputError(f"{folder} is damaged: {cause}. Run its notebook again.") from error


def load(folder: Path) -> Saved:
    def read(name: str) -> bytes:
        content = (folder / name).read_bytes()
        if _checksum(content) != record["checksums"][name]:
            raise ValueError(f"{name} is not as it was written")
        return content

    with _refusing_damage(folder):
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise InputError(f"{folder} has format {record['format']}. Upgrade llm4gcl-core.")
        about = {name: record[name] for name in ("title", "spent", "made")}
        if record["format"] == 1:
            return Saved(folder.name, about, *format_1.migrate(folder, record["exhibits"]))
        if record.pop("checksum") != _checksum(json.dumps(record).encode()):
            raise ValueError(f"{RECORD} is not as it was written")
        sweeps = {n: pd.read_parquet(io.BytesIO(read(f"{n}.parquet"))) for n in record["sweeps"]}
        verdicts = pd.read_parquet(io.BytesIO(read("shown/verdicts.parquet")))
        exhibits = [
            Exhibit(name, caption, {suffix: read(f"shown/{name}{suffix}") for suffix in suffixes})
            for name, caption, suffixes in record["exhibits"]
        ]
        return Saved(
            folder.name,
            about | {key: record[key] for key in ("axes", "cells")},
            sweeps,
            verdicts,
            exhibits,
        )
