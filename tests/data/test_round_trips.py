"""Any graph, written by other libraries in each format, is read back as it was."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.data import output
from llm4gcl_core.data.vectors import vectors_for

IDS = ["007", "7", "7.0", "1.10", "NA", "a b", "a,b", "it's", 'say "x"', "#ai", "猫", "text", "[1]"]
TEXTS = st.text("ab ,;|\t\n\"'猫{}#\\", max_size=12).map(lambda text: f"t{text}".strip())


@st.composite
def graphs(draw):
    """A table of nodes, and one of weighted edges without repeats."""
    ids = draw(st.lists(st.sampled_from(IDS), min_size=2, max_size=8, unique=True))
    labels = st.sampled_from(["", "a", "b, c", "0"])
    nodes = [{"id": node, "text": draw(TEXTS), "label": draw(labels)} for node in ids]
    pair = st.lists(st.sampled_from(ids), min_size=2, max_size=2, unique=True)
    pairs = draw(st.lists(pair, min_size=1, max_size=10, unique_by=frozenset))
    edges = [{"source": a, "target": b, "weight": draw(st.integers(1, 99)) / 8} for a, b in pairs]
    return pd.DataFrame(nodes), pd.DataFrame(edges)


def assert_same(graph, nodes, edges, weighted=True):
    labels = [[*graph.class_names, ""][label] for label in graph.labels.tolist()]
    assert [graph.ids, graph.texts, labels] == nodes.to_numpy().T.tolist()
    ends = [frozenset(graph.ids[node] for node in pair) for pair in graph.pairs.T.tolist()]
    expected = {frozenset((a, b)): weight for a, b, weight in edges.to_numpy()}
    assert set(ends) == set(expected)
    if weighted:
        assert graph.weights.tolist() == [expected[pair] for pair in ends]


WRITERS = {
    "csv": lambda table, path: table.to_csv(path),
    "csv.zip": lambda table, path: table.to_csv(path, sep=";", index=False),
    "tsv.xz": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "txt": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    **{
        f"{orient}.json": lambda table, path, orient=orient: table.to_json(path, orient=orient)
        for orient in ("columns", "records", "split", "index", "table")
    },
    "lists.json": lambda table, path: path.write_text(json.dumps(table.to_dict("list"))),
}


@pytest.mark.parametrize("ending", WRITERS)
@settings(max_examples=8)
@given(graphs())
def test_two_tables_and_one(tmp_path_factory, ending, tables):
    (nodes, edges), folder = tables, tmp_path_factory.mktemp("graph")
    lists = [edges["target"][edges["source"] == node].tolist() for node in nodes["id"]]
    for stem, table in (
        ("nodes", nodes),
        ("edges", edges),
        ("all", nodes.assign(neighbours=lists)),
    ):
        WRITERS[ending](table, folder / f"{stem}.{ending}")
    assert_same(gcl.load_graph(folder), nodes, edges)
    assert_same(gcl.load_graph(folder / f"all.{ending}"), nodes, edges, weighted=False)


@settings(max_examples=10)
@given(graphs())
def test_whole_graphs(tmp_path_factory, tables):
    (nodes, edges), folder = tables, tmp_path_factory.mktemp("graph")
    network = nx.DiGraph()
    network.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    network.add_weighted_edges_from(edges.to_numpy())
    nx.write_graphml(network, folder / "g.graphml.gz")
    for key in ("links", "edges"):
        (folder / f"{key}.json").write_text(json.dumps(nx.node_link_data(network, edges=key)))
    with pd.ExcelWriter(folder / "g.xlsx") as book:
        edges.to_excel(book, sheet_name="Edges", index=False)
        nodes.to_excel(book, sheet_name="Nodes", index=False)
    graph = gcl.load_graph(network)
    gcl.save_graph(graph, folder / "saved")
    for source in (network, graph.to_pyg(), *folder.iterdir()):
        assert_same(gcl.load_graph(source), nodes, edges)


def test_node_link_json_may_link_by_position(tmp_path):
    document = {"nodes": [{"text": "a"}, {"text": "b"}], "links": [{"source": 1, "target": 0}]}
    (tmp_path / "d3.json").write_text(json.dumps(document))
    assert gcl.load_graph(tmp_path / "d3.json").num_edges == 1


def test_saved_labels_are_not_doubted_again(tmp_path):
    nodes = pd.DataFrame({"id": range(6), "text": "t", "label": [*"aAbcd", "a;b"]})
    gcl.save_graph(gcl.load_graph(nodes=nodes, exact_labels=True), tmp_path / "saved")
    assert len(gcl.load_graph(tmp_path / "saved").class_names) == 6


@pytest.fixture
def embedded():
    graph = gcl.load_graph(nodes=pd.DataFrame({"id": [*IDS, "=1", "'=1"], "text": "t"}))
    return graph, torch.randn(graph.num_nodes, 12, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["z.csv", "z.parquet", "z.npz"])
def test_vectors_come_back_by_id(tmp_path, embedded, name):
    graph, z = embedded
    output.write_vectors(graph.ids[::-1], z.numpy()[::-1], tmp_path / name)
    assert vectors_for(graph, tmp_path / name).equal(z)
    assert vectors_for(graph.subgraph(torch.tensor([3, 1])), str(tmp_path / name)).equal(z[[3, 1]])


def test_a_sorted_copy_scores_the_same(tmp_path, graph):
    z = gcl.encode_text(graph, "shallow")
    output.write_vectors(graph.ids, z.numpy(), tmp_path / "z.parquet")
    copy = pd.read_parquet(tmp_path / "z.parquet").sort_values("z0")
    assert gcl.evaluate(graph, copy, shots=5).equals(gcl.evaluate(graph, z, shots=5))


def test_vectors_in_a_dataframe(embedded):
    graph, z = embedded
    frame = pd.DataFrame(z.numpy(), graph.ids).sort_index()
    listed = pd.DataFrame({"id": frame.index, "vector": list(frame.to_numpy())})
    for given_as in (frame, frame.add_prefix("z").assign(label=1).iloc[:, ::-1], listed):
        assert vectors_for(graph, given_as).equal(z)
    for wrong, message in (
        (frame.reset_index(drop=True), "named 'id'"),
        (frame.drop("007"), "no vector for the node '007'"),
        (pd.concat([frame, frame[:1] + 1]), "is repeated"),
        (frame.assign(z12=np.nan), "row 1: .* not a finite number"),
    ):
        with pytest.raises(gcl.InputError, match=message):
            vectors_for(graph, wrong)


def test_any_table_can_be_written_to_a_workbook(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SHEET_ROWS", 2)
    labels = ["fru\x0bit", "a\x00\x1bb", "_x000B_", "=1+1", "#N/A"]
    output.write_table(pd.DataFrame({"label": labels}), tmp_path / "out.xlsx")
    sheets = pd.read_excel(tmp_path / "out.xlsx", None, engine="calamine", na_filter=False)
    assert pd.concat(sheets)["label"].tolist() == labels


@pytest.mark.parametrize("name", ["file/out.csv", "x" * 300 + ".csv"])
def test_a_path_that_cannot_be_written_is_refused_before_the_work(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(gcl.InputError, match="Cannot write"):
        output.check_output(tmp_path / name, output.TABLE_FORMATS)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
