"""Every notebook through papermill, at a tiny size."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

from llm4gcl_core.study.notebooks import SHIPPED, declared_parameters, find_notebooks
from llm4gcl_core.study.settings import _settings, resolve
from tests import layouts, made_up

KEY = "sk-test-0123456789abcdef"


def test_notebooks_are_committed_without_outputs():
    assert list(find_notebooks()) == [f"0{number}" for number in range(10)]
    for path in find_notebooks().values():
        assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)


@pytest.mark.parametrize("number", [number for number in find_notebooks() if number != "00"])
def test_a_parameters_cell_shows_the_quick_profile(number):
    names, values = declared_parameters(find_notebooks()[number])
    quick = _settings(number, {})
    assert values == {name: getattr(quick, name) for name in names}


@pytest.mark.parametrize(
    ("llm", "limit"), [("local:google/flan-t5-base", 16), ("gpt-5-mini", None)]
)
def test_an_endpoint_is_not_held_to_the_local_models_short_answers(llm, limit):
    _, in_cell = declared_parameters(find_notebooks()["03"])
    assert resolve("03", in_cell, {"llm": llm})[1]["llm_options"].get("max_tokens") == limit


def test_the_whole_study_on_a_users_graph(
    run, command, tiny, tmp_path, tiny_bert, tiny_t5, server, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    questions, triples = made_up.questions(20)
    questions.to_json(tmp_path / "questions.jsonl", orient="records", lines=True)
    triples.to_csv(tmp_path / "triples.csv", index=False)
    (tmp_path / "tiny.toml").write_text(
        "dataset = []\nseeds = 1\nsplits = 1\nmodel = ''\n"
        f"plain_model = {json.dumps(tiny_bert)}\n"
        "shots = [1, 5]\nsupervised_epochs = 5\ncandidates = 2\n"
        "methods = ['gbt', 'bgrl']\n"
        "plain_steps = 1\nbackbones = []\nbudgets = [0, 0.05, 0.2]"
    )
    printed = run(
        *range(10), "--profile", tmp_path / "tiny.toml", "--llm", "gpt-4o-mini",
        "--base-url", server.url,
        backbones=[tiny_bert, made_up.model(tmp_path / "roberta", "roberta")], readers=tiny_t5,
        questions=str(tmp_path / "questions.jsonl"), knowledge_graph=str(tmp_path / "triples.csv"),
        **tiny,
    )  # fmt: skip
    out = Path(tiny["out"])
    assert "Some contrastive method beats GCN and GAT" in printed
    assert len(list(out.glob("notebooks/*.ipynb"))) == 10
    tables = [pd.read_csv(path) for path in sorted(out.glob("results/0[1-8]*.csv"))]
    assert len(tables) == 8
    assert all({"dataset", "method", "accuracy", "settings"} <= set(table) for table in tables)
    assert {"llm_only", "gnp", "gnp_shuffled"} <= set(tables[6]["method"])
    # 3 objectives in each arm, RoBERTa, notebook 00's TACL, and 3 on each of 2 splits of edges
    assert len(list(tmp_path.glob("cache/stages/fine_tuning/*[!k]"))) == 14
    assert len(server.answered) == len(set(server.answered))

    verdicts = pd.concat(map(pd.read_csv, out.glob("results/*/verdicts.csv")))
    assert verdicts.query("verdict == 'not tested'")["claim"].tolist() == [
        "10. The best prompt varies by data set"
    ]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "my &lt;i&gt;graph_$1$" in page
    assert "<i>" not in page
    assert "Some contrastive method" in (out / "figures/scoreboard.md").read_text(encoding="utf-8")
    made = json.loads(next(out.glob("results/07*/record.json")).read_bytes())["made"]
    assert made["settings"]["knowledge_graph"] == "triples.csv"
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]

    drawn = {path: path.read_bytes() for path in out.glob("figures/*")}
    assert {path.suffix for path in drawn} == {".png", ".pdf", ".md", ".tex"}
    for path in drawn:
        path.unlink()
    for needless in (tiny["dataset"], tmp_path / "cache", tmp_path / "roberta", out / "notebooks"):
        shutil.rmtree(needless)
    said, asked = [], len(server.requests)
    monkeypatch.setattr("llm4gcl_core.study.redraw._say", said.append)
    monkeypatch.chdir(tmp_path)
    command("figures", out)
    assert {path: path.read_bytes() for path in out.glob("figures/*")} == drawn
    assert (said, len(server.requests), (tmp_path / "cache").exists()) == ([], asked, False)

    for name in ("trial.parquet", "shown/table.md", "record.json"):
        path = next(out.glob(f"results/01*/{name}"))
        content = path.read_bytes()
        for damaged in (content[:-20], content.replace(b"e", b"a", 9)):
            path.write_bytes(damaged)
            with pytest.raises(SystemExit, match=r"01_\w+ is damaged"):
                command("figures", out)
        path.write_bytes(content)


def test_the_paper_profile_on_files_in_the_real_layouts(
    run, tiny, tiny_t5, tmp_path, server, monkeypatch
):
    monkeypatch.setenv("LLM4GCL_DATA", str(tmp_path / "data"))
    layouts.install_graphs(tmp_path / "data")
    layouts.install_questions(tmp_path / "data")
    startup = tmp_path / "ipython/profile_default/startup/made_up.py"
    layouts.write(startup, "from tests import layouts\nlayouts.accept_made_up_graphs()")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(SHIPPED.parent))
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")  # as on the GPUs that it is for
    deberta = made_up.model(tmp_path / "deberta", "deberta")
    tiny["model"] = deberta
    del tiny["dataset"]
    run(
        "--profile", "paper", "--llm", "m", "--base-url", server.url,
        plain_model=deberta, backbones=deberta, readers=tiny_t5, methods="gbt", shots=2,
        supervised_epochs=2, prompts="idr", budgets=0.1, tsne_points=20, variants="gnp",
        plain_steps=1,
        questions="arc,riddlesense,bioasq", gnp_options={"width": 16}, **tiny | {"splits": 1},
    )  # fmt: skip
    for path in Path(tiny["out"]).glob("results/0[1-68]*.csv"):
        assert set(pd.read_csv(path)["dataset"]) == set(layouts.PAPER_SETS)


def test_failures_are_short_and_name_the_notebook(run, folder, tmp_path):
    with pytest.raises(SystemExit, match=r"Unknown parameter 'seedz'.*seeds"):
        run("01", seedz=1)
    with pytest.raises(SystemExit, match="no password"):
        run("03", "--base-url", "http://me:secret@127.0.0.1/v1", "--out", tmp_path / "out")
    with pytest.raises(SystemExit, match="timeout must be"):
        run("--llm", "m", "--timeout", "0", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(SystemExit, match="seeds: Input should be greater than 0"):
        run("01", seeds=0)
    with pytest.raises(SystemExit, match=r"01_\w+.ipynb failed. Scoring needs labels") as failure:
        pd.read_csv(folder / "nodes.csv").rename(columns={"text": "words"}).drop(
            columns="label"
        ).to_csv(folder / "nodes.csv")
        run("01", "--dataset", folder, "--text-column", "words", "--out", tmp_path / "out")
    assert len(str(failure.value).splitlines()) == 2


def test_plain_papermill_refuses_a_mistyped_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Unknown parameter 'seedz'"):
        papermill.execute_notebook(find_notebooks()["01"], tmp_path / "out.ipynb", {"seedz": 1})


def test_a_copy_of_a_notebook_cannot_replace_results_or_lift_a_limit(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command("init", ".")
    original = find_notebooks()["03"]
    shutil.copy(original, original.with_stem(f"{original.stem}-Copy1"))
    assert find_notebooks()["03"] == original
    shutil.copy(original, "notebooks/10_mine.ipynb")
    with pytest.raises(SystemExit, match="name it 10_mine"):
        command("run", "10")
    original.write_text(original.read_text().replace("max_cost = 5.0", "max_cost = 1 / 2"))
    with pytest.raises(SystemExit, match="computes max_cost"):
        command("run", "03")


def test_a_local_notebook_is_preferred_and_never_overwritten(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("init", ".")
    assert find_notebooks()["01"].resolve().parent == tmp_path / "notebooks"
    with pytest.raises(SystemExit, match="Nothing was copied"):
        command("init", ".")


def test_the_wheel_carries_notebooks_prompts_and_profiles(tmp_path):
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        tmp_path,
        SHIPPED.parent,
    ]
    subprocess.run(build, check=True, capture_output=True)
    suffixes = [
        Path(name).suffix for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    ]
    assert [suffixes.count(suffix) for suffix in (".ipynb", ".toml", ".jinja")] == [10, 4, 1]
    assert suffixes.count(".txt") >= 6
