"""Notebook 00: its sentences follow the graph, and its map keeps text as text."""

import html
from pathlib import Path

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl


@pytest.fixture
def answer(lab, tiny, folder):
    def after(edit, **parameters):
        edit(pd.read_csv(folder / "nodes.csv")).to_csv(folder / "nodes.csv", index=False)
        lab.open("00", **tiny | parameters).run()
        return next(Path(tiny["out"]).glob("figures/00_answer_1.md")).read_text(encoding="utf-8")

    return after


def test_the_advice_follows_the_scores_on_the_users_split(answer, monkeypatch):
    def pretrain(graph, *_, **__):
        return F.one_hot(graph.labels).float()

    def embed(graph, *_):
        return torch.randn(90, 8, generator=torch.Generator().manual_seed(graph.num_edges))

    def edit(nodes):
        parts = ["train"] * 15 + ["val"] * 15 + ["test"] * 60
        return nodes.assign(split=parts, words="same " + nodes["id"]).drop(columns="text")

    monkeypatch.setitem(vars(gcl), "pretrain", pretrain)
    monkeypatch.setitem(vars(gcl), "embed", embed)
    said = answer(edit, read_options={"text_column": "words"})
    assert "on your own split" in said
    assert "is worth its time, and beats embed" in said
    assert "--method gbt" in said


def test_without_labels_it_judges_by_links_and_the_map_escapes_text(answer, tiny):
    said = answer(lambda nodes: nodes.assign(text="<b>" + nodes["text"]).drop(columns="label"))
    assert "held-out edges" in said
    assert "Run: llm4gcl embed" in said
    page = html.unescape(Path(tiny["out"], "report.html").read_text(encoding="utf-8"))
    points = page.rpartition("Plotly.newPlot(")[2]
    assert points.count("lt;b") == 90
    assert '"showSendToCloud": false' in points
    assert "<script src=" not in page


def test_with_neither_labels_nor_edges_it_says_so(answer, folder):
    (folder / "edges.csv").unlink()
    assert "Nothing can be judged" in answer(lambda nodes: nodes.drop(columns="label"))
