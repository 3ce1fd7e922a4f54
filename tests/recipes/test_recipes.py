from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core.augmentation.structure import random_edits
from llm4gcl_core.recipes.embedding import edge_trust, embed_features
from llm4gcl_core.recipes.spreading import leave_one_out, representatives, spread, unit
from tests import made_up
from tests.server import completion, prompt_of

GRAPH = made_up.graph(900)


def noisy(spread):
    torch.manual_seed(0)
    return F.one_hot(GRAPH.labels, 16) + spread * torch.randn(900, 16)


def rewired(share):
    return random_edits(GRAPH, *[int(share * GRAPH.num_edges)] * 2, seed=0)


def test_the_estimated_noise_follows_the_rewired_share():
    found = [edge_trust(rewired(share), F.normalize(noisy(0.1)))[1] for share in (0, 0.5, 1)]
    assert found == pytest.approx([0.15, 0.57, 1], abs=0.1)


def accuracy(graph):
    return gcl.evaluate(graph, embed_features(graph, noisy(0.4)), splits=3)["accuracy"].mean()


def test_a_good_graph_helps_and_a_random_one_does_no_harm():
    alone = accuracy(GRAPH.with_edges(torch.empty(2, 0)))
    assert 100 - accuracy(GRAPH) < 0.7 * (100 - alone)
    assert accuracy(rewired(1)) > alone - 1


def test_hubs_that_link_to_everything_do_no_harm():
    stars = torch.cartesian_prod(torch.arange(3), torch.arange(900)).T
    assert accuracy(GRAPH.with_edges(stars)) > accuracy(GRAPH.with_edges(stars[:, :0])) - 1


@pytest.mark.parametrize("texts", [["the"], ["a b", "a b"], ["", "猫", "!"]])
def test_odd_little_graphs(graph, tiny_bert, texts):
    small = replace(graph.subgraph(torch.arange(len(texts))), texts=texts)
    z = gcl.embed(small.with_edges(torch.tensor([[0], [len(texts) - 1]])), tiny_bert)
    assert len(z) == len(texts)
    assert z.isfinite().all()


def test_a_few_noisy_answers_label_the_graph_better_than_they_are(server, tiny_bert):
    def wrong_in_a_quarter(body):
        node = int(prompt_of(body).split('"')[1].rsplit("w", 1)[1])
        return completion(GRAPH.class_names[(node + (node % 4 == 0)) % 3])

    server.respond = wrong_in_a_quarter
    llm, blind = gcl.load_llm("m", server.url), replace(GRAPH, labels=GRAPH.labels * 0)
    table = gcl.classify(blind, llm, 0.05, model=tiny_bert)
    assert len(server.requests) == 45
    right = table["label"] == [GRAPH.class_names[label] for label in GRAPH.labels]
    assert right.mean() > 0.8
    assert table["confidence"][right].mean() > table["confidence"][~right].mean()
    assert table.equals(gcl.classify(GRAPH, llm, 0.05, model=tiny_bert))


def test_known_labels_are_kept_and_spread(graph, server, tiny_bert):
    known = {f"n{i}": graph.class_names[(i + 1) % 3] for i in range(30)}
    table = gcl.classify(graph, gcl.load_llm("m", server.url), 0, known=known, model=tiny_bert)
    assert table["label"][:30].tolist() == list(known.values())
    assert (table["label"][30:] == list(known.values()) * 2).mean() > 0.7
    assert not server.requests


def test_leave_one_out_against_a_loop():
    x, y = torch.randn(12, 5), torch.randn(12, 3)
    y = y - y.mean(0)
    for row, found in enumerate(leave_one_out(x, y, 2.0)):
        rest = torch.arange(12) != row
        weights = torch.linalg.solve(x[rest].T @ x[rest] + 2 * torch.eye(5), x[rest].T @ y[rest])
        torch.testing.assert_close(found, x[row] @ weights)


@pytest.mark.parametrize("count", [1, 2, 7, 45, 500, 899])
def test_the_budget_is_spent_on_distinct_nodes_of_every_class(count):
    z = F.normalize(noisy(0.1))
    picks = representatives(z, z, count, classes=3, seed=0)
    assert len(set(picks)) == len(picks) == count
    assert count < 7 or len(GRAPH.labels[picks].unique()) == 3


@pytest.mark.parametrize("useless", ["answers", "names"])
def test_a_useless_source_does_not_spoil_the_other(useless):
    z, right = F.normalize(noisy(0.2) - noisy(0.2).mean(0)), F.one_hot(GRAPH.labels).float()
    wrong = right[torch.randperm(900)]
    answers, names = (wrong, right) if useless == "answers" else (right, wrong)
    answers = torch.where(torch.arange(900)[:, None] % 4 == 0, right, answers)
    found = spread(z, unit(names - 1 / 3), list(range(90)), answers[:90], torch.zeros(0, 3))
    assert (found.argmax(1) == GRAPH.labels).float().mean() > 0.97


@pytest.mark.parametrize("answers", [1, 3])
def test_a_few_answers_of_one_class_leave_the_names_in_charge(answers):
    z, right = F.normalize(noisy(0.2) - noisy(0.2).mean(0)), F.one_hot(GRAPH.labels).float()
    nodes = [1, 4, 7][:answers]
    found = spread(z, unit(right - 1 / 3), nodes, right[nodes], torch.zeros(0, 3))
    assert (found.argmax(1) == GRAPH.labels).float().mean() > 0.97


def test_a_large_class_keeps_its_size():
    torch.manual_seed(0)
    labels = (torch.arange(1000) % 10 == 0).long()
    x = F.one_hot(labels, 8) + 0.3 * torch.randn(1000, 8)
    asked = torch.randperm(1000)[:200]
    answers, no_names = F.one_hot(labels[asked]).float(), torch.zeros(1000, 2)
    found = spread(F.normalize(x - x.mean(0)), no_names, asked.tolist(), answers, torch.zeros(0, 2))
    assert (found.argmax(1) == labels).float().mean() > 0.95


def test_a_graph_that_cannot_fit_is_refused(graph, tiny_bert, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e9))
    with pytest.raises(gcl.RunError, match=r"90 nodes needs about 1\.0 GB"):
        gcl.embed(graph, tiny_bert)
