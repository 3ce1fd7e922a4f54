"""`llm4gcl figures`: run each notebook's cells on its saved rows."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from traitlets.config import Config

from llm4gcl_core.llm.cost import no_new_spending
from llm4gcl_core.study import report, results, verdicts
from llm4gcl_core.study.cells import digests
from llm4gcl_core.study.notebooks import SHIPPED, code_cells
from llm4gcl_core.study.run import REDRAW, Run


def redraw(out: Path) -> None:
    """Nothing is written unless all the results are whole. `results/` itself is only read."""
    plt.switch_backend("agg")
    notebooks = [_redrawn(saved) for saved in list(map(results.load, results.folders(out)))]
    for notebook in notebooks:
        report.write_figures(out, notebook)
    report.write_report(out, notebooks)


def _redrawn(saved: results.Saved) -> results.Saved:
    """Results may be a stranger's, so code is never taken from them."""
    if "cells" not in saved.record:  # format 1, which its migration has drawn
        return saved
    cells = _cells_for(saved)
    if not cells:
        _say(f"{saved.name} is shown as it was saved: its notebook is not in ./notebooks.")
        return saved
    drawn, error = _execute(cells, saved)
    if drawn and not error:
        return drawn
    _say(f"Part of {saved.name} is shown as it was saved, since a cell failed: {error!r}")
    named = {e.name: e for e in (drawn.exhibits if drawn else []) if e.caption}
    named.pop(verdicts.NAME, None)  # some claims may be missing
    return replace(saved, exhibits=[named.get(e.name, e) for e in saved.exhibits])


def _cells_for(saved: results.Saved) -> list[str]:
    """Those of the user's own notebook; or of the shipped one, if it made the results."""
    own, shipped = (folder / f"{saved.name}.ipynb" for folder in (Path("notebooks"), SHIPPED))
    if own.exists():
        return code_cells(own)
    cells = code_cells(shipped) if shipped.exists() else []
    return cells if digests(cells) == saved.record["cells"] else []


def _execute(
    cells: list[str], saved: results.Saved
) -> tuple[results.Saved | None, BaseException | None]:
    with (
        headless_shell() as shell,
        capture_output(display=False),
        warnings.catch_warnings(action="ignore"),
        no_new_spending("A redraw sends nothing."),
    ):
        shell.user_ns[REDRAW] = saved
        outcomes = [shell.run_cell(cell, store_history=True) for cell in cells]
        runs = [value for value in shell.user_ns.values() if isinstance(value, Run)]
    errors = [o.error_before_exec or o.error_in_exec for o in outcomes if not o.success]
    return runs[0].gathered() if runs else None, errors[0] if errors else None


@contextmanager
def headless_shell() -> Iterator[InteractiveShell]:
    """IPython in this process, which displays a cell's figures after it, as a kernel does."""

    def show_figures() -> None:
        for number in plt.get_fignums():
            display(plt.figure(number))
        plt.close("all")

    plt.switch_backend("agg")
    main = sys.modules["__main__"]
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.events.register("post_execute", show_figures)
    try:
        with plt.rc_context():
            yield shell
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


def _say(line: str) -> None:
    print(line, file=sys.stderr)
