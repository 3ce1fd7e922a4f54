import matplotlib.pyplot as plt
import openpyxl
import pandas as pd
import seaborn as sns

from llm4gcl_core import study
from llm4gcl_core.data.output import without_formula_guards, write_table
from llm4gcl_core.study import verdicts
from llm4gcl_core.study.exhibits import exhibit_of, exhibit_of_output, use_style
from tests.study.conftest import CLASSES


def test_class_names_stay_text_in_tables():
    table = exhibit_of(pd.DataFrame({"label": CLASSES}), "t", "A <b>title")
    files = {suffix: content.decode() for suffix, content in table.files.items()}
    assert r"\$x\_1 \& \textless{}b\textgreater{}50\%" in files[".tex"]
    assert r"\$x\_1 &amp; &lt;b&gt;50%" in files[".md"]
    assert "$x_1 &amp; &lt;b&gt;50%" in table._repr_html_()
    assert "<b>" not in table._repr_html_()


def test_class_names_stay_text_in_plots_and_a_log_axis_stays_readable():
    points = pd.DataFrame({"x": [1, 10, 100, 1000], "label": [*CLASSES, r"$\nonsense{$"]})
    with plt.rc_context():
        use_style()
        axes = plt.Figure().add_subplot(xscale="log")
        sns.scatterplot(study.named(points), x="X", y="X", hue="Label", ax=axes)
        assert (
            exhibit_of(axes).files[".png"].startswith(b"\x89PNG")
        )  # as mathematics, it would fail
    assert [text.get_text().strip() for text in axes.get_legend().texts] == list(points["label"])
    assert "100" in [label.get_text() for label in axes.get_xticklabels()]


def test_a_pivot_keeps_its_index_and_markdown_keeps_its_text():
    rows = pd.DataFrame({"method": ["a", "b"], "shots": 5, "accuracy": [1.5, 2.25]})
    pivot = rows.pivot_table(["accuracy"], "method", "shots")
    assert repr(exhibit_of(pivot)).split() == [
        "method",
        "accuracy,",
        "5",
        *["-" * 8, "-" * 13],
        "a",
        "1.5",
        "b",
        "2.25",
    ]
    page = exhibit_of_output({"text/markdown": "**a** <script>"})._repr_html_()
    assert "<strong>a</strong> &lt;script&gt;" in page


def test_class_names_stay_text_in_spreadsheets(tmp_path):
    table = pd.DataFrame({"label": ["=1+1", "'=1", "-2+3", "-5", "@a", "plain"]})
    write_table(table, tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")
    assert written["label"].tolist() == ["'=1+1", "''=1", "'-2+3", "-5", "'@a", "plain"]
    pd.testing.assert_frame_equal(without_formula_guards(written), table)
    write_table(table, tmp_path / "a.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_the_scoreboard_has_a_column_for_each_data_set():
    judged = pd.DataFrame(
        {"claim": "It helps", "dataset": ["a|b", "c"], "verdict": ["contradicted", "not tested"]}
        | {"difference": [-2, None], "low": [-3, None], "high": [-1, None], "compared": None}
        | {"models": ["m", None]}
    )
    header, _, row, _, note = verdicts.scoreboard(judged).splitlines()
    assert header == r"| Claim | a\|b | c |"
    assert row == "| It helps | **contradicted**<br>-2.0 (-3.0 to -1.0) | not tested |"
    assert note == r"Models for a\|b: m."
