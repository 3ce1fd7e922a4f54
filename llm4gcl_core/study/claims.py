"""From result rows to verdicts. Whatever is picked, is picked on validation.

Nothing is averaged or picked over a column unless the caller names it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.evaluation.paired import REPEATS, UNTESTED, Estimate, estimate
from llm4gcl_core.study.names import shown
from llm4gcl_core.study.record import calls_behind

OVERALL = "all"
NAMING_A_MODEL = ("model", "llm", "knowledge_graph")
Columns: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class Score:
    estimate: Estimate
    models: list[str]
    facts: dict[str, list] = field(default_factory=dict)  # its rows' values, by column
    label: str = ""  # of a difference, which has no rows of its own

    def __sub__(self, other: "Score") -> "Score":
        label = f"{self._apart_from(other)} − {other._apart_from(self)}"
        models = list(dict.fromkeys(self.models + other.models))
        return Score(self.estimate - other.estimate, models, label=label)

    def _apart_from(self, other: "Score") -> str:
        """The names that it does not share with the other; or else the numbers."""
        if self.label:
            return f"({self.label})"
        own = {c: v for c, v in self.facts.items() if v and set(v) != set(other.facts.get(c, []))}
        names = ["/".join(shown(c, x) for x in v) for c, v in own.items() if isinstance(v[0], str)]
        numbers = [f"{c} {shown(c, v[0])}" for c, v in own.items() if len(v) == 1]
        return ", ".join(names or numbers[:1]) or "the rest"


@dataclass(frozen=True)
class Scores:
    """A score for each data set. Subtract two to compare them."""

    by_dataset: dict[str, Score]
    runs: frozenset[str] = frozenset()  # which runs its rows came from

    def __sub__(self, other: "Scores") -> "Scores":
        differences = {
            name: score - other.by_dataset[name]
            for name, score in self.by_dataset.items()
            if name in other.by_dataset and not _same_rows(score, other.by_dataset[name])
        }
        return Scores(differences, self.runs | other.runs)


def _same_rows(first: Score, second: Score) -> bool:
    return first.facts == second.facts and np.array_equal(
        first.estimate.draws, second.estimate.draws
    )


def listed(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def require_one_each(rows: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Refuse rows that the columns, seeds and splits do not tell apart. Returns the columns."""
    for name in columns:
        require_known("column", name, rows.columns)
    keys = list(dict.fromkeys([*columns, *(name for name in REPEATS if name in rows)]))
    repeated = rows[rows.duplicated(keys, keep=False)] if keys else rows
    if len(repeated) > 1:
        alike = next(iter(repeated.groupby(keys, dropna=False)))[1] if keys else rows
        differing = [name for name, values in _facts(alike, dropna=False).items() if values[1:]]
        raise InputError(
            f"Rows with the same {', '.join(keys)} would be averaged, but they differ in "
            f"{', '.join(differing[:4]) or 'nothing'}. Name the column that tells them apart, or "
            "keep one of its values."
        )
    return list(dict.fromkeys(columns))


def _facts(rows: pd.DataFrame, dropna: bool = True) -> dict[str, list]:
    """The distinct values in each column that holds no arrays."""
    arrays = [c for c in rows.select_dtypes(object, exclude="str") if rows[c].map(np.ndim).any()]
    plain = rows.columns.drop([*arrays, "settings"], errors="ignore")
    return {c: (rows[c].dropna() if dropna else rows[c]).unique().tolist() for c in plain}


def _models(rows: pd.DataFrame) -> list[str]:
    names = (call.get(kind) for call in calls_behind(rows) for kind in NAMING_A_MODEL)
    return list(dict.fromkeys(filter(None, names)))


def _dataset(rows: pd.DataFrame) -> list[str]:
    return ["dataset"] if "dataset" in rows else []


def _runs(rows: pd.DataFrame) -> frozenset[str]:
    return frozenset(filter(None, [rows.attrs.get("run")]))


def chosen(
    rows: pd.DataFrame,
    over: Columns,
    within: Columns = (),
    by: str = "val_accuracy",
    highest: bool = True,
) -> pd.DataFrame:
    """For each data set and value of `within`, the rows of the `over` with the best mean of `by`.

    Each split chooses for itself, since its validation nodes are other splits' test nodes.
    """
    if rows.empty:
        return rows
    place = [*_dataset(rows), *listed(within), *(["split"] if "split" in rows else [])]
    keys = require_one_each(rows, [*place, *listed(over)])
    require_known("column", by, rows.columns)
    rows = rows.reset_index(drop=True)
    candidates = rows.groupby(keys, dropna=False, sort=False)
    number, quality = candidates.ngroup(), candidates[by].transform("mean")
    if quality.isna().any():
        raise InputError(f"Some rows have no {by}, so there is nothing to choose them on.")
    places = [rows[name] for name in place] or [np.zeros(len(rows))]
    winners = (quality if highest else -quality).groupby(places, dropna=False).idxmax()
    return rows[number.isin(number[winners])]


