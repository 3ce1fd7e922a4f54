"""What each column is taken for, what is said about it, and what is refused."""

import json

import pandas as pd
import pytest

import llm4gcl_core as gcl
from llm4gcl_core.data.from_tables import graph_from_tables, read_pairs
from llm4gcl_core.data.options import ReadOptions
from llm4gcl_core.data.summary import describe_reading

EXPORT = [
    {"sku": "p", "title": "Pen", "body": ["Blue.", "Thin."], "class": ["Desk"], "also": ["q", "x"]},
    {"sku": "q", "title": "Ink", "body": [], "class": ["Desk"], "also": ["p", "r"], "price": 3},
    {"sku": "q", "title": "Ink", "body": [], "class": ["Desk"], "also": ["p", "r"], "price": 3},
    {"sku": "r", "title": "Mug", "body": ["Tall."], "class": [], "also": []},
]


def load(edges=None, options=None, **columns):
    count = len(next(iter(columns.values()), "abcd"))
    nodes = pd.DataFrame({"id": range(1, count + 1), "text": "t", **columns})
    edges = edges and pd.DataFrame(edges, columns=["source", "target", "weight"][: len(edges[0])])
    return gcl.load_graph(nodes=nodes, edges=edges, **options or {})


@pytest.mark.parametrize("name", ["shop.jsonl.gz", "shop.parquet", "shop.csv", "shop.xlsx"])
def test_one_raw_export(tmp_path, command, name):
    frame, path = pd.DataFrame(EXPORT), tmp_path / name
    if "jsonl" in name:
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
    graph = gcl.load_graph(path, neighbour_column="also", drop_unknown_edges=True)
    assert graph.texts == ["Pen\nBlue.\nThin.", "Ink", "Mug\nTall."]
    assert (graph.class_names, graph.labels.tolist()) == (["Desk"], [0, 0, -1])
    assert graph.pairs.T.tolist() == [[0, 1], [1, 2]]
    assert describe_reading(graph) == (
        "shop: 3 nodes, 2 edges, 1 class. "
        "Used: id 'sku'; text 'title', 'body'; label 'class'; edges 'sku', 'also'. "
        "Ignored: 'price'. Repeated rows merged: 1. Repeated edges merged: 1. "
        "Unknown edges dropped: 1."
    )
    alone = command("inspect", path)
    assert "edges: 0" in alone and "ignored: 'also', 'price'" in alone


@pytest.mark.parametrize(
    "cell",
    [
        "[2, 3]",
        "[2 3]",
        "['2' '3']",
        '["2","3"]',
        "2;3",
        "2, 3",
        "2|3",
        "2 3",
        "{2,3}",
        "(2.0, 3.0)",
    ],
)
def test_a_list_as_it_is_written(cell):
    assert load(neighbor_ids=[cell, "", "[]", None]).pairs.T.tolist() == [[0, 1], [0, 2]]


@pytest.mark.parametrize("cell", [[[2, 3]], "[(2, 3)]", "{2: 3}"])
def test_weights_inside_a_list_are_not_taken_for_nodes(cell):
    with pytest.raises(gcl.InputError, match=r"row 2: .* plain list"):
        load(neighbours=["", cell, ""], options={"drop_unknown_edges": True})


def test_ids_may_hold_the_other_separators():
    ids = ["Paris, Texas", "Paris", "Texas", "New York"]
    graph = load(id=ids, neighbours=["", "", "Paris, Texas", "Paris, Texas|Paris"])
    assert graph.pairs.T.tolist() == [[0, 2], [0, 3], [1, 3]]


def test_a_field_of_objects_can_be_named():
    related = [{"bought": [{"id": 2}]}, {}, None]
    with pytest.raises(gcl.InputError, match=r"row 1.*bought.*'related\.FIELD'"):
        load(related=related, options={"neighbour_column": "related"})
    assert load(related=related, options={"neighbour_column": "related.bought.id"}).num_edges == 1


def test_one_text_that_looks_like_a_list_stays():
    assert load(text=["['a']", "b", "c"]).texts == ["['a']", "b", "c"]


def test_a_title_is_read_once():
    assert load(title=["A", "B"], text=["one", ""]).texts == ["A\none", "B"]
    assert load(title=["A", "B"], text=["A: one", "B: two"]).texts == ["A: one", "B: two"]


@pytest.mark.parametrize(
    ("name", "values", "others"),
    [
        ("Label", list("abcdef"), {}),
        ("subject", range(50), {"partition": 3}),
        ("y", [0, 1, 0, 1], {"x": [0, 0, 1, 1]}),
        ("y", [0.5, 1, 0.5, 1], {}),
        ("category", [["a", "b"], ["a"], ["b"]], {}),
    ],
)
def test_a_guessed_column_that_is_not_classes_is_passed_over(name, values, others):
    graph = load(**{name: values}, **others)
    assert (graph.class_names, graph.split) == ([], None)
    assert f"Ignored: {name!r} (" in describe_reading(graph)
    assert load(**{name: values}, **others, topic="t").class_names == ["t"]
    named = {"label_column": name, "exact_labels": True}
    assert load(**{name: values}, **others, options=named).class_names


def test_one_label_for_each_class_is_still_classes():
    assert len(load(label=[*"abcdefgh", *[""] * 30]).class_names) == 8


