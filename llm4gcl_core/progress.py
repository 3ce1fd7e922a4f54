"""Progress, on standard error: a bar where someone watches, and plain lines in a log."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 30
_task: ContextVar[str] = ContextVar("task", default="")


def style() -> str:
    """One of bars, lines and none. `LLM4GCL_PROGRESS` overrides it."""
    watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return os.environ.get("LLM4GCL_PROGRESS") or ("bars" if watched else "lines")


@contextmanager
def part_of(task: str) -> Iterator[None]:
    """Name the task that the progress inside the block belongs to."""
    token = _task.set(f"{task}: ")
    try:
        yield
    finally:
        _task.reset(token)


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    label = _task.get() + label
    if style() == "bars":  # they share one line, which works in a terminal and in JupyterLab
        return tqdm(items, label, total, leave=False, position=0, delay=1, mininterval=1, ncols=120)
    if style() == "lines":
        return _with_lines(items, label, len(items) if isinstance(items, Sized) else total)
    return items


def _with_lines(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    start = said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - said >= SECONDS_BETWEEN_LINES:
            share = f"{done:,} of {total:,}" if total else f"{done:,}"
            print(f"{label}: {share} in {now - start:.0f} s", file=sys.stderr, flush=True)
            said = now
