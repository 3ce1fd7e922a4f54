from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core.augmentation.structure import random_edits
from llm4gcl_core.recipes.space import fit_space
from tests import made_up

SIZE = 900
GRAPH = made_up.graph(SIZE)
ALONE = GRAPH.with_edges(torch.empty(2, 0))
NODES = torch.arange(SIZE)


def noisy(spread):
    torch.manual_seed(0)
    return F.one_hot(GRAPH.labels, 16) + spread * torch.randn(SIZE, 16)


def rewired(share):
    return random_edits(GRAPH, *[int(share * GRAPH.num_edges)] * 2, seed=0)


def accuracy(graph, spread=0.4):
    vectors = fit_space(graph, noisy(spread)).vectors
    return gcl.evaluate(graph, vectors, splits=3)["accuracy"].mean()


def without_words(graph):
    return replace(graph, texts=[f"w{node}" for node in range(SIZE)])


def test_trust_follows_the_rewired_share():
    found = [fit_space(rewired(share), noisy(0.1)).trust.share for share in (0, 0.5, 1)]
    assert found == pytest.approx([0.85, 0.43, 0], abs=0.1)


def test_a_good_graph_helps_and_a_random_one_does_no_harm():
    assert 100 - accuracy(GRAPH) < 0.7 * (100 - accuracy(ALONE))
    assert accuracy(rewired(1)) > accuracy(ALONE) - 1


def test_hubs_that_link_to_everything_do_no_harm():
    stars = torch.cartesian_prod(torch.arange(3), NODES).T
    assert accuracy(GRAPH.with_edges(stars)) > accuracy(ALONE) - 1


def test_triangles_vouch_for_edges_where_the_texts_say_nothing():
    rings = torch.cat([torch.stack([NODES, (NODES + step) % SIZE]) for step in (3, 6, 9)], dim=1)
    assert fit_space(without_words(GRAPH.with_edges(rings)), noisy(100)).trust.share > 0.9
    assert fit_space(without_words(rewired(1)), noisy(100)).trust.share < 0.15


def test_edges_between_unlike_classes_help_too():
    steps = 3 * torch.randint(SIZE, (4 * SIZE,), generator=torch.Generator().manual_seed(0)) + 1
    to_the_next_class = torch.stack([NODES.repeat(4), (NODES.repeat(4) + steps) % SIZE])
    graph = without_words(GRAPH.with_edges(to_the_next_class))
    assert accuracy(graph) > accuracy(without_words(ALONE)) + 5


def test_a_node_without_text_is_placed_by_its_neighbours():
    blank = NODES % 10 < 3
    graph = replace(GRAPH, texts=np.where(blank, " ", GRAPH.texts).tolist())
    space = fit_space(graph, noisy(0.2).masked_fill(blank[:, None], 1))
    centres = torch.zeros(3, space.vectors.shape[1]).index_add(
        0, graph.labels[~blank], space.vectors[~blank]
    )
    signal = space.smooth(F.one_hot(graph.labels).float().masked_fill(blank[:, None], 9))
    for guesses in (space.vectors @ centres.T, signal):
        assert (guesses.argmax(1) == graph.labels)[blank].float().mean() > 0.85


def test_weights_are_honoured():
    mixed = GRAPH.with_edges(torch.cat([GRAPH.pairs, rewired(1).pairs], dim=1))
    first, second = mixed.labels[mixed.pairs]
    weighted = mixed.with_edges(mixed.pairs, torch.where(first == second, 10.0, 0.1))
    assert accuracy(without_words(weighted), 0.6) > accuracy(without_words(mixed), 0.6) + 3


def test_the_order_of_the_rows_changes_nothing(graph, tiny_bert, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    order = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(0))
    shuffled = gcl.embed(graph.subgraph(order), tiny_bert)
    torch.testing.assert_close(shuffled, gcl.embed(graph, tiny_bert)[order])


def test_a_warm_cache_loads_no_model(graph, tiny_bert, monkeypatch):
    monkeypatch.setattr("llm4gcl_core.cache.stages.state.on", True)
    first = gcl.Embedder(tiny_bert).fit(graph)
    links = first.suggest_links(2)
    monkeypatch.setattr("sentence_transformers.SentenceTransformer.__init__", None)
    again = gcl.Embedder(tiny_bert).fit(graph)
    assert again.vectors.equal(first.vectors)
    assert again.suggest_links(2).equals(links)


@pytest.mark.parametrize("texts", [["the"], ["a b", "a b"], ["", "cat", "!"], ["", "", "cat"]])
def test_odd_little_graphs(graph, tiny_bert, texts):
    small = replace(graph.subgraph(torch.arange(len(texts))), texts=texts)
    z = gcl.embed(small.with_edges(torch.tensor([[0], [len(texts) - 1]])), tiny_bert)
    assert len(z) == len(texts)
    assert z.isfinite().all()


def test_a_graph_that_cannot_fit_is_refused(graph, tiny_bert, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e9))
    with pytest.raises(gcl.RunError, match=r"90 nodes needs about 1\.0 GB"):
        gcl.embed(graph, tiny_bert)
