"""`Run`: a notebook's parameters, its sweeps, and where what it shows is saved."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from llm4gcl_core.cache import fingerprint
from llm4gcl_core.data import TextGraph, load_graph
from llm4gcl_core.data.sampling import sample_graph
from llm4gcl_core.data.splits import require_labels
from llm4gcl_core.data.summary import describe_reading
from llm4gcl_core.errors import InputError, RunError
from llm4gcl_core.study import report, results, verdicts
from llm4gcl_core.study.cells import Cells, digests
from llm4gcl_core.study.claims import OVERALL, Scores, verdict_row
from llm4gcl_core.study.exhibits import Exhibit, exhibit_of, use_style
from llm4gcl_core.study.llms import LLMs
from llm4gcl_core.study.record import how_made, portable
from llm4gcl_core.study.settings import notebook_parameters, resolve
from llm4gcl_core.study.sweeps import Trial, sweep

T = TypeVar("T")
REDRAW = "__redraw__"  # in a notebook's variables: the saved results that it is to draw again
Cases = Iterable[Mapping[str, Any]]


class Run:
    """Checks a notebook's parameters, runs its sweeps, and saves what it shows and claims.

    Under `llm4gcl figures` it loads nothing, and each sweep returns its saved rows.

    Args:
        name: the notebook's file name, without the suffix.
        variables: its `globals()`. The parameters among them get the values in force.
    """

    def __init__(self, name: str, title: str, variables: dict[str, Any]) -> None:
        self.name, self.title, self._variables = name, title, variables
        self._redrawn: results.Saved | None = variables.get(REDRAW)
        in_cell, injected = notebook_parameters(variables)
        self.settings, values = resolve(name, in_cell, injected)
        if self._redrawn:
            values |= self._redrawn.record["made"]["settings"]
        elif replaced := [k for k in values if k not in injected and values[k] != in_cell[k]]:
            print("In force:", ", ".join(f"{k} = {values[k]!r}" for k in replaced))
        variables.update(values)
        self._parameters, self._as_begun = values, {k: _text(v) for k, v in values.items()}
        self._stamp = fingerprint(_text(values))
        self.out, self.llms = Path(str(self.settings.out)), LLMs(self.settings)
        self.sources: dict[str, str] = {}  # for each name that `load` gave, what it was loaded from
        self._cells = Cells(get_ipython(), self._after_cell)
        self._saved: list[object] | None = None  # the cells' entries at the last save
        use_style()

    def load(self, loader: Callable[[str], T], sources: Iterable[str]) -> dict[str, T]:
        """What `loader` gives for each source, by its `name`, which is made unique."""
        loaded: dict[str, Any] = {}
        for source in () if self._redrawn else dict.fromkeys(sources):
            thing: Any = loader(source)
            if thing.name in loaded:
                thing = replace(thing, name=f"{thing.name} ({len(loaded) + 1})")
            loaded[thing.name], self.sources[thing.name] = thing, source
        return loaded

    def load_graphs(self, labelled: bool = True) -> dict[str, TextGraph]:
        """Those of the parameters `dataset`, `read_options` and `max_nodes`."""

        def loader(source: str) -> TextGraph:
            graph = load_graph(source, **self.settings.read_options)
            if graph.origin is None:
                print(describe_reading(graph), file=sys.stderr)
            if labelled:
                require_labels(graph)
            return sample_graph(graph, self.settings.max_nodes or graph.num_nodes)

        return self.load(loader, self.settings.dataset)

    def sweep(self, trial: Trial, cases: Cases = ({},), /, **grid: Any) -> pd.DataFrame:
        """`study.sweep`, where the parameters `jobs` and `scheduler` say. Its rows are saved."""
        workers = {"jobs": self.settings.jobs, "scheduler": self.settings.scheduler}
        return self.sweep_here(trial, cases, **workers | grid)

    def sweep_here(self, trial: Trial, cases: Cases = ({},), /, **grid: Any) -> pd.DataFrame:
        """The same in this process, which is the only one that may ask an LLM."""
        self._require_current()
        name = getattr(trial, "__name__", "trial").strip("<>")
        if self._redrawn:
            saved_as = _unique([*(name for name, _ in self._sweeps()), name])[-1]
            if saved_as not in self._redrawn.sweeps:
                raise RunError(f"The results hold no sweep of {name}. Run the notebook.")
            rows = self._redrawn.sweeps[saved_as]
        else:
            rows = results.as_saved(sweep(trial, cases, **grid))
        rows.attrs["run"] = self._stamp
        self._cells.current.sweeps.append((name, rows))
        return rows.copy()

    def show(self, thing: Any, name: str, caption: str) -> None:
        """Display a table or plot, with a name for its files. A table without rows is left out."""
        self._require_current(getattr(thing, "attrs", {}).get("run"))
        if not re.fullmatch(r"[\w-]+", name) or name == verdicts.NAME:
            raise InputError(f"{name!r} cannot name a file here. Use letters, digits, _ and -.")
        if isinstance(thing, pd.DataFrame) and thing.empty:
            return
        exhibit = exhibit_of(thing, name, caption)
        if ".png" in exhibit.files:
            plt.close(thing.figure)
        self._cells.keep(thing, exhibit)
        display(exhibit)

    def claim(self, text: str, difference: Scores, above: float = 0, overall: bool = False) -> None:
        """The claim holds if `difference` is above `above`: per data set, or `overall`."""
        self._require_current(*difference.runs)
        swept = (name for _, rows in self._sweeps() for name in rows.get("dataset", []))
        datasets = [OVERALL] if overall else list(dict.fromkeys([*swept, *difference.by_dataset]))
        self._cells.current.claims += [verdict_row(text, d, difference, above) for d in datasets]

    def finish(self) -> None:
        """Show the verdicts, and write the results, figures and report. Later cells add to them."""
        self._require_current()
        saved = self.gathered()
        if len(saved.verdicts):
            display(verdicts.exhibit(saved.verdicts))
        self._save(saved)
        print(f"Written to {self.out.resolve()}: report.html, results/ and figures/")

    def gathered(self) -> results.Saved:
        """All that the cells have given so far."""
        cells = self._cells.all()
        claims = {(row["claim"], row["dataset"]): row for cell in cells for row in cell.claims}
        judged = pd.DataFrame(list(claims.values()), columns=verdicts.COLUMNS)
        shown = [exhibit for cell in cells for _, exhibit in cell.exhibits]
        numbered = iter(_unique([_kind(exhibit) for exhibit in shown if not exhibit.name]))
        shown = [e if e.name else replace(e, name=next(numbered)) for e in shown]
        exhibits = list({exhibit.name: exhibit for exhibit in shown}.values())
        exhibits += [verdicts.exhibit(judged)] if claims else []
        names = _unique([name for name, _ in self._sweeps()])
        sweeps = {name: rows for name, (_, rows) in zip(names, self._sweeps(), strict=True)}
        record = (
            self._redrawn.record
            if self._redrawn
            else {
                "title": self.title,
                "spent": self.llms.spent,
                "made": how_made(self._parameters),
                "cells": digests(_executed()),
            }
        )
        return results.Saved(self.name, record, sweeps, judged, exhibits)

    def _sweeps(self) -> list[tuple[str, pd.DataFrame]]:
        return [entry for cell in self._cells.all() for entry in cell.sweeps]

    def _changed(self) -> list[str]:
        return [k for k, then in self._as_begun.items() if _text(self._variables.get(k)) != then]

    def _require_current(self, *stamps: str | None) -> None:
        if changed := self._changed():
            raise RunError(
                f"{', '.join(changed)} changed after this run began. Run the cells again, from the "
                "one with study.Run."
            )
        if set(stamps) - {None, self._stamp}:
            raise RunError("These rows were made with other parameters. Run their sweep again.")

    def _after_cell(self) -> None:
        if self._saved is None or self._changed():
            return
        if list(map(id, self._entries())) != list(map(id, self._saved)):
            self._save(self.gathered())

    def _entries(self) -> list[object]:
        return [x for c in self._cells.all() for x in (*c.sweeps, *c.claims, *c.exhibits)]

    def _save(self, saved: results.Saved) -> None:
        self._saved = self._entries()
        if self._redrawn:
            return
        report.remove_figures(self.out, self.name)
        results.save(self.out, saved)
        report.write_figures(self.out, saved)
        report.write_report(self.out, _readable(self.out))


def _text(value: Any) -> str:
    return json.dumps(value, default=portable)


def _executed() -> list[str]:
    shell = get_ipython()
    return shell.history_manager.input_hist_raw if shell else []


def _kind(exhibit: Exhibit) -> str:
    return "cell_plot" if ".png" in exhibit.files else "cell_table"


def _unique(names: list[str]) -> list[str]:
    """trial, trial_2, trial_3."""
    counts = [names[:place].count(name) for place, name in enumerate(names)]
    return [f"{name}_{n + 1}" if n else name for name, n in zip(names, counts, strict=True)]


def _readable(out: Path) -> list[results.Saved]:
    """Another notebook's damaged results must not cost this one its report."""
    notebooks = []
    for folder in results.folders(out):
        try:
            notebooks.append(results.load(folder))
        except InputError as error:
            print(f"Left out of the report: {error}", file=sys.stderr)
    return notebooks
