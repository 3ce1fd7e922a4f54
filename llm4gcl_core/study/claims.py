"""From result rows to verdicts. Whatever is picked, is picked on validation."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from llm4gcl_core.evaluation.paired import UNTESTED, Estimate, estimate
from llm4gcl_core.study.names import shown

# The columns that tell one configuration from another.
CONFIGURATION = (
    "method", "features", "model", "prompt", "structure", "masking", "append", "view",
    "gnn_layers", "pooling_layers", "budget",
)  # fmt: skip
OVERALL = "all"


@dataclass(frozen=True)
class Scores:
    """For each data set, a description and an estimate. Subtract two to compare them."""

    by_dataset: dict[str, tuple[str, Estimate]]

    def __sub__(self, other: "Scores") -> "Scores":
        def term(label: str) -> str:
            return f"({label})" if " − " in label else label

        differences = {}
        for dataset in self.by_dataset.keys() & other.by_dataset.keys():
            (first, ours), (second, theirs) = self.by_dataset[dataset], other.by_dataset[dataset]
            differences[dataset] = f"{term(first)} − {term(second)}", ours - theirs
        return Scores(differences)


def _describe(rows: pd.DataFrame) -> str:
    parts = [
        "/".join(shown(column, value) for value in rows[column].dropna().unique())
        for column in ("method", "features", "prompt")
        if column in rows
    ]
    return ", ".join(filter(None, parts))


def chosen(rows: pd.DataFrame, within: list[str], highest: bool = True) -> pd.DataFrame:
    """In each group, the rows of the configuration with the best mean validation accuracy.

    Each split chooses for itself, since its validation nodes are other splits' test nodes.
    """
    within = [*within, "split"]
    keys = list(dict.fromkeys([*within, *(name for name in CONFIGURATION if name in rows)]))
    rows = rows.reset_index(drop=True)
    configurations = rows.groupby(keys, dropna=False, sort=False)
    number, quality = configurations.ngroup(), configurations["val_accuracy"].transform("mean")
    groups = (quality if highest else -quality).groupby([rows[k] for k in within], dropna=False)
    return rows[number.isin(number[groups.idxmax()])]


def mean(rows: pd.DataFrame, on: str = "outcomes") -> Scores:
    """The mean over all rows. `on` is the column of per-node scores."""
    groups = rows.groupby("dataset", sort=False)
    return Scores({name: (_describe(group), estimate(group, on)) for name, group in groups})


def best(rows: pd.DataFrame) -> Scores:
    return mean(chosen(rows, ["dataset"]))


def worst(rows: pd.DataFrame) -> Scores:
    return mean(chosen(rows, ["dataset"], highest=False))


def varies(rows: pd.DataFrame, option: str, across: list[str]) -> Scores:
    """Whether the best `option` differs between the cells that `across` makes.

    On the first split's validation nodes it takes the clearest case of A winning one cell and B
    another, and estimates the smaller of the two leads on that split's test nodes. If one option
    wins everywhere, B is its closest rival, whose lead should then be negative.
    """
    rows = chosen(rows[rows["split"] == 0], [*across, option])
    cells = {key: dict(list(cell.groupby(option))) for key, cell in rows.groupby(across)}
    val = {
        key: {k: r["val_accuracy"].mean() for k, r in cell.items()} for key, cell in cells.items()
    }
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
        return Scores({})
    here, there, first, second = max(cases, key=clearness)
    one = estimate(cells[here][first]) - estimate(cells[here][second])
    other = estimate(cells[there][second]) - estimate(cells[there][first])
    places = [", ".join(map(shown, across, cell)) for cell in (here, there)]
    order = f"{shown(option, first)} over {shown(option, second)}"
    label = f"{order} in {places[0]}; the reverse in {places[1]}"
    smaller = Estimate(min(one.value, other.value), np.minimum(one.draws, other.draws))
    return Scores({OVERALL: (label, smaller)})


def verdict_row(claim: str, dataset: str, scores: Scores, above: float) -> dict[str, Any]:
    if dataset not in scores.by_dataset:
        return {"claim": claim, "dataset": dataset, "verdict": UNTESTED}
    label, difference = scores.by_dataset[dataset]
    low, high = difference.interval
    return {
        "claim": claim,
        "dataset": dataset,
        "verdict": difference.verdict(above),
        "difference": round(difference.value, 2),
        "low": round(low, 2),
        "high": round(high, 2),
        "compared": label,
    }
