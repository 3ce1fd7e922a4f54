"""A run's verdicts in plain words, for the top of its report."""

import re
from collections import Counter

import pandas as pd

from llm4gcl_core.evaluation.paired import CONTRADICTED, INCONCLUSIVE, SUPPORTED, UNTESTED
from llm4gcl_core.study.claims import OVERALL

MIXED = "mixed"
ANSWERS = {SUPPORTED: "yes", CONTRADICTED: "no, the reverse", INCONCLUSIVE: "unclear"}


def across_data_sets(verdicts: pd.Series) -> str:
    """One verdict for a claim. Data sets that were inconclusive do not outvote the others."""
    found = set(verdicts)
    if {SUPPORTED, CONTRADICTED} <= found:
        return MIXED
    return next((v for v in (SUPPORTED, CONTRADICTED, INCONCLUSIVE) if v in found), UNTESTED)


def tally(verdicts: pd.DataFrame) -> dict[str, int]:
    """How many of the papers' claims got each verdict."""
    of_papers = verdicts[verdicts["paper"].eq(True)].groupby("claim")["verdict"]
    counts = Counter(across_data_sets(rows) for _, rows in of_papers)
    order = SUPPORTED, MIXED, CONTRADICTED, INCONCLUSIVE, UNTESTED
    return {verdict: counts[verdict] for verdict in order if counts[verdict]}


def headlines(verdicts: pd.DataFrame) -> list[dict[str, str]]:
    """Each tested claim that a notebook marked as a headline, with its answer."""
    marked = verdicts[verdicts["headline"].eq(True) & (verdicts["verdict"] != UNTESTED)]
    return [
        {"claim": claim, "text": _as_sentence(claim), "answer": _answer(rows)}
        for claim, rows in marked.groupby("claim", sort=False)
    ]


def advice(verdicts: pd.DataFrame) -> list[str]:
    """That of the claims which held somewhere, and failed nowhere."""
    return [
        f"{text} (shown on {_listed(rows[rows['verdict'] == SUPPORTED]['dataset'].tolist())})."
        for text, rows in verdicts.groupby("advice", sort=False)
        if across_data_sets(rows["verdict"]) == SUPPORTED
    ]


def _as_sentence(claim: str) -> str:
    if claim.startswith("Control: "):
        claim = claim.removeprefix("Control: ")
        return claim[0].upper() + claim[1:]
    return re.sub(r"^\d+\. ", "", claim)


def _answer(rows: pd.DataFrame) -> str:
    """Such as "Yes on cora (+1.8); unclear on m10 (+0.2)"."""
    parts = []
    for verdict, word in ANSWERS.items():
        alike = rows[rows["verdict"] == verdict]
        places = [f"{row.dataset} ({row.difference:+.1f})" for row in alike.itertuples()]
        if places:
            parts.append(f"{word} on {_listed(places)}".replace(f" on {OVERALL} (", " ("))
    text = "; ".join(parts)
    return f"{text[0].upper()}{text[1:]}."


def _listed(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
