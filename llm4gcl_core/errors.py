"""The errors that are meant for the user. Commands and notebooks show no traceback for them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any, TypeVar

T = TypeVar("T")


class OneLine:
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(OneLine, ValueError):
    """A file, name or setting cannot be used as it was given."""


class RunError(OneLine, RuntimeError):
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


def require_positive(**numbers: object) -> None:
    """Each setting must be a finite number above zero, or None."""
    for name, value in numbers.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} must be a number above 0, not {value!r}.")


def require_shares(**shares: object) -> None:
    for name, value in shares.items():
        if not (isinstance(value, Real) and 0 <= float(value) < 1):
            raise InputError(f"{name} must be from 0 to below 1, not {value!r}.")


def require_seed(seed: object) -> None:
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**32):
        raise InputError(f"seed must be a whole number from 0 to 2^32 - 1, not {seed!r}.")


def with_settings(defaults: Any, settings: Mapping[str, Any]) -> Any:
    """A copy of a dataclass of defaults, with the settings that are not None."""
    given = {name: value for name, value in settings.items() if value is not None}
    for name in given:
        require_known("setting", name, [field.name for field in fields(defaults)])
    return replace(defaults, **given)
