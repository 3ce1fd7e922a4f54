"""The sweep: a function over a grid, as tidy rows."""

import json
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from llm4gcl_core import provenance
from llm4gcl_core.errors import InputError, require_counts
from llm4gcl_core.llm.cost import no_new_spending
from llm4gcl_core.progress import part_of, progress
from llm4gcl_core.study.executors import on_workers
from llm4gcl_core.study.record import portable

ONE_LIMIT = (
    "An LLM that is loaded inside a trial would have a cost limit of its own, so nothing was sent. "
    "Load it before the sweep."
)
Trial = Callable[..., Any]


class Case(NamedTuple):
    labels: dict[str, Any]  # what its rows say
    arguments: dict[str, Any]


def sweep(
    trial: Trial,
    cases: Iterable[Mapping[str, Any]] = ({},),
    /,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    **grid: Any,
) -> pd.DataFrame:
    """Call `trial` with every combination in the grid, and join the rows that it returns.

    The rows get a column for each name in the grid, and `settings`: as JSON, what each public
    function in the trial ran with.

    Args:
        trial: returns a DataFrame, one row as a dict, or None for no rows.
        cases: for a grid that is not a full one, dicts of arguments. Each is crossed with `grid`.
        jobs, scheduler: run in so many local processes, or on this Dask cluster.
        grid: for each argument, its values. A dict gives each value a name for the rows.
    """
    require_counts(jobs=jobs)
    planned = _plan(cases, grid)
    if not planned:
        return pd.DataFrame(columns=[*grid, "settings"])
    name = getattr(trial, "__name__", "trial")

    def work(case: Case) -> pd.DataFrame:
        return _rows(trial, case)

    if jobs > 1 or scheduler:
        frames = on_workers(work, planned, name, jobs, scheduler)
    else:
        frames = []
        for number, case in enumerate(progress(planned, f"sweeping {name}"), 1):
            with part_of(f"{number}/{len(planned)} {', '.join(map(str, case.labels.values()))}"):
                frames.append(work(case))
    return pd.concat(
        [rows for rows in frames if len(rows)] or frames, ignore_index=True
    ).infer_objects()


def _plan(cases: Iterable[Mapping[str, Any]], grid: dict[str, Any]) -> list[Case]:
    axes = [_axis(values) for values in grid.values()]
    planned: dict[str, Case] = {}
    for given, *point in product(cases, *axes):
        labels = {name: _label(value) for name, value in given.items()}
        labels |= {name: label for name, (label, _) in zip(grid, point, strict=True)}
        arguments = {**given, **{name: value for name, (_, value) in zip(grid, point, strict=True)}}
        earlier = planned.setdefault(repr(labels), Case(labels, arguments)).arguments
        for name, value in arguments.items():
            if value is not earlier[name] and not (_is_plain(value) and value == earlier[name]):
                raise InputError(
                    f"Two values of {name} would both be called {labels[name]!r} in the rows. "
                    f'Name them: {name}={{"first": ..., "second": ...}}.'
                )
    return list(planned.values())


def axis_labels(grid: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: [str(portable(label)) for label, _ in _axis(v)] for name, v in grid.items()}


def _axis(values: Any) -> list[tuple[Any, Any]]:
    """Each value, after its label."""
    if isinstance(values, Mapping):
        return [(_label(label), value) for label, value in values.items()]
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return [(_label(value), value) for value in values]


def _is_plain(value: Any) -> bool:
    return pd.api.types.is_scalar(value) or isinstance(value, tuple | list | dict)


def _label(value: Any) -> Any:
    if pd.api.types.is_scalar(value):
        return value
    return getattr(value, "__name__", None) or getattr(value, "name", None) or str(value)


def _rows(trial: Trial, case: Case) -> pd.DataFrame:
    with provenance.recording() as notes, no_new_spending(ONE_LIMIT):
        found = trial(**case.arguments)
    if not isinstance(found, pd.DataFrame | Mapping | None):
        raise InputError(
            f"A trial returns a DataFrame, a dict or None, not a {type(found).__name__}."
        )
    rows = pd.DataFrame([found] if isinstance(found, Mapping) else found)
    rows = rows.reset_index() if any(rows.index.names) else rows.copy()
    for name in rows.select_dtypes(object, exclude="str"):
        rows[name] = rows[name].map(_storable)
    labels = {name: label for name, label in case.labels.items() if name not in rows}
    rows = rows.assign(**labels, settings=json.dumps(portable(notes), ensure_ascii=False))
    return rows[[*labels, *rows.columns.drop(list(labels))]]


def _storable(value: Any) -> Any:
    """Parquet takes numbers, flat arrays and lists."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim != 1 else value
