"""Where files live, and how they are written: whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    return _folder("LLM4GCL_DATA", platformdirs.user_data_path("llm4gcl") / "downloads")


def cache_dir() -> Path:
    return _folder("LLM4GCL_CACHE", platformdirs.user_cache_path("llm4gcl"))


def answers_dir() -> Path:
    """Answers cost money, so by default they stay out of the folder that cache cleaners empty."""
    named_cache = os.environ.get("LLM4GCL_CACHE")
    home = cache_dir() if named_cache else platformdirs.user_data_path("llm4gcl")
    return _folder("LLM4GCL_ANSWERS", home / "answers")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to; it becomes `path` when the block succeeds.

    A file replaces an older one. A folder only replaces an empty folder.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield scratch / path.name
        os.replace(scratch / path.name, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
