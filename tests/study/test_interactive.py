"""A researcher at work in a copy of the notebooks. The examples are those of the docs."""

import json
import re
import shutil
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

import llm4gcl_core as gcl
from llm4gcl_core import study
from llm4gcl_core.files import cache_dir
from llm4gcl_core.study import results
from tests import made_up
from tests.server import prompt_of

DOCS = Path(__file__).parents[2] / "docs"
TEMPERATURE, SAGE, LOSS, PROMPT, VECTORS, NEW_CLAIM = re.findall(
    r"```python\n(.*?)```", (DOCS / "exploring.md").read_text(encoding="utf-8"), re.S
)


@pytest.fixture
def first(lab, tiny, command):
    """Notebook 01, run once."""
    command("init", ".")
    small = {"methods": ["bgrl"], "shots": [5], "supervised_epochs": 2, "out": "runs/quick"}
    return lab.open("01", **tiny | small).run()


def report():
    return Path("runs/quick/report.html").read_text(encoding="utf-8")


def test_a_sweep_and_its_plot_reach_the_report_and_are_drawn_again(first, command, capsys):
    plots = report().count("<img")
    for _ in range(2):
        first.execute(TEMPERATURE, 50)
        assert report().count("<img") == plots + 1
    rows = study.load_rows("runs/quick", "01")["heated"]
    assert [json.loads(s)["pretrain"][0]["temperature"] for s in rows["settings"]] == rows[
        "temperature"
    ].tolist()
    assert len(list(cache_dir().glob("stages/embeddings/*[!k]"))) == 1 + 3

    path = next(Path("notebooks").glob("01*"))
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(TEMPERATURE + "print(swept.shape)"))
    nbformat.write(notebook, path)
    drawn = {path: path.read_bytes() for path in Path("runs/quick/figures").iterdir()}
    assert {"01_cell_plot.png", "01_cell_plot.pdf"} < {path.name for path in drawn}
    first.shell.clear_instance()
    for own_notebook_is_there in (True, False):
        shutil.rmtree("runs/quick/figures")
        capsys.readouterr()
        command("figures")
        assert {path: path.read_bytes() for path in Path("runs/quick/figures").iterdir()} == drawn
        if own_notebook_is_there:
            shutil.rmtree("notebooks")


def test_graphsage_inside_bgrl(first):
    first.execute(SAGE)
    assert "GraphSAGE" in Path("runs/quick/figures/01_cell_table.tex").read_text()
    settings = first.variables["compared"].groupby("encoder")["settings"].first().map(json.loads)
    assert settings["GraphSAGE"]["pretrain"][0]["hidden"] == [256]


def test_a_loss_in_a_cell_is_edited_and_run_again(first):
    first.execute(LOSS, 50)
    assert "Agree beats BGRL" in report()
    with pytest.raises(ZeroDivisionError):
        first.execute(LOSS.replace("return F.mse", "1 / 0; F.mse"), 50)
    first.execute(LOSS.replace("mse_loss", "l1_loss").replace("Agree beats", "L1 beats"), 50)
    assert len(list(cache_dir().glob("stages/embeddings/*[!k]"))) == 1 + 2
    assert "L1 beats BGRL" in report()
    assert "Agree beats BGRL" not in report()


def test_an_edited_prompt_is_sent_and_recorded(lab, tiny, server):
    small = {"methods": ["gbt"], "prompts": ["idr"], "llm_options": {}}
    lab.open("03", **tiny, **small, llm="m", base_url=server.url).cells[1] += f"\n{PROMPT}"
    lab.run()
    assert sum(prompt_of(body).startswith('Text: "') for body in server.requests) == 90
    rows = study.load_rows(tiny["out"], "03")["trial"]
    assert rows["settings"].str.contains("then say why").equals(rows["prompt"] == "idr")


def test_the_vectors_behind_a_table_cell(lab, tiny, tiny_bert):
    small = {"methods": ["bgrl"], "features": ["tacl"], "plain_model": tiny_bert, "shots": [2]}
    lab.open("02", **tiny, **small).run()
    entries = set(cache_dir().rglob("*"))
    lab.execute(VECTORS)
    assert set(cache_dir().rglob("*")) == entries
    accuracy = gcl.evaluate(gcl.load_graph(tiny["dataset"]), lab.variables["z"], splits=2)[
        "accuracy"
    ]
    cell = f"| BGRL | TACL | {accuracy.mean():.1f} ± {accuracy.std():.1f}"
    assert cell in re.sub(" +", " ", Path(tiny["out"], "figures/02_table_1.md").read_text())


def test_a_new_claim_from_the_results_alone(first, capsys):
    rows = first.variables["results"].query("shots == 5").groupby("method")["accuracy"].mean()
    variables = {}
    exec(NEW_CLAIM, variables)
    assert variables["score"].estimate.value == pytest.approx(
        rows["bgrl"] - rows["smoothed"], abs=1e-4
    )


