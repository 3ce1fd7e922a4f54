"""Find out what language models do for graphs of text."""

import os
import warnings
from importlib import import_module
from typing import Any

# Other libraries look for Jupyter's widgets on import. No progress bar here needs them.
warnings.filterwarnings("ignore", "IProgress not found")

# Huge pages spare PyTorch a page fault for every 4 kB of each large new tensor, which can be a
# third of an epoch. PyTorch reads this when it makes its first tensor.
if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Imported on first use, so that `llm4gcl --help` does not wait for PyTorch.
_HOMES = {
    "InputError": "errors",
    "RunError": "errors",
    "use_cache": "cache",
    "TextGraph": "data",
    "load_graph": "data",
    "save_graph": "data",
    "load_llm": "llm",
    "encode_text": "encoders",
    "fit_text_encoder": "encoders",
    "augment": "augmentation",
    "pretrain": "methods",
    "evaluate": "evaluation",
    "evaluate_supervised": "evaluation",
    "split_edges": "data",
    "evaluate_links": "evaluation",
    "embed": "recipes",
    "Embedder": "recipes",
    "classify": "recipes",
    "llm_labels": "recipes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%reload_ext llm4gcl_core`, above a notebook's imports, makes it safe to interrupt."""
    from llm4gcl_core.interrupts import guard

    guard(shell)
