"""What tables and plots share. Each is a plain description, so it can be saved and redrawn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Exhibit(ABC):
    name: str  # of its files
    title: str

    @abstractmethod
    def files(self, rows: pd.DataFrame) -> dict[str, bytes]:
        """The content of its files, by suffix."""

    @abstractmethod
    def html(self, rows: pd.DataFrame) -> str: ...


def summarise(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Accuracy per group, in the order of first appearance, with `low` and `high`.

    Those are the rows' own interval where they have one, and else one standard deviation.
    """
    groups = rows.groupby(list(by), sort=False, dropna=False)
    summary = groups["accuracy"].agg(accuracy="mean", spread="std")
    if "low" in rows:
        return summary.join(groups[["low", "high"]].mean()).reset_index()
    spread = summary["spread"].fillna(0)
    return summary.assign(
        low=summary["accuracy"] - spread, high=summary["accuracy"] + spread
    ).reset_index()


def spread_note(rows: pd.DataFrame) -> str:
    if "low" in rows:
        seeds = " and seeds" * (rows["seed"].nunique() > 1)
        return f"Accuracy (%) with a 95% interval over test questions{seeds}."
    over = " and ".join(
        f"{name}s" for name in ("seed", "split") if name in rows and rows[name].nunique() > 1
    )
    return f"Accuracy (%): mean and standard deviation over {over}." if over else "Accuracy (%)."
