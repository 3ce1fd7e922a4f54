"""`Run`: a notebook's parameters, its sweeps, and where what it shows is saved."""

import json
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from llm4gcl_core.data import TextGraph, load_graph
from llm4gcl_core.data.sampling import sample_graph
from llm4gcl_core.data.splits import require_labels
from llm4gcl_core.data.summary import describe_reading
from llm4gcl_core.errors import InputError, RunError
from llm4gcl_core.study import report, results, verdicts
from llm4gcl_core.study.cells import Cell, Cells
from llm4gcl_core.study.claims import OVERALL, Scores, verdict_row
from llm4gcl_core.study.exhibits import exhibit_of, use_style
from llm4gcl_core.study.llms import LLMs
from llm4gcl_core.study.record import how_made, portable
from llm4gcl_core.study.settings import RUNNING, notebook_parameters, resolve
from llm4gcl_core.study.sweeps import Trial, axis_labels, sweep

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
        if (file := os.environ.get(RUNNING, name)) != name:
            raise InputError(
                f"It would replace the results of {name}. In study.Run, name it {file}."
            )
        self._redrawn: results.Saved | None = variables.get(REDRAW)
        in_cell, injected = notebook_parameters(variables)
        self.settings, values = resolve(name, in_cell, injected)
        if self._redrawn:
            as_run = self._redrawn.record["made"]["settings"]
            values = {name: as_run.get(name, value) for name, value in values.items()}
        elif replaced := [k for k in values if k not in injected and values[k] != in_cell[k]]:
            print("In force:", ", ".join(f"{k} = {values[k]!r}" for k in replaced))
        variables.update(values)
        self._parameters, self._as_begun = values, {k: _text(v) for k, v in values.items()}
        self.out, self.llms = Path(str(self.settings.out)), LLMs(self.settings, bool(self._redrawn))
        self.sources: dict[str, str] = {}  # for each name that `load` gave, what it was loaded from
        self._cells = Cells(get_ipython(), self._after_cell)
        self._saved: list[Cell] = []  # the cells that had given something at the last save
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

    def repeats(self) -> list[dict[str, Any]]:
        """Cases for a sweep: each loaded data set, with each of its seeds."""
        usual, own = self.settings.seeds, self.settings.seeds_by_dataset
        return [
            {"dataset": name, "seed": seed}
            for name, source in self.sources.items()
            for seed in range(own.get(source, usual))
        ]

    def sweep(self, trial: Trial, cases: Cases = ({},), /, **grid: Any) -> pd.DataFrame:
        """`study.sweep`, where the parameters `jobs` and `scheduler` say. Its rows are saved."""
        return self._sweep(trial, cases, grid, self.settings.jobs, self.settings.scheduler)

    def sweep_here(self, trial: Trial, cases: Cases = ({},), /, **grid: Any) -> pd.DataFrame:
        """The same in this process, which is the only one that may ask an LLM."""
        return self._sweep(trial, cases, grid, jobs=1, scheduler=None)

    def _sweep(
        self, trial: Trial, cases: Cases, grid: dict[str, Any], jobs: int, scheduler: str | None
    ) -> pd.DataFrame:
        self._require_current()
        name = getattr(trial, "__name__", "trial").strip("<>")
        grid = {axis: list(v) if isinstance(v, Iterator) else v for axis, v in grid.items()}
        axes = axis_labels(grid)
        if self._redrawn:
            rows = self._saved_rows(self._redrawn, name, axes)
        else:
            rows = results.as_saved(sweep(trial, cases, jobs=jobs, scheduler=scheduler, **grid))
        # The stamp stays on all that pandas derives from the rows, and tells when they are stale.
        rows.attrs = {"run": uuid.uuid4().hex, "axes": axes}
        self._cells.current.sweeps.append((name, rows))
        return rows.copy()

    def _saved_rows(self, saved: results.Saved, function: str, axes: dict) -> pd.DataFrame:
        """Of the first sweep of this function and grid that no earlier cell has taken."""
        taken = [id(rows) for rows in self._cells.sweeps().values()]
        for name, rows in saved.sweeps.items():
            then = saved.record["axes"][name]
            # An axis is empty here if it comes from the data, which a redraw does not load.
            same_grid = then.keys() == axes.keys() and all(
                v in ([], then[k]) for k, v in axes.items()
            )
            if re.fullmatch(rf"{function}(_\d+)?", name) and same_grid and id(rows) not in taken:
                return rows
        raise RunError(f"The results hold no such sweep of {function}. Run the notebook.")

    def show(self, thing: Any, name: str, caption: str) -> None:
        """Display a table or plot, with a name for its files. A table without rows is left out."""
        self._require_current(getattr(thing, "attrs", {}).get("run"))
        if not re.fullmatch(r"[\w-]+", name) or name == verdicts.NAME:
            raise InputError(f"{name!r} cannot name a file here. Use letters, digits, _ and -.")
        if isinstance(thing, pd.DataFrame) and thing.empty:
            return
        for value in self._parameters.values():  # results are shared, so a folder goes by its name
            caption = caption.replace(value, portable(value)) if isinstance(value, str) else caption
        exhibit = exhibit_of(thing, name, caption)
        if ".png" in exhibit.files:
            plt.close(thing.figure)
        self._cells.keep(thing, exhibit)
        display(exhibit)

    def claim(
        self,
        text: str,
        difference: Scores,
        above: float = 0,
        overall: bool = False,
        *,
        paper: bool = False,
        evidence: str | None = None,
        headline: bool = False,
        advice: str | None = None,
    ) -> None:
        """The claim holds if `difference` is above `above`: per data set, or `overall`.

        Args:
            paper: it is one of the papers' own, and counts in the report's tally.
            evidence: the name of the table or plot that it links to. Default: the first.
            headline: the report opens with it.
            advice: what the report says to use, if the claim holds.
        """
        self._require_current(*difference.runs)
        swept = (name for rows in self._cells.sweeps().values() for name in rows.get("dataset", []))
        datasets = [OVERALL] if overall else list(dict.fromkeys([*swept, *difference.by_dataset]))
        role = {"paper": paper, "evidence": evidence, "headline": headline, "advice": advice}
        rows = (verdict_row(text, name, difference, above) | role for name in datasets)
        self._cells.current.claims += rows

    def finish(self) -> None:
        """Show the verdicts, and write the results, figures and report. Later cells add to them."""
        self._require_current()
        if len(judged := self._verdicts()):
            display(verdicts.exhibit(judged))
        self._cells.current.finishes = True
        self._save()
        print(f"Written to {self.out.resolve()}: report.html, results/ and figures/")

    def gathered(self) -> results.Saved:
        """All that the cells have given so far."""
        sweeps, exhibits, judged = self._cells.sweeps(), self._cells.exhibits(), self._verdicts()
        if len(judged):
            exhibits.append(verdicts.exhibit(judged))
        if self._redrawn:
            return replace(self._redrawn, verdicts=judged, exhibits=exhibits)
        record = {
            "title": self.title,
            "spent": self.llms.spent,
            "made": how_made(self._parameters, sweeps.values()),
            "axes": {name: rows.attrs["axes"] for name, rows in sweeps.items()},
            "cells": self._cells.executed(),
        }
        return results.Saved(self.name, record, sweeps, judged, exhibits)

    def _verdicts(self) -> pd.DataFrame:
        return pd.DataFrame(self._cells.claims(), columns=verdicts.COLUMNS)

    def _changed(self) -> list[str]:
        return [k for k, then in self._as_begun.items() if _text(self._variables.get(k)) != then]

    def _require_current(self, *stamps: str | None) -> None:
        if changed := self._changed():
            raise RunError(
                f"{', '.join(changed)} changed after this run began. Run the cells again, from the "
                "one with study.Run."
            )
        if set(stamps) - {None, *(rows.attrs["run"] for rows in self._cells.sweeps().values())}:
            raise RunError(
                "These rows are from an earlier run. Run the cells that make them again."
            )

    def _after_cell(self) -> None:
        if self._cells.is_finished() and self._saved != self._cells.given() and not self._changed():
            self._save()

    def _save(self) -> None:
        self._saved = self._cells.given()
        if not self._redrawn:
            report.publish(self.out, self.gathered())


def _text(value: Any) -> str:
    return json.dumps(value, default=portable)
