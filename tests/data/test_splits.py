from dataclasses import replace

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.data import Split
from llm4gcl_core.data.splits import make_splits


def with_classes(sizes):
    labels = [f"c{label}" for label, size in enumerate(sizes) for _ in range(size)] + ["", ""]
    return gcl.load_graph(
        nodes=pd.DataFrame({"id": range(len(labels)), "text": "a", "label": labels})
    )


@pytest.mark.parametrize(("shots", "val"), [(None, 30), (5, 5), (50, 30)])
def test_the_protocols_sizes(shots, val):
    graph = with_classes([100, 120])
    splits = make_splits(graph, shots, 2)
    assert graph.labels[splits.train[0]].bincount().tolist() == [shots or 20] * 2
    assert graph.labels[splits.val[0]].bincount().tolist() == [val] * 2
    assert not splits.train[0].equal(splits.train[1])


@given(st.lists(st.integers(3, 70), min_size=2, max_size=4), st.integers(1, 50))
def test_parts_divide_the_labelled_nodes_and_every_class_is_trained_and_tested(sizes, shots):
    graph = with_classes(sizes)
    train, val, test = (part[0] for part in make_splits(graph, shots, 1))
    assert sorted(torch.cat([train, val, test]).tolist()) == list(range(sum(sizes)))
    assert len(graph.labels[train].unique()) == len(graph.labels[test].unique()) == len(sizes)


def test_a_class_of_one_is_reported_and_left_out():
    with pytest.warns(UserWarning, match="c2"):
        assert all(10 not in part for part in make_splits(with_classes([5, 5, 1])))


def test_an_own_split_without_validation_borrows_from_training():
    split = Split(torch.arange(0, 20, 2), torch.arange(0), torch.arange(1, 22, 2))
    train, val, test = make_splits(replace(with_classes([10, 10]), split=split))
    assert sorted([*train[0].tolist(), *val[0].tolist()]) == split.train.tolist()
    assert test[0].tolist() == list(range(1, 20, 2))  # 21 has no label


def test_scoring_needs_labels():
    with pytest.raises(gcl.InputError, match="needs labels"):
        make_splits(with_classes([]))
