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
    usual = answers_in_cache() or platformdirs.user_data_path("llm4gcl") / "answers"
    return _folder("LLM4GCL_ANSWERS", usual)


def answers_in_cache() -> Path | None:
    return cache_dir() / "answers" if os.environ.get("LLM4GCL_CACHE") else None


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to; it becomes `path` when the block succeeds.

    A file replaces an older one. A folder only fills one that is new or empty.
    """
    path = path.absolute()  # "." has no name
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        draft = scratch / path.name
        yield draft
        if draft.is_dir() and path.is_dir() and not any(path.iterdir()):
            # Windows replaces no folder, and no system replaces a mount point.
            for entry in list(draft.iterdir()):
                shutil.move(entry, path)
        else:
            os.replace(draft, path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
