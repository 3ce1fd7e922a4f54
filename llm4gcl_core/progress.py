"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Bars share one line, which works in a terminal, in JupyterLab and through papermill."""
    return tqdm(items, label, total, leave=False, position=0, delay=1, mininterval=1, ncols=100)
