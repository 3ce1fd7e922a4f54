from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.maths.edges import Edges

NODES = 6
NODE = st.integers(0, NODES - 1)
ROWS = st.lists(st.tuples(NODE, NODE, st.floats(0.1, 100)), min_size=1)


def weighted(rows):
    names, no_edges = list("abcdef"), torch.empty(2, 0, dtype=torch.long)
    graph = gcl.TextGraph(names, names, no_edges, torch.full((NODES,), -1), [])
    return graph.with_edges(np.array(rows)[:, :2].T, np.array(rows)[:, 2])


def by_name(graph):
    weights = [] if graph.weights is None else graph.weights.tolist()
    ends = [frozenset(graph.ids[node] for node in pair) for pair in graph.pairs.T.tolist()]
    return dict(zip(ends, weights, strict=True))


def normalised(matrix):
    matrix = matrix + np.eye(NODES)
    return matrix / np.sqrt(np.outer(matrix.sum(1), matrix.sum(1)))


@given(ROWS)
def test_repeats_and_reverses_take_the_largest_weight(rows):
    expected = {}
    for a, b, weight in sorted(rows, key=lambda row: row[2]):
        if a != b:
            expected[frozenset(("abcdef"[a], "abcdef"[b]))] = weight
    assert by_name(weighted(rows)) == expected


@given(ROWS, st.permutations(range(NODES)))
def test_a_subgraph_keeps_its_weights(rows, order):
    graph = weighted(rows)
    part = graph.subgraph(torch.tensor(order[:4]))
    assert by_name(part) == {ends: w for ends, w in by_name(graph).items() if ends <= set(part.ids)}


def test_an_edit_keeps_old_weights_and_gives_new_edges_the_median():
    graph = weighted([(0, 1, 2), (1, 2, 5), (2, 3, 70)])
    assert graph.with_edges(torch.tensor([[3, 4], [2, 0]])).weights.tolist() == [5, 70]


@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
def test_the_adjacency_is_weighed_in_any_unit(unit):
    graph = weighted([(0, 1, 2), (2, 1, 4), (2, 3, 12)])
    edges, eye = Edges(replace(graph, weights=graph.weights * unit)), torch.eye(NODES)
    matrix = np.diag([0.5, 1, 3, 0, 0], 1) + np.diag([0.5, 1, 3, 0, 0], -1)
    np.testing.assert_allclose(graph.adjacency().toarray(), matrix)
    np.testing.assert_allclose(edges.adjacency() @ eye, normalised(matrix), atol=1e-6)
    doubled = edges.weighted(torch.full((3,), 2.0))
    np.testing.assert_allclose(doubled @ eye, normalised(2 * matrix), atol=1e-6)
    matrix[0, 1] = matrix[1, 0] = 0
    kept = edges.adjacency(torch.tensor([False, True, True]))
    np.testing.assert_allclose(kept @ eye, normalised(matrix), atol=1e-6)


def test_pyg_gets_a_weight_for_each_direction():
    data = weighted([(0, 1, 2), (2, 1, 4)]).to_pyg()
    assert data.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert data.edge_weight.tolist() == [2, 2, 4, 4]
