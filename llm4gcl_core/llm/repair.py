"""Saving what a damaged answer store still holds."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from llm4gcl_core.errors import InputError
from llm4gcl_core.files import atomic
from llm4gcl_core.llm.store import INSERT, SCHEMA, require_format

KEY_BYTES = 64  # no row is smaller


def repair(path: Path) -> tuple[int, Path]:
    """Rebuild a store from its readable answers. Returns how many, and the old file's copy."""
    if not path.is_file():
        raise InputError(f"There is no answer store at {path}.")
    copies = (path.with_name(f"damaged-{number}.sqlite") for number in count(1))
    copy = next(name for name in copies if not name.exists())
    with atomic(path) as draft, closing(sqlite3.connect(draft)) as new:
        new.executescript(SCHEMA)
        with new:
            kept = new.executemany(INSERT, _readable_rows(path)).rowcount
        shutil.copyfile(path, copy)
    return kept, copy


def _readable_rows(path: Path) -> Iterator[tuple[Any, ...]]:
    """Each row is sought by its number, so that a bad page hides only its own."""
    with closing(sqlite3.connect(path)) as db:
        try:
            db.execute("PRAGMA writable_schema = ON")  # lets it open a file that was cut short
            require_format(db, path)
        except sqlite3.DatabaseError:
            return
        for number in range(1, path.stat().st_size // KEY_BYTES):
            try:
                row = db.execute("SELECT * FROM answers WHERE rowid = ?", [number]).fetchone()
            except sqlite3.DatabaseError:
                continue
            if row:
                yield row
