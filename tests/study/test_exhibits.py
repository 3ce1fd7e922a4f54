import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

from llm4gcl_core.data.output import without_formula_guards, write_table
from llm4gcl_core.study import Frontier, Listing, Scatters, Table, best, varies
from llm4gcl_core.study.tables import Verdicts
from tests.study.conftest import CLASSES

NAMES = pd.DataFrame({"label": CLASSES})


def test_class_names_stay_text_in_tables():
    table = Listing("t", "A <b>title")
    files = {suffix: content.decode() for suffix, content in table.files(NAMES).items()}
    assert r"\$x\_1 \& \textless{}b\textgreater{}50\%" in files[".tex"]
    assert r"\$x\_1 &amp; &lt;b&gt;50%" in files[".md"]
    assert "$x_1 &amp; &lt;b&gt;50%" in table.html(NAMES)
    assert "<b>" not in table.html(NAMES)


def test_class_names_stay_text_in_plots():
    points = pd.DataFrame({"x": 0, "y": 0, "features": "fix", "label": [*CLASSES, r"$\nonsense{$"]})
    figure, plot = Figure(), Scatters("t", "title")
    assert plot.files(points)[".png"].startswith(b"\x89PNG")  # as mathematics, it would not parse
    plot.draw(figure, points)
    assert {text.get_text() for text in figure.legends[0].texts} == set(points["label"])


def test_class_names_stay_text_in_spreadsheets(tmp_path):
    table = pd.DataFrame({"label": ["=1+1", "'=1", "-2+3", "-5", "@a", "plain"]})
    write_table(table, tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")
    assert written["label"].tolist() == ["'=1+1", "''=1", "'-2+3", "-5", "'@a", "plain"]
    pd.testing.assert_frame_equal(without_formula_guards(written), table)
    write_table(table, tmp_path / "a.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def rows(*configurations):
    return pd.DataFrame(
        {"dataset": "d", "method": method, "model": model, "val_accuracy": val, "accuracy": test}
        | {"seed": 0, "split": 0, "outcomes": np.arange(1000) < 10 * test}
        for method, model, val, test in configurations
    )


def test_places_go_by_validation_and_leave_out_the_controls():
    data = rows(("gbt", "m", 61, 70), ("bgrl", "m", 60, 80), ("smoothed", "m", 90, 90))
    cells = Table("t", "title", ["method"], mark_top=True).cells(data)
    assert cells[1:] == [
        ["GBT", "70.0 (1st)"],
        ["BGRL", "80.0 (2nd)"],
        ["Smoothed features", "90.0"],
    ]


def test_a_frontier_joins_what_nothing_cheaper_beats_and_names_every_kind_of_point():
    data = rows(("gbt", "a", 0, 70), ("gbt", "b", 0, 60), ("bgrl", "a", 0, 80))
    figure = Figure()
    Frontier("t", "title", "seconds", "model").draw(figure, data.assign(seconds=[1, 2, 3]))
    (line,) = (line for line in figure.axes[0].lines if line.get_gid() == "Frontier")
    assert line.get_xydata().tolist() == [[1, 70], [3, 80]]
    assert {t.get_text() for t in figure.legends[0].texts} == {"Frontier", "GBT", "BGRL", "a", "b"}


def test_the_scoreboard_has_a_column_for_each_data_set():
    verdicts = pd.DataFrame(
        {"claim": "It helps", "dataset": ["a|b", "c"], "verdict": ["contradicted", "not tested"]}
        | {"difference": [-2, None], "low": [-3, None], "high": [-1, None], "models": ["m", None]}
    )
    header, _, row, _, note = Verdicts("v", "title").summary(verdicts).splitlines()
    assert header == r"| Claim | a\|b | c |"
    assert row == "| It helps | **contradicted**<br>-2.0 (-3.0 to -1.0) | not tested |"
    assert note == r"Models for a\|b: m."


def test_the_best_is_picked_on_validation():
    label, estimate = best(rows(("gbt", "m", 60, 90), ("bgrl", "m", 61, 50))).by_dataset["d"]
    assert (label, estimate.value) == ("BGRL", 50)


def test_each_split_picks_on_its_own_validation_nodes():
    first = rows(("gbt", "m", 90, 10), ("bgrl", "m", 60, 20))
    second = rows(("gbt", "m", 60, 30), ("bgrl", "m", 61, 40)).assign(split=1)
    assert best(pd.concat([first, second])).by_dataset["d"][1].value == pytest.approx(25)


def test_a_reversal_between_losers_is_no_change_of_the_best():
    scores = {"gbt": (85, 75, 65), "bgrl": (85, 65, 75)}
    data = rows(
        *((m, name, s, s) for m in scores for name, s in zip("abc", scores[m], strict=True))
    )
    assert varies(data, "model", ["method"]).by_dataset["all"][1].verdict() == "contradicted"


@pytest.mark.parametrize(("b_under_bgrl", "verdict"), [(80, "supported"), (60, "contradicted")])
def test_the_best_varies_only_if_the_order_reverses(b_under_bgrl, verdict):
    data = rows(
        ("gbt", "a", 80, 80),
        ("gbt", "b", 70, 70),
        ("bgrl", "a", 70, 70),
        ("bgrl", "b", b_under_bgrl, b_under_bgrl),
    )
    assert varies(data, "model", ["method"]).by_dataset["all"][1].verdict() == verdict