def test_labels_written_as_floats():
    assert load(label=["1.0", "1", "2.0", "1.5"]).class_names == ["1", "1.5", "2.0"]


@pytest.mark.parametrize("cell", ["a;b", "a | b", "b, a", "a/b", ["a", "b"]])
def test_several_labels_are_an_error(cell):
    with pytest.raises(gcl.InputError, match=r"row 3: .*several labels"):
        load(label=["a", "b", cell])
    assert len(load(label=["a", "b", cell], options={"exact_labels": True}).class_names) == 3
    assert load(label=["a", "b", cell], options={"label_column": ""}).class_names == []


def test_a_name_may_hold_a_comma():
    assert len(load(label=["Toys", "Toys, games", "AC/DC"]).class_names) == 3


def test_weights():
    graph = load([(1, 2, "0,5"), (2, 1, "0,25"), (2, 3, "0"), (3, 4, "1,250")])
    assert (graph.pairs.T.tolist(), graph.weights.tolist()) == ([[0, 1], [2, 3]], [0.5, 1.25])
    assert graph.notes["zero_weight_edges_dropped"] == 1
    assert load([(1, 2, -1)], {"weight_column": ""}).weights is None
    assert load([(1, 2, None)]).weights is None
    assert load(neighbours=["2", ""], weight=[0, -1]).num_edges == 1  # the node's own


@pytest.mark.parametrize("weight", [-1, float("inf"), None, "n/a", "1,234"])
def test_a_weight_that_cannot_be_used(weight):
    with pytest.raises(gcl.InputError, match=r"row 2: the weight"):
        load([(1, 2, 1), (2, 3, weight)])


@pytest.mark.parametrize("edges", [[(1, 9)], [(1, 2, 0)], [(1, 1), (2, 9)]])
def test_dropping_every_edge_is_an_error(edges):
    with pytest.raises(gcl.InputError):
        load(edges, {"drop_unknown_edges": True})


@pytest.mark.parametrize(
    ("edges", "columns", "advice"),
    [
        ([("x", "y")], {}, "--id-column"),
        ([(1, 2), (7, 8)], {"code": [1, 2, 7, 8]}, "'code' has these values"),
        ([(1, 2), (1, "3;4")], {}, "--neighbour-column"),
        ([(10, 20), (10, 7)], {"id": ["10", "20", "007"]}, "'7' looks like the node '007'"),
        ([(1, 2), (None, 3)], {}, "only one end"),
    ],
)
def test_dropping_is_not_advised_where_edges_were_misread(edges, columns, advice):
    with pytest.raises(gcl.InputError, match=advice) as error:
        load(edges, **columns)
    assert "drop" not in str(error.value)


def test_lists_are_not_dropped_as_unknown_nodes():
    with pytest.raises(gcl.InputError, match="--neighbour-column"):
        load([(1, 2), (1, "3 4")], {"drop_unknown_edges": True})
    assert load([(1, 2), (1, "3 4")], {"neighbour_column": "target"}).num_edges == 3


def test_a_column_of_single_numbers_could_be_counts():
    with pytest.raises(gcl.InputError, match="count"):
        load(neighbours=[2, 1])
    assert load(neighbours=[2, 1], options={"neighbour_column": "neighbours"}).num_edges == 1


def test_columns_without_a_header_go_by_number(tmp_path):
    (tmp_path / "e.csv").write_text("1,cites,2,0.5\n")
    named = {"source_column": "1", "target_column": "3", "weight_column": "4"}
    nodes = pd.DataFrame({"id": [1, 2], "text": "t"})
    assert gcl.load_graph(nodes=nodes, edges=tmp_path / "e.csv", **named).weights.tolist() == [0.5]


def test_only_a_row_of_figures_is_a_total(tmp_path):
    for rows, ids in (("Subtotal,1\nTOTAL:,1 item", ["a"]), ("Total,An oil firm", ["a", "Total"])):
        (tmp_path / "g.csv").write_text(f"id,text\na,t\n{rows}")
        assert gcl.load_graph(tmp_path / "g.csv").ids == ids


def test_a_node_that_is_written_as_a_float_keeps_its_edges():
    graph = load([("1.0", "2")], id=["1", "1.0", "2.0"])
    assert graph.pairs.T.tolist() == [[1, 2]]


def test_edges_may_end_at_known_nodes():
    new = pd.DataFrame({"id": ["n"], "text": "t", "neighbours": [["b"]]})
    graph = graph_from_tables(new, None, ReadOptions(), known_ids=["a", "b"])
    assert (graph.ids, graph.pairs.T.tolist()) == (["n", "a", "b"], [[0, 2]])
    pairs = pd.DataFrame({"target": ["a", "a", "n"], "source": ["b", "b", "n"]})
    assert read_pairs(pairs, graph.ids, ReadOptions()).T.tolist() == [[2, 1], [2, 1], [0, 0]]


def test_a_folder_without_edges_names_its_other_tables(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps({"a": {"text": "one"}, "b": {"text": "two"}}))
    (tmp_path / "links.csv").write_text("a,b\n")
    graph = gcl.load_graph(tmp_path)
    assert (graph.ids, graph.num_edges) == (["a", "b"], 0)
    assert "'links.csv'" in describe_reading(graph)