def mean(rows: pd.DataFrame, over: Columns = (), on: str = "outcomes") -> Scores:
    """For each data set, the mean over seeds, splits and `over`.

    Args:
        on: a column with an array of scores, one for each item; or a column of numbers.
    """
    if rows.empty:
        return Scores({}, _runs(rows))
    require_one_each(rows, [*_dataset(rows), *listed(over)])
    require_known("column", on, rows.columns)
    groups = rows.groupby("dataset", sort=False) if _dataset(rows) else [(OVERALL, rows)]
    scores = {name: Score(estimate(g, on), _models(g), _facts(g)) for name, g in groups}
    return Scores(scores, _runs(rows))


def best(
    rows: pd.DataFrame, over: Columns, on: str = "outcomes", by: str = "val_accuracy"
) -> Scores:
    """The mean of the `over` that is best on validation."""
    return mean(chosen(rows, over, by=by), on=on)


def worst(
    rows: pd.DataFrame, over: Columns, on: str = "outcomes", by: str = "val_accuracy"
) -> Scores:
    return mean(chosen(rows, over, by=by, highest=False), on=on)


def intervals(
    rows: pd.DataFrame, by: Columns, on: str = "outcomes", name: str = "accuracy"
) -> pd.DataFrame:
    """For each value of `by`, the mean as `name`, and its 95% interval as `low` and `high`."""
    keys, found = require_one_each(rows, listed(by)), []
    for values, group in rows.groupby(keys, sort=False, dropna=False):
        score = estimate(group, on)
        found.append([*values, score.value, *score.interval])
    return pd.DataFrame(found, columns=[*keys, name, "low", "high"])


def varies(
    rows: pd.DataFrame, option: str, across: Columns, on: str = "outcomes", by: str = "val_accuracy"
) -> Scores:
    """Whether the best `option` differs between the cells that `across` makes.

    On the first split's validation nodes it takes the clearest case of A winning one cell and B
    another, and estimates the smaller of the two leads on that split's test nodes. If one option
    wins everywhere, B is its closest rival, whose lead should then be negative.
    """
    if rows.empty:
        return Scores({}, _runs(rows))
    across = listed(across)
    rows = rows[rows["split"] == 0] if "split" in rows else rows
    require_one_each(rows, [*across, option])
    cells = {key: dict(list(cell.groupby(option))) for key, cell in rows.groupby(across)}
    val = {key: {k: r[by].mean() for k, r in cell.items()} for key, cell in cells.items()}
    winner = {key: max(scores, key=scores.__getitem__) for key, scores in val.items()}

    def clearness(case: tuple) -> tuple[bool, float]:
        here, there, a, b = case
        return winner[there] == b, min(val[here][a] - val[here][b], val[there][b] - val[there][a])

    cases = [
        (here, there, winner[here], rival)
        for here, there in permutations(cells, 2)
        for rival in sorted(cells[here].keys() & cells[there].keys())
        if rival != winner[here] and winner[here] in cells[there]
    ]
    if not cases:
        return Scores({}, _runs(rows))
    here, there, first, second = max(cases, key=clearness)
    one = estimate(cells[here][first], on) - estimate(cells[here][second], on)
    other = estimate(cells[there][second], on) - estimate(cells[there][first], on)
    places = [", ".join(map(shown, across, cell)) for cell in (here, there)]
    order = f"{shown(option, first)} over {shown(option, second)}"
    label = f"{order} in {places[0]}; the reverse in {places[1]}"
    smaller = Estimate(min(one.value, other.value), np.minimum(one.draws, other.draws))
    return Scores({OVERALL: Score(smaller, _models(rows), label=label)}, _runs(rows))


def verdict_row(claim: str, dataset: str, scores: Scores, above: float) -> dict[str, Any]:
    if dataset not in scores.by_dataset:
        return {"claim": claim, "dataset": dataset, "verdict": UNTESTED}
    score = scores.by_dataset[dataset]
    low, high = score.estimate.interval
    return {
        "claim": claim,
        "dataset": dataset,
        "verdict": score.estimate.verdict(above),
        "difference": round(score.estimate.value, 2),
        "low": round(low, 2),
        "high": round(high, 2),
        "compared": score.label,
        "models": ", ".join(score.models) or None,
    }
