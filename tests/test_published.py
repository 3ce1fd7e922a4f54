"""The committed run in figures/ agrees with the code that draws it, and with the docs."""

import json
import shutil
from pathlib import Path

import pytest

import llm4gcl_core as gcl
from llm4gcl_core.study import results
from llm4gcl_core.study.redraw import redraw

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "figures"


def tables(run):
    files = (path for path in (run / "figures").iterdir() if path.suffix in (".md", ".tex"))
    return {path.name: path.read_text(encoding="utf-8") for path in files}


def test_the_results_alone_give_the_same_tables_and_every_plot(tmp_path):
    shutil.copytree(PUBLISHED / "results", tmp_path / "results")
    redraw(tmp_path)
    assert tables(tmp_path) == tables(PUBLISHED)
    drawn, committed = ({p.name for p in (d / "figures").iterdir()} for d in (tmp_path, PUBLISHED))
    assert drawn == committed


@pytest.mark.parametrize("name", ["table.csv", "verdicts.csv", "record.json"])
def test_damaged_results_of_format_1_are_refused(tmp_path, name):
    folder = tmp_path / "results" / "05_generative_methods"
    shutil.copytree(PUBLISHED / "results" / folder.name, folder)
    (folder / name).write_bytes((folder / name).read_bytes()[:-50])
    with pytest.raises(gcl.InputError, match="is damaged"):
        redraw(tmp_path)
    assert not (tmp_path / "figures").exists()


def test_the_docs_show_the_current_scoreboard():
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    assert tables(PUBLISHED)["scoreboard.md"] in page, "Run `make figures`."


def test_every_notebook_ran_the_standard_profile_on_committed_code():
    records = {f.name[:2]: (f / "record.json").read_bytes() for f in results.folders(PUBLISHED)}
    made = {number: json.loads(record)["made"] for number, record in records.items()}
    assert list(made) == [f"0{number}" for number in range(1, 9)]
    for record in made.values():
        assert record["settings"]["profile"] == "standard"
        assert not record["commit"].endswith("-dirty")


def test_it_stays_small():
    files = (p for p in PUBLISHED.rglob("*") if p.is_file() and p.parent.name != "notebooks")
    assert sum(path.stat().st_size for path in files) <= 15e6
