from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core.augmentation.structure import random_edits
from llm4gcl_core.recipes.embedding import edge_trust, embed_features
from tests import made_up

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


def test_a_graph_that_cannot_fit_is_refused(graph, tiny_bert, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e9))
    with pytest.raises(gcl.RunError, match=r"90 nodes needs about 1\.0 GB"):
        gcl.embed(graph, tiny_bert)
