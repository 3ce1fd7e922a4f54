import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.data.edge_splits import are_linked, edge_numbers, random_non_edges
from llm4gcl_core.maths import pairs
from llm4gcl_core.maths.neighbours import strongest
from tests import made_up

GRAPH = made_up.graph()
EVERY_PAIR = torch.cartesian_prod(*[torch.arange(90)] * 2).T


@given(st.integers(0, 1000))
def test_a_split_divides_the_edges(seed):
    edges = gcl.split_edges(GRAPH, seed)
    numbers = edge_numbers(GRAPH, torch.cat([edges.train.pairs, edges.val, edges.test], dim=1))
    assert sorted(numbers.tolist()) == list(range(GRAPH.num_edges))
    assert edges.test.shape[1] == round(0.1 * GRAPH.num_edges)
    assert not are_linked(edges.train, edges.test).any()
    assert not GRAPH.adjacency()[tuple(random_non_edges(GRAPH, 500, seed).numpy())].any()


def test_too_few_edges_are_refused():
    with pytest.raises(gcl.InputError, match="at least 20"):
        gcl.split_edges(GRAPH.with_edges(GRAPH.pairs[:, :19]))


def test_the_heuristics_agree_with_networkx():
    apart = EVERY_PAIR[:, EVERY_PAIR[0] != EVERY_PAIR[1]]
    reference = nx.from_scipy_sparse_array(GRAPH.adjacency())
    for name, theirs in [
        ("adamic_adar", nx.adamic_adar_index),
        ("degree_product", nx.preferential_attachment),
    ]:
        expected = torch.tensor([score for *_, score in theirs(reference, apart.T.tolist())])
        scorer = pairs.HEURISTICS[name](GRAPH)
        torch.testing.assert_close(pairs.in_parts(scorer, apart), expected.float())
        torch.testing.assert_close(scorer(torch.arange(90), None)[*apart], expected.float())


def test_three_steps_and_the_strongest_entries():
    steps = GRAPH.adjacency()
    cubed = torch.tensor((steps @ steps @ steps).toarray())
    scorer = pairs.three_steps_of(steps)
    assert scorer(torch.arange(90), None).equal(cubed)
    assert pairs.in_parts(scorer, EVERY_PAIR).equal(cubed.flatten())
    kept = torch.tensor(strongest(steps @ steps @ steps, 3).toarray())
    assert kept.topk(4).values.equal(cubed.topk(4).values * torch.tensor([1, 1, 1, 0]))


def scoring_by(matrix):
    return lambda first, second: matrix[first] if second is None else matrix[first, second]


def test_an_oracle_is_perfect_and_a_constant_is_chance():
    edges = gcl.split_edges(GRAPH)
    oracle = scoring_by(torch.tensor(GRAPH.adjacency().toarray()))
    row = gcl.evaluate_links(edges, oracle, outcomes=True).iloc[0]
    assert row[["auc", "mrr", "hits_at_10", "val_auc", "val_mrr"]].tolist() == [100] * 5
    tested = np.flatnonzero(np.isfinite(row["reciprocal_ranks"]))
    assert tested.tolist() == sorted(edge_numbers(GRAPH, edges.test).tolist())

    row = gcl.evaluate_links(edges, scoring_by(torch.zeros(90, 90))).iloc[0]
    rivals = 89 - GRAPH.degrees[edges.test[0]]
    assert (row["auc"], row["hits_at_10"]) == (50, 0)
    assert row["mrr"] == pytest.approx(100 * (1 / (1 + rivals / 2)).mean().item())
