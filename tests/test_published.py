"""The committed run in figures/ agrees with the code that draws it, and with the docs."""

import shutil
from pathlib import Path

from llm4gcl_core.study import report, results

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "figures"


def tables(run):
    files = (path for path in (run / "figures").iterdir() if path.suffix in (".md", ".tex"))
    return {path.name: path.read_text(encoding="utf-8") for path in files}


def test_the_results_alone_give_the_same_tables_and_every_plot(tmp_path):
    shutil.copytree(PUBLISHED / "results", tmp_path / "results")
    report.redraw(tmp_path)
    assert tables(tmp_path) == tables(PUBLISHED)
    drawn, committed = ({p.name for p in (d / "figures").iterdir()} for d in (tmp_path, PUBLISHED))
    assert drawn == committed


def test_the_docs_show_the_current_scoreboard():
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert tables(PUBLISHED)["scoreboard.md"] in page, "Run `make figures`."


def test_every_notebook_ran_the_standard_profile_on_committed_code():
    made = {saved.name[:2]: saved.record["made"] for saved in results.load(PUBLISHED)}
    assert list(made) == [f"0{number}" for number in range(1, 9)]
    for record in made.values():
        assert record["settings"]["profile"] == "standard"
        assert not record["commit"].endswith("-dirty")


def test_it_stays_small():
    files = (p for p in PUBLISHED.rglob("*") if p.is_file() and p.parent.name != "notebooks")
    assert sum(path.stat().st_size for path in files) <= 15e6
