"""Each notebook's main verdict follows an effect that is planted in its vectors or answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core import gnp
from llm4gcl_core.study import Run
from tests import made_up

pytestmark = pytest.mark.parametrize("verdict", ["supported", "contradicted"])


@pytest.fixture
def planted(verdict):
    """Vectors that hold the classes if they are those that the claim favours, or else if not."""

    def vectors(graph, favoured):
        noise = torch.randn(graph.num_nodes, 8, generator=torch.Generator().manual_seed(0))
        good = favoured == (verdict == "supported")
        return noise + (5 if good else 0.1) * F.one_hot(graph.labels, 8)

    return vectors


@pytest.fixture
def verdicts(lab, tiny, monkeypatch):
    monkeypatch.setattr(Run, "show", lambda *_: None)

    def of(number, **parameters):
        return (
            lab.open(number, **tiny | {"methods": ["gbt"], "shots": [2]} | parameters)
            .run()
            .verdicts()
        )

    return of


def patch(monkeypatch, **functions):
    for name, function in functions.items():
        monkeypatch.setitem(vars(gcl), name, function)


def test_01(verdicts, planted, verdict, monkeypatch):
    patch(
        monkeypatch,
        pretrain=lambda graph, x, method, **_: planted(graph, method == "gbt"),
        evaluate_supervised=lambda g, x, m, *splits, **_: gcl.evaluate(
            g, planted(g, False), *splits
        ),
    )
    found = verdicts("01")
    assert found["1. Some contrastive method beats GCN and GAT"] == verdict
    assert found["Control: contrastive training beats no training"] == verdict
    assert found["2. GCN or GAT beats some contrastive method"] != verdict


@pytest.fixture
def tacl_is_favoured(planted, monkeypatch):
    patch(
        monkeypatch,
        encode_text=lambda graph, features, *_, **__: planted(graph, features == "tacl"),
        pretrain=lambda graph, x, *_, **__: x,
    )


@pytest.mark.parametrize(
    ("number", "claim"),
    [
        ("02", "6. After {}, that model beats shallow features"),
        ("05", "GraphMAE gains from {} over shallow features"),
        ("06", "{} has more distinct classes (silhouette × 100) than shallow features"),
    ],
)
def test_02_05_and_06(verdicts, tacl_is_favoured, verdict, number, claim):
    found = verdicts(number, features=["shallow", "tacl", "giant"], tsne_points=10, plain_steps=1)
    assert found[claim.format("TACL")] == verdict
    assert found[claim.format("GIANT")] == "inconclusive"


def test_03(verdicts, planted, verdict, monkeypatch, server):
    def pretrain(graph, x, method, second_view=None, **_):
        has_both = second_view and "llm" in second_view[0].notes and second_view[1].all()
        return planted(graph, bool(has_both))

    patch(
        monkeypatch,
        encode_text=lambda *_, view=None, **__: torch.tensor(view is not None),
        pretrain=pretrain,
    )
    found = verdicts("03", llm="m", base_url=server.url, prompts=["idr"], llm_options={})
    assert found["7. Training on an LLM's view (ChatGAug) beats the best baseline"] == verdict
    assert found["8. Text and structure beat text alone"] == verdict
    assert found["8. Text and structure beat structure alone"] == verdict


def test_02_judges_the_papers_claims_on_the_papers_arm(verdicts, planted, verdict, monkeypatch):
    def encode_text(graph, features, model, seed, hops=2, **_):
        if features == "tacl":
            tuned.add((model, hops, seed))
        return planted(graph, (features, model) == ("tacl", "plain"))

    tuned = set()
    patch(monkeypatch, encode_text=encode_text, pretrain=lambda graph, x, *_, **__: x)
    found = verdicts("02", model="ours", plain_model="plain", plain_steps=1, seeds=2)
    assert found["6. After TACL, that model beats shallow features"] == verdict
    assert found["Fine-tuning by TACL improves the sentence encoder"] == "inconclusive"
    assert tuned == {("ours", 2, 0), ("ours", 2, 1), ("plain", 1, 0), ("plain", 1, 1)}


def test_03_does_not_credit_training_with_a_better_graph(
    verdicts, planted, verdict, monkeypatch, server
):
    def pretrain(graph, x, method, second_view=None, embed_view=1, **_):
        embedded = second_view[0] if embed_view == 2 else graph
        return planted(graph, "llm" in embedded.notes)

    patch(monkeypatch, encode_text=lambda *_, **__: None, pretrain=pretrain)
    found = verdicts("03", llm="m", base_url=server.url, prompts=["idr"], llm_options={})
    assert found["A trained GNN embeds the LLM's graph better than the original"] == verdict
    assert found["Smoothing over the LLM's graph beats smoothing over the original"] == verdict
    assert (
        found["7. Training on an LLM's view (ChatGAug) beats the best baseline"] == "inconclusive"
    )


def test_04(verdicts, verdict, monkeypatch):
    def pretrain(graph, model, method, **_):
        winner = "b" if method == "bgrl" and verdict == "supported" else "a"
        noise = torch.randn(90, 8, generator=torch.Generator().manual_seed(0))
        return noise + 5 * (model == winner) * F.one_hot(graph.labels, 8)

    patch(monkeypatch, encode_text=lambda graph, features, model, **_: model, pretrain=pretrain)
    found = verdicts("04", backbones=["a", "b"], methods=["gbt", "bgrl"])
    assert found == {"The best backbone varies by method or data set": verdict}


def test_07(verdicts, verdict, monkeypatch):
    def evaluate(questions, graph, method, *_):
        right = np.arange(200) < (150 if (method == "gnp") == (verdict == "supported") else 100)
        return pd.DataFrame([{"accuracy": 100 * right.mean(), "outcomes": right.astype(float)}])

    rows, triples = made_up.questions()
    rows.to_json("q.jsonl", orient="records", lines=True)
    triples.to_csv("facts.csv", index=False)
    monkeypatch.setattr(gnp, "evaluate", evaluate)
    found = verdicts("07", questions=["q.jsonl"], knowledge_graph=str(Path("facts.csv")), cases=0)
    assert (
        found["GNP beats prompt tuning"]
        == found["Control: the gain needs the right graph"]
        == verdict
    )
    assert found["LoRA + GNP beats LoRA"] == "not tested"


def test_08(verdicts, planted, verdict, monkeypatch, server):
    patch(
        monkeypatch,
        embed=lambda graph, *_, **__: planted(graph, True),
        pretrain=lambda graph, *_, **__: planted(graph, False),
    )
    found = verdicts("08", llm="m", base_url=server.url, budgets=[0])
    assert found["embed beats fine-tuning followed by contrastive training"] == verdict
    assert found["Control: embed beats plain smoothing"] == verdict


def test_09(verdicts, verdict, monkeypatch, folder):
    whole, seen = gcl.load_graph(folder), []
    knows_the_edges = torch.tensor(whole.adjacency().toarray()) + 3 * torch.eye(90)

    def encode_text(graph, features, *_, **__):
        seen.append(graph.num_edges)
        noise = torch.randn(90, 90, generator=torch.Generator().manual_seed(0))
        return knows_the_edges if (features == "fix") == (verdict == "supported") else noise

    def pretrain(graph, x, *_, **__):
        seen.append(graph.num_edges)
        return x

    patch(monkeypatch, encode_text=encode_text, pretrain=pretrain)
    found = verdicts("09")
    assert found["A frozen language model beats shallow features, alone"] == verdict
    assert found["Fine-tuning beats the frozen model, alone"] != verdict
    assert set(seen) == {gcl.split_edges(whole).train.num_edges}
