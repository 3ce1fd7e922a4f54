"""What each cell of a running notebook computed, showed and claimed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from llm4gcl_core.cache import fingerprint
from llm4gcl_core.study.exhibits import Exhibit, exhibit_of, exhibit_of_output
from llm4gcl_core.study.settings import CELL


@dataclass(eq=False)
class Cell:
    sweeps: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    claims: list[dict[str, Any]] = field(default_factory=list)
    exhibits: list[tuple[object, Exhibit]] = field(default_factory=list)  # with what was shown
    finishes: bool = False  # whether it called `Run.finish`


def digests(cells: Iterable[str]) -> list[str]:
    """What tells one notebook's code from another's, whatever their parameters."""
    code = {cell.strip() for cell in cells if not cell.startswith(CELL)} - {""}
    return sorted(fingerprint(cell)[:12] for cell in code)


def _numbered(names: list[str]) -> list[str]:
    """trial, trial_2, trial_3."""
    counts = [names[:place].count(name) for place, name in enumerate(names)]
    return [f"{name}_{n + 1}" if n else name for name, n in zip(names, counts, strict=True)]


class Cells:
    """Follows an IPython shell. A cell that is run again replaces what it gave before."""

    def __init__(self, shell: Any, after_cell: Callable[[], None]) -> None:
        self.current = Cell()
        self._cells: dict[object, Cell] = {None: self.current}
        self._shell, self._after_cell = shell, after_cell
        self._running: tuple[object, Cell] = None, Cell()  # its id, and what it gave before
        if shell is not None:
            earlier = shell.display_formatter.format.__self__
            if isinstance(earlier, Cells):
                earlier.stop_following()
            self._format = shell.display_formatter.format
            shell.display_formatter.format = self._format_and_keep
            shell.events.register("pre_run_cell", self._begin)
            shell.events.register("post_run_cell", self._end)

    def stop_following(self) -> None:
        self._shell.display_formatter.format = self._format
        self._shell.events.unregister("pre_run_cell", self._begin)
        self._shell.events.unregister("post_run_cell", self._end)

    def given(self) -> list[Cell]:
        """The cells that gave something, in the order in which they first ran."""
        return [
            cell for cell in self._cells.values() if cell.sweeps or cell.claims or cell.exhibits
        ]

    def sweeps(self) -> dict[str, pd.DataFrame]:
        swept = [entry for cell in self.given() for entry in cell.sweeps]
        names = _numbered([name for name, _ in swept])
        return {name: rows for name, (_, rows) in zip(names, swept, strict=True)}

    def is_finished(self) -> bool:
        return any(cell.finishes for cell in self._cells.values())

    def claims(self) -> list[dict[str, Any]]:
        rows = [row for cell in self.given() for row in cell.claims]
        return list({(row["claim"], row["dataset"]): row for row in rows}.values())

    def exhibits(self) -> list[Exhibit]:
        """Those without a name get one. Of two with the same name, the later is kept."""
        shown = [exhibit for cell in self.given() for _, exhibit in cell.exhibits]
        kinds = ["cell_plot" if ".png" in e.files else "cell_table" for e in shown if not e.name]
        names = iter(_numbered(kinds))
        named = [e if e.name else replace(e, name=next(names)) for e in shown]
        return list({exhibit.name: exhibit for exhibit in named}.values())

    def executed(self) -> list[str]:
        return digests(self._shell.history_manager.input_hist_raw if self._shell else [])

    def _begin(self, info: Any) -> None:
        cell_id = info.cell_id or object()
        self._running = cell_id, self._cells.get(cell_id, Cell())
        self.current = self._cells[cell_id] = Cell()

    def _end(self, result: Any) -> None:
        (cell_id, before), succeeded = self._running, result is not None and result.success
        if not succeeded and not self.current.sweeps and cell_id is not None:
            self._cells[cell_id] = before
        elif before.sweeps:  # what later cells made of its old rows is out of date
            ids = list(self._cells)
            later = ids[ids.index(cell_id) + 1 :]
            self._cells |= {other: Cell() for other in later if not self._cells[other].sweeps}
        if succeeded:
            self._after_cell()

    def keep(self, thing: object, exhibit: Exhibit) -> None:
        """A figure that is a cell's last value is displayed twice, and kept once."""
        others = [entry for entry in self.current.exhibits if entry[0] is not thing]
        self.current.exhibits = [*others, (thing, exhibit)]

    def _format_and_keep(self, thing: Any, **options: Any) -> tuple[dict, dict]:
        data, metadata = self._format(thing, **options)
        if isinstance(thing, pd.DataFrame | pd.Series | Figure):
            self.keep(thing, exhibit_of(thing))
        elif not isinstance(thing, Exhibit) and (exhibit := exhibit_of_output(data)):
            self.keep(thing, exhibit)
        return data, metadata