def test_old_numbers_are_never_saved_under_new_settings(first, tmp_path):
    saved = report()
    first.edit_parameters(dataset=str(made_up.folder(tmp_path / "other", seed=1)))
    with pytest.raises(gcl.RunError, match="dataset changed after this run began"):
        first.run(1, 3, 4, 5)
    with pytest.raises(gcl.RunError, match="earlier run"):
        first.run(2, 5)  # the verdicts, from the table's rows of the first graph
    assert report() == saved
    first.run(2, 3, 4, 5)
    assert set(study.load_rows("runs/quick", "01")["trial"]["dataset"]) == {"other"}


def test_another_graph_gets_another_folder(lab, tiny, tmp_path, capsys):
    lab.open("01", **tiny | {"methods": ["smoothed"], "supervised_epochs": 1, "out": None})
    for place in ("a", "b"):
        lab.edit_parameters(dataset=str(made_up.folder(tmp_path / place / "graph", size=9)))
        lab.run()
        assert f"Written to {lab.variables['run'].out.resolve()}" in capsys.readouterr().out
    assert len(list(Path("runs").glob("quick-graph_*/report.html"))) == 2
    assert set(lab.verdicts().values()) == {"not tested"}  # smoothing is not contrastive
    assert set(lab.variables["curves"]["labels_per_class"]) == {1}  # of classes of three nodes


def test_another_profile_replaces_only_what_was_left_alone(lab, capsys):
    lab.open("01", profile="standard", splits=7).run(0, 1)
    lab.execute("run = study.Run('01_x', 'A title', globals())")
    assert [lab.variables[name] for name in ("seeds", "splits", "epochs")] == [3, 7, None]
    assert "seeds = 3" in capsys.readouterr().out


def test_rows_are_as_the_public_functions_give_them(first, folder):
    graph = gcl.load_graph(folder)
    gcl.use_cache(False)
    z = gcl.pretrain(graph, gcl.encode_text(graph, "shallow"), "bgrl", epochs=2, hidden=(8, 8))
    expected = gcl.evaluate(graph, z, splits=2)
    found = first.variables["standard"].query("method == 'bgrl'")[expected.columns]
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected)


def test_a_real_kernel_finishes_an_import_before_it_is_interrupted(tmp_path):
    started = tmp_path / "started"
    (tmp_path / "slow.py").write_text(
        f"import time\nopen({str(started)!r}, 'w').close()\ntime.sleep(1)"
    )
    manager, client = start_new_kernel(cwd=tmp_path)

    def reply(source, interrupt=False):
        client.execute(source, stop_on_error=False)
        while interrupt and not started.exists():
            time.sleep(0.01)
        if interrupt:
            manager.interrupt_kernel()
        return client.get_shell_msg(timeout=60)["content"]

    try:
        stopped = reply("%reload_ext llm4gcl_core\nimport slow, time\ntime.sleep(50)", True)
        started.unlink()
        assert reply("import slow, time")["status"] == "ok"
        assert not started.exists()  # so the first import was finished
        later = reply(f"open({str(started)!r}, 'w'); time.sleep(50)", True)
        mistake = reply("import llm4gcl_core as gcl\nraise gcl.InputError('No such column.')")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert stopped["traceback"] == later["traceback"]
    (line,) = stopped["traceback"]
    assert "is kept. Run the cell again to resume" in line
    assert mistake["traceback"] == ["InputError: No such column."]


PLANTED = """
def planted(side, seed):
    return {"outcomes": pd.Series(range(100)).lt(80 if side == WINNER else 20).to_numpy(float)}
sides = run.sweep(planted, side=["a", "b"], seed=0)
"""
CLAIM = """run.claim("a wins", study.mean(sides[:1]) - study.mean(sides[1:])); run.finish()"""


def test_new_rows_are_never_saved_beside_old_verdicts(first):
    def saved():
        found = results.load(next(Path("runs/quick/results").glob("01*/")))
        verdicts = found.verdicts.query("claim == 'a wins' and dataset == 'all'")["verdict"]
        return found.sweeps["planted"]["outcomes"][0].mean(), verdicts.tolist()

    first.execute(PLANTED.replace("WINNER", "'a'"), 50)
    first.execute(CLAIM, 51)
    with pytest.raises(NameError):
        first.execute(PLANTED, 50)
    first.execute("1 + 1")
    assert saved() == (0.8, ["supported"])
    first.execute(PLANTED.replace("WINNER", "'b'"), 50)
    assert saved() == (0.2, [])
    first.execute(CLAIM, 51)
    assert saved() == (0.2, ["contradicted"])


def test_a_redraw_gives_a_cell_its_own_sweep(first, command):
    cell = "run.show(run.sweep(echo, word=[{!r}]), 'words', 'Words')"
    first.execute("def echo(word): return {'said': word}")
    for word in ("deleted", "kept"):
        first.execute(cell.format(word))
    path = next(Path("notebooks").glob("01*"))
    notebook = nbformat.read(path, 4)
    source = "def echo(word): ...\n" + cell.format("kept").replace("Words", "Drawn again")
    notebook.cells.append(nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, path)
    first.shell.clear_instance()
    command("figures")
    table = Path("runs/quick/figures/01_words.md").read_text()
    assert ("Drawn again" in table, "kept" in table, "deleted" in table) == (True, True, False)
