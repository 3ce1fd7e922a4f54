"""The answer store: one SQLite file that processes share. Nothing is ever deleted from it."""

import hashlib
import json
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from llm4gcl_core.errors import RunError
from llm4gcl_core.files import answers_dir, answers_in_cache

FILE = "answers.sqlite"
MIN_FREE_BYTES = 4_000_000  # more than the answers in flight take
FORMAT_VERSION = 1
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS answers (
        key TEXT PRIMARY KEY, model TEXT, text TEXT, status TEXT,
        input_tokens INTEGER, output_tokens INTEGER, cost REAL
    );
    PRAGMA user_version = {FORMAT_VERSION}
"""
INSERT = "INSERT OR IGNORE INTO answers VALUES (?,?,?,?,?,?,?)"
OK, CUT_OFF, EMPTY, REFUSED, FAILED = "ok", "cut off", "empty", "refused", "failed"
THINKING = "thinking"  # the text is a model's thinking, which ended before any answer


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
    """It also reads the store in LLM4GCL_CACHE, where that is another, and never writes there."""

    def __init__(self) -> None:
        self.path = answers_dir() / FILE
        self._writing = threading.Lock()
        self._spare_prefix = f"llm4gcl-unsaved-{digest(str(self.path))[:16]}-"
        self._spare_folders = [self.path.parent]
        with suppress(OSError):  # on a full disk there may be none
            self._spare_folders.append(Path(tempfile.gettempdir()))
        with _explained(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, 60, check_same_thread=False)
            if not require_format(self._db, self.path):
                self._db.executescript(SCHEMA)
            # As durable as the default, without creating and deleting a file for every answer.
            self._db.execute("PRAGMA journal_mode = PERSIST")
            self._take_in_spares()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def turn(self, *source: str) -> BaseFileLock:
        return FileLock(self.path.with_name(f"{digest(*source)[:16]}.lock"))

    def get(self, keys: Iterable[str]) -> dict[str, Answer]:
        rows = self._select(
            "SELECT key, text, status, input_tokens, output_tokens, cost FROM answers "
            "WHERE key IN (SELECT value FROM json_each(?))",
            json.dumps(list(keys)),
        )
        return {key: Answer(*fields) for key, *fields in rows}

    def knows(self, model: str) -> bool:
        return bool(self._select("SELECT 1 FROM answers WHERE model = ? LIMIT 1", model))

    def _select(self, query: str, value: str) -> list[Any]:
        """The rows of this store come last."""
        rows, other = [], answers_in_cache()
        if other and (path := other / FILE) != self.path and path.exists():
            address = f"{path.as_uri()}?mode=ro"
            with _explained(path), closing(sqlite3.connect(address, 60, uri=True)) as db:
                rows = db.execute(query, [value]).fetchall() if require_format(db, path) else []
        with _explained(self.path):
            return rows + self._db.execute(query, [value]).fetchall()

    def require_room(self) -> None:
        """Called before each request, so that no answer is paid for that cannot be kept."""
        if shutil.disk_usage(self.path.parent).free < MIN_FREE_BYTES:
            raise RunError(
                f"The disk of the answer store {self.path} is nearly full, so nothing more was "
                "sent. The answers so far are stored. Free some space, and run again."
            )

    def put(self, model: str, answers: dict[str, Answer]) -> None:
        """Safe from any thread. The answers are on disk when it returns, or in a spare file."""
        rows = [(key, model, *astuple(answer)) for key, answer in answers.items()]
        try:
            with _explained(self.path):
                self._insert(rows)
        except RunError as error:
            if folder := self._write_spare(rows):
                fate = f"The last answers wait in {folder}, and the next run takes them in."
            else:
                fate = "The last answers could not be written anywhere."
            raise RunError(f"{error} {fate}") from error

    def _insert(self, rows: list[Any]) -> None:
        with self._writing, self._db:
            self._db.executemany(INSERT, rows)

    def _write_spare(self, rows: list[Any]) -> Path | None:
        for folder in self._spare_folders:
            with suppress(OSError):
                handle, name = tempfile.mkstemp(".part", self._spare_prefix, folder)
                try:
                    with open(handle, "w", encoding="utf-8") as file:
                        json.dump(rows, file)
                    os.replace(name, Path(name).with_suffix(".json"))
                    return folder
                finally:
                    Path(name).unlink(missing_ok=True)
        return None

    def _take_in_spares(self) -> None:
        user = os.getuid() if hasattr(os, "getuid") else 0
        for folder in self._spare_folders:
            for path in folder.glob(f"{self._spare_prefix}*.json"):
                with suppress(FileNotFoundError):  # another process was quicker
                    if path.stat().st_uid == user:  # anyone can write to the temporary folder
                        self._insert(json.loads(path.read_text(encoding="utf-8")))
                        path.unlink()


def require_format(db: sqlite3.Connection, path: Path) -> int:
    """The file's format, which is 0 for a new file."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        db.close()
        raise RunError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade llm4gcl-core."
        )
    return version


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        advice = "Check that its disk has space and can be written to, and run again."
        if type(error) is sqlite3.DatabaseError or "decode" in str(error):
            advice = (
                "It is damaged, and was left as it is. To keep every answer that can be read, "
                f'run: llm4gcl repair-answers "{path}"'
            )
        raise RunError(f"Cannot use the answer store {path}: {error}. {advice}") from error
