"""The answer store: one SQLite file that processes share. Nothing is ever deleted from it."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Self

from filelock import BaseFileLock, FileLock

from llm4gcl_core.errors import RunError
from llm4gcl_core.files import answers_dir

FORMAT_VERSION = 1
SCHEMA = """
    CREATE TABLE IF NOT EXISTS answers (
        key TEXT PRIMARY KEY, model TEXT, text TEXT, status TEXT,
        input_tokens INTEGER, output_tokens INTEGER, cost REAL
    )
"""
OK, CUT_OFF, EMPTY, REFUSED, FAILED = "ok", "cut off", "empty", "refused", "failed"


@dataclass(frozen=True)
class Answer:
    text: str
    status: str = OK  # FAILED means that no answer came: `text` says why, and it is not stored
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0  # US dollars, when it was first asked


def digest(*parts: object) -> str:
    """Part of the store's format: a change would orphan every stored answer."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Store:
    def __init__(self) -> None:
        self.path = answers_dir() / "answers.sqlite"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._writing = threading.Lock()
        try:
            self._db = sqlite3.connect(self.path, 60, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if not version:
                self._db.executescript(f"{SCHEMA}; PRAGMA user_version = {FORMAT_VERSION}")
        except sqlite3.Error as error:
            raise RunError(f"Cannot open the answer store {self.path}: {error}") from error
        if version > FORMAT_VERSION:
            self._db.close()
            raise RunError(
                f"{self.path} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade llm4gcl-core."
            )
        # As durable as the default, without creating and deleting a file for every answer.
        self._db.execute("PRAGMA journal_mode = PERSIST")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def turn(self, *source: str) -> BaseFileLock:
        return FileLock(self.path.with_name(f"{digest(*source)[:16]}.lock"))

    def get(self, keys: Iterable[str]) -> dict[str, Answer]:
        rows = self._db.execute(
            "SELECT key, text, status, input_tokens, output_tokens, cost FROM answers "
            "WHERE key IN (SELECT value FROM json_each(?))",
            [json.dumps(list(keys))],
        )
        return {key: Answer(*fields) for key, *fields in rows}

    def put(self, model: str, answers: dict[str, Answer]) -> None:
        """Safe from any thread. The answers are on disk when it returns."""
        rows = [(key, model, *astuple(answer)) for key, answer in answers.items()]
        with self._writing, self._db:
            self._db.executemany("INSERT OR IGNORE INTO answers VALUES (?,?,?,?,?,?,?)", rows)
