"""Stages: functions whose results are kept on disk, by a fingerprint of their code and inputs."""

import hashlib
import inspect
import io
import platform
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import torch
from filelock import FileLock

from llm4gcl_core import runtime
from llm4gcl_core.cache.keys import Unkeyable, fingerprint
from llm4gcl_core.files import atomic, cache_dir

P = ParamSpec("P")
R = TypeVar("R")
LIBRARIES = (
    "torch", "torch-geometric", "transformers", "sentence-transformers", "tokenizers", "peft",
    "scikit-learn", "scipy", "numpy",
)  # fmt: skip
CHECKSUM_BYTES = 32


@dataclass
class _State:
    on: bool = False
    seconds_saved: float = 0.0


state = _State()


def use_cache(on: bool = True) -> None:
    """From here on, text encoding, training and scoring remember their results, on disk."""
    state.on = on


def clock() -> float:
    """Seconds, like `time.perf_counter`, in which a cached stage takes as long as it first did."""
    return time.perf_counter() + state.seconds_saved


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}


def stage(**keyed_by: Callable[[Any], Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Cache a function that returns tensors, numbers and strings, in any lists and dicts.

    Args:
        keyed_by: for an argument, what stands for it in the key, as in `model=revision`.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature, name = inspect.signature(function), function.__name__.strip("_")

        @wraps(function)
        def remembering(*args: P.args, **kwargs: P.kwargs) -> R:
            if not state.on:
                return function(*args, **kwargs)
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            inputs = dict(call.arguments)
            inputs |= {argument: key(inputs[argument]) for argument, key in keyed_by.items()}
            machine = runtime.device().type, runtime.precision(), versions()
            return _remembered(name, [function, inputs, machine], lambda: function(*args, **kwargs))

        return remembering

    return decorate


def _remembered(name: str, causes: list, compute: Callable[[], R]) -> R:
    start = clock()
    try:
        key = fingerprint(causes)
    except Unkeyable as reason:
        warnings.warn(f"This step ({name}) is not cached, since {reason}.", stacklevel=4)
        return compute()
    path = cache_dir() / "stages" / name / key[:32]
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # another process that wants it waits, then reads it
        if entry := _read(path):
            state.seconds_saved += entry["seconds"] - (clock() - start)
            return entry["result"]
        start = clock()
        result = compute()
        seconds = clock() - start
        if _is_unchanged(causes, key):
            _write(path, {"result": result, "seconds": seconds})
        return result


def _is_unchanged(causes: list, key: str) -> bool:
    """Code that changes what it names, such as a list of losses, has to run every time."""
    try:
        return fingerprint(causes) == key
    except Unkeyable:
        return False


def _read(path: Path) -> dict[str, Any] | None:
    """None if there is no entry, or it was damaged, as by a cache cleaner or a power cut."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        checksum, content = file.read(CHECKSUM_BYTES), file.read()
    if hashlib.sha256(content).digest() != checksum:
        return None
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _write(path: Path, entry: dict[str, Any]) -> None:
    content = io.BytesIO()
    torch.save(entry, content)
    try:
        with atomic(path) as draft, draft.open("wb") as file:
            file.write(hashlib.sha256(content.getbuffer()).digest())
            file.write(content.getbuffer())
    except OSError as error:  # a full disk must not cost the result
        warnings.warn(f"Could not write to the cache: {error}", stacklevel=2)
