"""The stage cache. A key covers a stage's inputs, its code, the precision and the libraries."""

import dataclasses
import hashlib
import inspect
import json
import shutil
import time
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from llm4gcl_core import runtime
from llm4gcl_core.errors import RunError
from llm4gcl_core.files import atomic, cache_dir

PACKAGE = Path(__file__).parent.parent
LIBRARIES = (
    "torch",
    "transformers",
    "sentence-transformers",
    "tokenizers",
    "scikit-learn",
    "scipy",
    "numpy",
)
Tensors = dict[str, torch.Tensor]


def _source_hashes() -> dict[str, str]:
    return {
        path.relative_to(PACKAGE).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(PACKAGE.rglob("*.py"))
    }


_IMPORTED = _source_hashes()


def require_current_code() -> None:
    """Old code that is still in memory must not fill the cache under the new code's key."""
    if _source_hashes() != _IMPORTED:
        raise RunError("llm4gcl_core was edited after it was imported. Restart the kernel.")


def source_fingerprint() -> str:
    return fingerprint(_IMPORTED)


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def fingerprint(value: Any) -> str:
    """A hash of the content of tensors, arrays, dataclasses and JSON values, however nested."""

    def encode(part: Any) -> Any:
        if isinstance(part, torch.Tensor | np.ndarray):
            array = np.ascontiguousarray(part)
            return [str(array.dtype), array.shape, hashlib.sha256(array.data).hexdigest()]
        return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}

    return hashlib.sha256(json.dumps(value, default=encode, sort_keys=True).encode()).hexdigest()


def stage_key(compute: Callable, code: Iterable[str], inputs: Any) -> str:
    """`code` names the subpackages and files that `compute` runs."""
    prefixes = ("runtime.py", "data/graph.py", *code)
    sources = {name: digest for name, digest in _IMPORTED.items() if name.startswith(prefixes)}
    machine = [runtime.device().type, str(runtime.precision()), versions()]
    return fingerprint([inspect.getsource(compute), sources, machine, inputs])[:32]


def cached_folder(stage: str, key: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` creates once, even if several processes want it."""
    folder = cache_dir() / "stages" / stage / key
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with atomic(folder) as draft:
                    start = time.perf_counter()
                    fill(draft)
                    (draft / "seconds").write_text(str(time.perf_counter() - start))
    return folder


def seconds_of(folder: Path) -> float:
    """How long the stage took when it was computed."""
    return float((folder / "seconds").read_text())


def cached(
    stage: str, code: Iterable[str], inputs: Any, compute: Callable[[], Tensors]
) -> tuple[Tensors, float]:
    """A stage's tensors, and the seconds that they first took."""

    def fill(folder: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in compute().items()}
        folder.mkdir()
        save_file(tensors, folder / "tensors")

    key = stage_key(compute, code, inputs)
    folder = cached_folder(stage, key, fill)
    try:
        return load_file(folder / "tensors"), seconds_of(folder)
    except (OSError, ValueError, SafetensorError):  # damaged by a cache cleaner or a power cut
        shutil.rmtree(folder)
        return load_file(cached_folder(stage, key, fill) / "tensors"), seconds_of(folder)
