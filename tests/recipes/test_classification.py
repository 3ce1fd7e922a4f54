from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core.recipes.spreading import leave_one_out, representatives, spread, unit
from tests import made_up
from tests.server import completion, prompt_of

GRAPH = made_up.graph(900)


def noisy(spread):
    torch.manual_seed(0)
    return F.one_hot(GRAPH.labels, 16) + spread * torch.randn(900, 16)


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
