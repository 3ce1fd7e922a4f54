import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import llm4gcl_core as gcl
from tests import made_up

NODES, EDGES = made_up.tables(300)
OLD, NEW = NODES[:270], NODES[270:]
AMONG_OLD = EDGES.isin(set(OLD["id"])).all(axis=1)


@pytest.fixture(scope="module")
def model(tiny_bert):
    edges = EDGES[AMONG_OLD].assign(weight=lambda table: 1 + table.index % 3)
    return gcl.Embedder(tiny_bert).fit(gcl.load_graph(nodes=OLD, edges=edges))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [(NEW, EDGES[~AMONG_OLD]), (NEW, None), (NEW.assign(text=""), EDGES[~AMONG_OLD])],
    ids=["both", "texts", "edges"],
)
def test_new_nodes_land_among_their_class_and_move_nothing(model, nodes, edges):
    before = model.vectors.clone()
    placed = model.transform(nodes=nodes, edges=edges)
    centres = torch.stack([before[label::3].mean(0) for label in range(3)])
    assert ((placed @ centres.T).argmax(1) == torch.arange(30) % 3).float().mean() > 0.8
    assert model.vectors.equal(before)


def test_similar_and_search(model):
    found = model.similar("n4", k=5)
    assert list(found) == ["id", "text", "score"]
    best = (model.vectors @ model.vectors[4]).argsort(descending=True)[1:6]
    assert found["id"].tolist() == [f"n{row}" for row in best]
    assert len(model.similar("n4", k=1000)) == 269
    assert model.search(OLD["text"][7], k=3)["id"][0] == "n7"


def test_a_loaded_model_gives_the_same(model, saved):
    loaded = gcl.Embedder.load(saved)
    assert {file.suffix for file in saved.iterdir()} == {".json", ".parquet", ".safetensors"}
    assert loaded.vectors.equal(model.vectors)
    assert loaded.transform(NEW, EDGES[~AMONG_OLD]).equal(model.transform(NEW, EDGES[~AMONG_OLD]))
    assert_frame_equal(loaded.search("cat dog"), model.search("cat dog"))
    assert_frame_equal(loaded.suggest_links(3), model.suggest_links(3))


def test_the_text_model_is_pinned_and_may_move(model, saved, tiny_bert, tmp_path):
    moved = shutil.copytree(tiny_bert, tmp_path / "moved")
    assert_frame_equal(gcl.Embedder.load(saved, moved).search("cat"), model.search("cat"))
    (moved / "config.json").write_text((moved / "config.json").read_text() + " ")
    with pytest.raises(gcl.InputError, match="not those that this Embedder was fitted with"):
        gcl.Embedder.load(saved, moved)


def test_a_later_format_and_a_damaged_folder_are_refused(saved):
    (saved / "tensors.safetensors").write_bytes(b"cut off")
    with pytest.raises(gcl.InputError, match="damaged"):
        gcl.Embedder.load(saved)
    (saved / "embedder.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(gcl.InputError, match="has format 2"):
        gcl.Embedder.load(saved)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: gcl.Embedder().vectors, "not fitted"),
        (lambda model: model.similar("n999"), "No node has the id 'n999'"),
        (lambda model: model.similar("n1", k=0), "k must be"),
        (lambda model: model.search(" "), "not empty"),
        (lambda model: model.search("кошка и собака"), "cannot read"),
        (lambda model: model.transform(NODES[269:]), "already has a node 'n269'"),
        (lambda model: model.transform(NEW[:1], EDGES), "no node has the id"),
        (lambda model: model.link_scores(EDGES), "no node has the id"),
    ],
)
def test_bad_input(model, call, message):
    with pytest.raises(gcl.InputError, match=message):
        call(model)


def test_link_scores_follow_the_rows_and_prefer_one_class(model):
    within = pd.DataFrame({"source": OLD["id"], "target": np.roll(OLD["id"], 3)})[::-1]
    across = within.assign(target=np.roll(within["target"], 1))
    scores = model.link_scores(within)
    assert scores.index.equals(within.index)
    assert (scores > model.link_scores(across)).mean() > 0.8
    turned = within.rename(columns={"source": "target", "target": "source"})
    assert model.link_scores(turned[["source", "target"]]).tolist() == pytest.approx(
        scores.tolist(), abs=1e-5
    )
    assert model.link_scores(within[:0]).empty
    assert model.link_report().loc["model", "auc"] == scores.attrs["held_out"]["model"]["auc"]


@pytest.mark.parametrize("all_pairs_up_to", [0, 1000])
def test_suggestions_are_new_sorted_and_scored_alike(model, monkeypatch, all_pairs_up_to):
    monkeypatch.setattr("llm4gcl_core.recipes.links.ALL_PAIRS_UP_TO", all_pairs_up_to)
    found = model.suggest_links(k=4)
    assert found["source"].tolist() == OLD["id"].repeat(4).tolist()
    assert found.groupby("source")["score"].is_monotonic_decreasing.all()
    known = {frozenset(edge) for edge in EDGES.to_numpy()} | {frozenset([n]) for n in OLD["id"]}
    assert not known & {frozenset(pair) for pair in found[["source", "target"]].to_numpy()}
    again = model.link_scores(found[["source", "target"]])
    assert again.tolist() == pytest.approx(found["score"].tolist(), abs=1e-5)


def test_the_commands(command, tiny_bert, tmp_path):
    for name, table in {"nodes": OLD, "edges": EDGES[AMONG_OLD], "new": NEW}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    EDGES[~AMONG_OLD].to_csv(tmp_path / "more.csv", index=False)
    saved, out = tmp_path / "saved", tmp_path / "out.parquet"
    command("embed", tmp_path, "--model", tiny_bert, "--save", saved)
    command(
        "transform", saved, tmp_path / "new.csv", "--edges", tmp_path / "more.csv", "--out", out
    )
    placed = gcl.Embedder.load(saved).transform(NEW, EDGES[~AMONG_OLD])
    written = pd.read_parquet(out).set_index("id")
    assert written.index.tolist() == NEW["id"].tolist()
    assert np.allclose(written, placed)
    assert command("search", saved, OLD["text"][7], "-k", 1).split("\n")[1].startswith("n7\t")
    assert len(command("similar", saved, "n7", "-k", 3).splitlines()) == 4
    command("links", saved, "-k", 2, "--out", out)
    suggested = pd.read_parquet(out)
    command("links", saved, "--pairs", out, "--out", tmp_path / "scores.csv")
    assert np.allclose(pd.read_csv(tmp_path / "scores.csv")["score"], suggested["score"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epochs", 5], "needs a --method that trains"),
        (["--epochs", 5, "--method", "smoothed"], "needs a --method that trains"),
        (["--seed", -1], "seed"),
        (["--save", "m", "--method", "bgrl"], "--save keeps"),
    ],
)
def test_embed_refuses_before_reading_the_graph(command, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        command("embed", tmp_path / "missing", "--out", tmp_path / "z.npz", *options)
