"""The report's first screen is computed from the verdicts."""

import re
from html import unescape

import pandas as pd
import pytest

from llm4gcl_core.study import findings, verdicts
from llm4gcl_core.study.exhibits import exhibit_of
from llm4gcl_core.study.page import report_page
from llm4gcl_core.study.results import Saved

YES, NO, UNCLEAR, UNTESTED = "supported", "contradicted", "inconclusive", "not tested"


def judged(claims, **role):
    gaps = {YES: 2.0, NO: -2.0, UNCLEAR: 0.1, UNTESTED: None}
    rows = [
        {"claim": claim, "dataset": name, "verdict": verdict, **role}
        | dict.fromkeys(["difference", "low", "high"], gaps[verdict])
        for claim, found in claims.items()
        for name, verdict in zip(["cora", "<i>mine", "m10"], found, strict=False)
    ]
    return pd.DataFrame(rows, columns=verdicts.COLUMNS)


def test_the_tally_counts_each_of_the_papers_claims_once():
    theirs = {"a": [YES, UNCLEAR], "b": [YES, YES], "c": [YES, NO], "d": [NO, UNTESTED]}
    rows = pd.concat([judged(theirs, paper=True), judged({"e": [YES]}, paper=False)])
    assert findings.tally(rows) == {YES: 2, "mixed": 1, NO: 1}


def test_a_headline_gives_every_answer():
    claims = {"Control: it helps": [YES, NO, YES], "4. Untried": [UNTESTED]}
    (line,) = findings.headlines(judged(claims, headline=True))
    assert line["text"] == "It helps"
    assert line["answer"] == "Yes on cora (+2.0) and m10 (+2.0); no, the reverse on <i>mine (-2.0)."


@pytest.mark.parametrize(
    ("found", "said"),
    [([YES, UNCLEAR], ["Use it (shown on cora)."]), ([YES, NO], []), ([UNCLEAR], [])],
)
def test_advice_needs_a_claim_that_held_and_never_failed(found, said):
    assert findings.advice(judged({"a": found}, advice="Use it")) == said


def test_the_page_links_claims_to_evidence_and_explains_the_terms_that_it_uses():
    rows = judged({"GBT <b>wins": [YES, NO]}, headline=True, paper=True, evidence="second")
    tables = [exhibit_of(pd.DataFrame({"a": [1]}), name, name) for name in ("first", "second")]
    record = {"title": "A question", "made": {"settings": {}}}
    page = report_page([Saved("01_x", record, {}, rows, [*tables, verdicts.exhibit(rows)])])
    links, anchors = (set(re.findall(rf'{start}([^"]+)"', page)) for start in ('href="#', ' id="'))
    assert "01_x-second" in links
    assert links <= anchors
    assert re.findall("<dt>(.*?)</dt>", page) == ["GBT"]
    assert "<b>wins" not in page
    assert "<i>mine" not in page
    assert "cora†" in unescape(page)
    assert "mine†" not in page
