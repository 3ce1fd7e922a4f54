"""`report.html`: what was found, then each question's claims and their evidence."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from llm4gcl_core.data.catalogue import was_tuned_on
from llm4gcl_core.study import findings, verdicts
from llm4gcl_core.study.results import Saved

TEMPLATE, TERMS = (Path(__file__).with_name(name) for name in ("report.html.jinja", "terms.toml"))


def report_page(notebooks: Sequence[Saved]) -> str:
    sections = list(map(_section, notebooks))
    judged = pd.concat([notebook.verdicts.astype(object) for notebook in notebooks])
    template = jinja2.Template(
        TEMPLATE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True
    )
    return template.render(
        sections=sections,
        headlines=findings.headlines(judged),
        anchors={row["claim"]: row["anchor"] for part in sections for row in part["claims"]},
        tally=findings.tally(judged),
        advice=findings.advice(judged),
        profiles=dict.fromkeys(part["made"]["settings"].get("profile") for part in sections),
        was_tuned_on=was_tuned_on,
        terms=_terms_used(notebooks),
    )


def _section(notebook: Saved) -> dict[str, Any]:
    exhibits = {
        f"{notebook.name}-{exhibit.name}": exhibit._repr_html_()
        for exhibit in notebook.exhibits
        if exhibit.name != verdicts.NAME
    }
    claims, text = [], verdicts.as_text(notebook.verdicts)
    for number, (claim, rows) in enumerate(notebook.verdicts.groupby("claim", sort=False), 1):
        evidence = f"{notebook.name}-{rows['evidence'].iloc[0]}"
        cells = text.loc[rows.index].set_index("Data set").to_dict("index")
        claims.append(
            {
                "claim": claim,
                "anchor": f"{notebook.name}-claim-{number}",
                "paper": rows["paper"].eq(True).any(),
                "evidence": evidence if evidence in exhibits else next(iter(exhibits), None),
                "cells": cells,
            }
        )
    datasets = notebook.verdicts["dataset"].unique().tolist()
    parts = {"claims": claims, "datasets": datasets, "models": verdicts.models(notebook.verdicts)}
    return {"name": notebook.name, **notebook.record, **parts, "exhibits": exhibits}


def _terms_used(notebooks: Sequence[Saved]) -> dict[str, str]:
    """A table's `repr` is all its text, and a plot's is its caption."""
    text = " ".join(repr(exhibit) for notebook in notebooks for exhibit in notebook.exhibits)
    terms = tomllib.loads(TERMS.read_text(encoding="utf-8"))
    return {
        term: meaning
        for term, meaning in terms.items()
        if re.search(rf"\b{re.escape(term)}\b", text, re.IGNORECASE)
    }
