"""Fingerprints of data and of the code that is in memory.

Code counts by its bytecode and by all that it names, down to the installed libraries, which count
by version. So a class in a cell, an edited file and a reassigned constant all change a key.
"""

import copyreg
import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from llm4gcl_core.data import TextGraph

PACKAGE = "llm4gcl_core"
# These hold changing state, and have no effect on a result.
BYSTANDERS = tuple(f"{PACKAGE}.{name}" for name in ("cache", "progress", "provenance"))
INSTALLED = (sysconfig.get_path("stdlib"), getusersitepackages(), *getsitepackages())
# With these, a user's code can depend on something that it does not name.
LOOKS_OUTSIDE = {
    "open", "input", "eval", "exec", "globals", "environ", "getenv", "import_module", "load",
    "loadtxt", "genfromtxt", "fromfile", "load_file", "load_npz", "from_pretrained", "load_graph",
}  # fmt: skip


class Unkeyable(Exception):
    """No fingerprint could be trusted to change whenever the value does."""


class _Library(NamedTuple):
    module: str
    origin: str | None = None  # of one that may not be loaded yet


def fingerprint(value: Any, library_versions: bool = True) -> str:
    walk = _Walk(library_versions)
    try:
        walk.add(value)
    except RecursionError:
        raise Unkeyable("it holds itself") from None
    return walk.hash.hexdigest()


def without_labels(graph: TextGraph) -> TextGraph:
    """All of a graph that a stage without labels can depend on."""
    unread: dict[str, Any] = dict.fromkeys(
        ("labels", "class_names", "split", "features", "origin", "notes")
    )
    return replace(graph, **unread)


class _Walk:
    def __init__(self, library_versions: bool) -> None:
        self.hash, self._library_versions = hashlib.sha256(), library_versions
        # Each object is kept, or a later one could be given its id.
        self._seen: dict[int, tuple[int, Any]] = {}

    def _write(self, *parts: object) -> None:
        self.hash.update(ascii(parts).encode())

    def add(self, value: Any) -> None:
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, float, complex, str, bytes):
            self._write(value)
        elif kind in (list, tuple):
            self._add_sequence(value)
        elif kind in (set, frozenset):
            self._write("set", sorted(fingerprint(part, self._library_versions) for part in value))
        elif kind is _Library:
            self._write(_release(*value) if self._library_versions else value.module)
        elif kind is dict:
            self._add_sequence(["dict", *value.items()])
        elif isinstance(value, torch.Tensor):
            dense = value.detach().to_dense().cpu()
            self._write(dense.dtype, dense.shape)
            self.hash.update(dense.contiguous().flatten().view(torch.uint8).numpy().data)
        elif kind is np.ndarray and value.dtype.kind in "biuf":
            self._write(value.dtype, value.shape)
            self.hash.update(np.ascontiguousarray(value).data)
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self.add(_parts(value))

    def _add_sequence(self, items: list | tuple) -> None:
        self._write(type(items).__name__, len(items))
        if all(type(item) is str for item in items):  # texts, at once
            self.hash.update(np.fromiter(map(len, items), np.int64).data)
            self.hash.update("".join(items).encode(errors="surrogatepass"))
        else:
            for item in items:
                self.add(item)


