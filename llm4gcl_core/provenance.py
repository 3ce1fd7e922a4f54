"""The settings that the public functions really ran with, for the rows of a sweep."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Notes = dict[str, list[dict[str, Any]]]  # for each function, its distinct calls
_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextmanager
def recording() -> Iterator[Notes]:
    notes: Notes = {}
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def is_recording() -> bool:
    return _notes.get() is not None


def note(function: str, /, **settings: Any) -> None:
    """Say what a call resolved its settings to. Outside a sweep, this does nothing."""
    notes = _notes.get()
    if notes is not None and settings not in notes.setdefault(function, []):
        notes[function].append(settings)


def note_view(notes: dict[str, Any], **more: Any) -> None:
    """Say how an LLM's view was made, from its graph's notes."""
    made = {name: value for name, value in notes.items() if name in ("llm", "prompts", "options")}
    note("view", **made, **more)
