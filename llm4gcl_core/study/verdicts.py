"""A notebook's verdicts, as a table and as a scoreboard."""

import re
from dataclasses import replace

import pandas as pd
from tabulate import tabulate

from llm4gcl_core.evaluation.paired import CONTRADICTED
from llm4gcl_core.study.exhibits import Exhibit, markdown, table_files

NAME = "verdicts"
CAPTION = "Verdicts. Paired differences in points, with 95% bootstrap intervals."
JUDGED = ["claim", "dataset", "verdict", "difference", "low", "high", "compared", "models"]
COLUMNS = [*JUDGED, "paper", "evidence", "headline", "advice"]  # the last four as in `Run.claim`


def as_text(verdicts: pd.DataFrame) -> pd.DataFrame:
    gaps = [
        "–"
        if pd.isna(row.difference)
        else f"{row.difference:+.1f} ({row.low:+.1f} to {row.high:+.1f})"
        for row in verdicts.itertuples()
    ]
    gaps = [gap.replace("+nan to +nan", "too few repeats") for gap in gaps]
    text = (
        verdicts[JUDGED]
        .assign(difference=gaps)
        .drop(columns=["low", "high"])
        .astype(object)
        .fillna("–")
    )
    return text.set_axis(
        ["Claim", "Data set", "Verdict", "Difference", "Compared", "Models"], axis=1
    )


def exhibit(verdicts: pd.DataFrame) -> Exhibit:
    table = Exhibit(NAME, CAPTION, table_files(as_text(verdicts), CAPTION))
    lines = [CAPTION, ""]  # the table is too wide for a terminal
    for claim, rows in as_text(verdicts).groupby("Claim", sort=False):
        lines.append(claim)
        for _, dataset, verdict, gap, *_ in rows.itertuples(index=False):
            lines.append(f"    {dataset}: {verdict}, {gap}".removesuffix(", –"))
    return replace(table, files=table.files | {".txt": "\n".join(lines).encode()})


def scoreboard(verdicts: pd.DataFrame) -> str:
    """Markdown, with a row for each claim and a column for each data set."""
    grid: dict[str, dict[str, str]] = {}
    for claim, name, verdict, gap, *_ in as_text(verdicts).itertuples(index=False):
        stress = "**" if verdict == CONTRADICTED else ""
        cell = f"{stress}{verdict}{stress}<br>{gap}".removesuffix("<br>–")
        grid.setdefault(claim, {"Claim": markdown(claim)})[markdown(name)] = cell
    table = tabulate(list(grid.values()), "keys", "github", disable_numparse=True)
    return "\n\n".join([re.sub(" +", " ", table), markdown(models(verdicts))]).strip()


def models(verdicts: pd.DataFrame) -> str:
    """Which models each data set's verdicts rest on."""
    users: dict[str, list[str]] = {}
    for name, lists in verdicts.dropna(subset="models").groupby("dataset", sort=False)["models"]:
        used = dict.fromkeys(model for models in lists for model in models.split(", "))
        users.setdefault(", ".join(used), []).append(name)
    return " ".join(f"Models for {', '.join(names)}: {used}." for used, names in users.items())