def _parts(value: Any) -> Any:
    """What an object is made of."""
    match value:
        case FunctionType():
            return _function_parts(value)
        case type():
            return _class_parts(value)
        case CodeType():
            arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, value.co_names, value.co_freevars, arguments
        case ModuleType() if _is_library(value.__name__):
            return _Library(value.__name__)
        case MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget, value.fset
        case cached_property():
            return value.func
        case staticmethod() | classmethod():
            return value.__func__
        case _ if callable(value) and hasattr(value, "__wrapped__"):  # such as functools.cache
            return type(value), value.__wrapped__
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> list:
    """What pickle would save: how to build the object, and its state."""
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:  # each class refuses in its own way
        raise Unkeyable(f"it holds a {type(value).__name__}") from error
    if isinstance(parts, str):  # a named constant, such as torch.float32
        return [type(value), getattr(value, "__module__", None), parts]
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _class_parts(cls: type) -> Any:
    # A class made by `exec` or `type` can claim a library's module, and not be in it.
    is_in_module = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    is_builtin = not cls.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE
    is_compiled = any(
        isinstance(member, MethodDescriptorType) and member.__objclass__ is cls
        for member in vars(cls).values()
    )
    if _is_library(cls.__module__) and (is_in_module or is_builtin or is_compiled):
        return _Library(cls.__module__), cls.__qualname__
    members = {
        name: member
        for name, member in sorted(vars(cls).items())
        if name != "_abc_impl" and (callable(member) or not name.startswith("__"))
    }
    return cls.__name__, cls.__bases__, members


def _function_parts(function: FunctionType) -> Any:
    code, module = function.__code__, function.__globals__.get("__name__", "")
    try:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        raise Unkeyable(f"{function.__name__} names a variable that has no value") from None
    if _is_library(module):  # it may wrap a function of ours or the user's
        return _Library(module), code.co_qualname, getattr(function, "__wrapped__", closure)

    loaded, imported, words = _names(code)
    if not module.startswith(PACKAGE):
        outside = {word for word in words if word in LOOKS_OUTSIDE or word.startswith("read_")}
        if outside:
            raise Unkeyable(f"{function.__name__} uses {min(outside)}")
    named = {name: function.__globals__[name] for name in loaded if name in function.__globals__}
    named |= dict(zip(code.co_freevars, closure, strict=True))
    named |= {name: _imported(name) for name in imported}
    used = {name: _used(value, words) for name, value in named.items()}
    return code, function.__defaults__, function.__kwdefaults__, used


def _used(value: Any, words: frozenset[str]) -> Any:
    """Of a module that is no library, only what the code mentions."""
    if not isinstance(value, ModuleType) or _is_library(value.__name__):
        return value
    mentioned = sorted(words & {*vars(value), *dir(value)})
    return {name: _used(getattr(value, name), words - {name}) for name in mentioned}


def _imported(name: str) -> Any:
    """A module that a function imports. A library is not loaded for this: it can take seconds."""
    top = name.partition(".")[0]
    spec = find_spec(top) if top else None
    if spec is None:
        raise Unkeyable(f"the import of {name!r} cannot be followed")
    if top == PACKAGE or not _is_installed(spec.origin):
        return import_module(name)
    return name, _Library(top, spec.origin)


@cache
def _names(code: CodeType) -> tuple[list[str], list[str], frozenset[str]]:
    """The globals that code loads, the modules that it imports, and every word in it."""
    loaded, imported, words = set(), set(), set(code.co_names)
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            loaded.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            imported.add(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, str):  # as in getattr(module, "name")
            words.add(constant)
        elif isinstance(constant, CodeType):
            for ours, inner in zip((loaded, imported, words), _names(constant), strict=True):
                ours.update(inner)
    return sorted(loaded), sorted(imported), frozenset(words)


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    if top in (PACKAGE, "__main__") or top not in sys.modules:
        return module.startswith(BYSTANDERS)
    spec = getattr(sys.modules[top], "__spec__", None)
    return spec is not None and _is_installed(spec.origin)


def _is_installed(origin: str | None) -> bool:
    return origin in ("built-in", "frozen") or (origin or "").startswith(INSTALLED)


def _release(module: str, origin: str | None) -> Any:
    """The file counts too, for a package that was installed again under the same version."""
    if origin or module.startswith(BYSTANDERS):
        return module, _file_hash(origin)
    package, own = (vars(sys.modules.get(name, sys)) for name in (module.split(".")[0], module))
    return module, str(package.get("__version__")), _file_hash(own.get("__file__"))


@cache
def _file_hash(path: str | None) -> str:
    if path is None or not path.endswith(".py") or not Path(path).is_file():
        return ""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
