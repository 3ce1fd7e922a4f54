"""The errors that are meant for the user. The command line prints them without a traceback."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A file, name or setting cannot be used as it was given."""


class RunError(RuntimeError):
    """Work was stopped because its result could not be trusted, afforded or obtained."""


def require_known(kind: str, name: str, known: Iterable[str]) -> None:
    known = sorted(known)
    if name not in known:
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")


def choose(kind: str, name: str, registry: Mapping[str, T]) -> T:
    require_known(kind, name, registry)
    return registry[name]


def require_counts(**counts: object) -> None:
    """Each setting must be a whole number above zero, or None."""
    for name, value in counts.items():
        if value is not None and (not isinstance(value, Integral) or int(value) < 1):
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
