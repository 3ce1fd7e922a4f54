import csv
import gzip
import io
import zipfile

import networkx as nx
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.data.graph import undirected
from llm4gcl_core.data.reading import files

ROWS = [
    ["id", "text", "label"],
    ["007", 'Café, "au lait"; 1\nsecond line', "NA"],
    ["7", "null", "猫"],
    ["NA", "", ""],
]
EDGES = "source,target\n007,7\n7,007\nNA,NA\n7,NA\n"


def as_text(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def load(folder, nodes=None, edges=EDGES, **options):
    for name, content in (("nodes.csv", nodes), ("edges.csv", edges)):
        if content is not None:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return gcl.load_graph(folder, **options)


def assert_is_the_sample(graph):
    assert graph.ids == ["007", "7", "NA"]
    assert graph.texts == [ROWS[1][1], "null", ""]
    assert graph.class_names == ["NA", "猫"]
    assert graph.labels.tolist() == [0, 1, -1]
    assert graph.pairs.T.tolist() == [[0, 1], [1, 2]]


SAVED = {
    "clean": as_text(),
    "semicolons": as_text(delimiter=";"),
    "tabs": as_text(delimiter="\t"),
    "byte-order mark": "\ufeff" + as_text(quoting=csv.QUOTE_ALL),
    "windows": as_text().replace("\n", "\r\n"),
    "blank rows": as_text([[], ROWS[0], ["", "", ""], *ROWS[1:], []]),
    "title": "Export of May, by Ann\n\n" + as_text(),
    "padded title": as_text([["Text", "", ""], *ROWS]),
    "spaces": as_text([[f" {a} ", b, f" {c}"] for a, b, c in ROWS]),
    "other names": as_text([["Node ID", "CONTENT", "Category"], *ROWS[1:]]),
    "empty columns": as_text([["", *row, "", ""] for row in ROWS]),
    "spaces after quotes": as_text().replace('line",', 'line" ,'),
    "no-break spaces": as_text().replace(" ", "\xa0"),
    "spaces before quotes": as_text().replace('007,"', '007,   "'),
    "some rows padded": as_text([ROWS[0], [*ROWS[1], "", ""], *ROWS[2:]]),
    "comments": "# Made by Ann, in May\n" + as_text() + "# The end\n",
    "two exports joined": as_text([*ROWS, *ROWS]),
    "total": as_text([*ROWS, ["Total", "3", ""]]),
    "unicode text": as_text(delimiter="\t").encode("utf-16"),
    "neo4j": as_text([["code:ID(Item)", "text:string", ":LABEL"], *ROWS[1:]]),
    "decomposed accents": as_text().replace("é", "e\u0301"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_same_graph(tmp_path, how):
    assert_is_the_sample(load(tmp_path, SAVED[how]))


@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "parquet", "xlsx", "tsv.xz", "csv.zip"])
def test_formats(tmp_path, suffix):
    frame, path = pd.DataFrame(ROWS[1:], columns=ROWS[0]), tmp_path / f"nodes.{suffix}"
    if "jsonl" in suffix:
        frame.to_json(path, orient="records", lines=True)
    elif suffix == "parquet":
        frame.to_parquet(path)
    elif suffix == "xlsx":
        frame.to_excel(path, index=False, startrow=2)
    else:
        frame.to_csv(path, sep="\t" if "tsv" in suffix else ",", index=False)
    assert_is_the_sample(load(tmp_path))


@pytest.mark.parametrize(
    "edges",
    [
        "007,7\n7,NA\n",
        "a,b\n007,7\n7,NA",
        "To,w,From\n007,1,7\n7,2,NA",
        "007,7,5\n7,NA,0",
        "007,7,\n7,NA,x\nNA,7,x",
        ",0,1\n0,007,7\n1,7,NA",
        "# From A to B\n# from to\n007   7 \n  7 NA\n",
        "# Nodes: 3, edges: 2\n# FromNodeId\tToNodeId\n007\t7\n7\tNA",
        ":START_ID(Item),:END_ID(Item),:TYPE\n007,7,A\n7,NA,A",
        "source,target\n007,7.0\n7.00E+00,NA",
        "id,neighbours\n7,007;NA\nNA,",
        "source,target\n7,\"['007', 'NA']\"\nNA,[]",
    ],
)
def test_edge_tables_need_no_naming(tmp_path, edges):
    assert_is_the_sample(load(tmp_path, as_text(), edges))


def test_merges_are_counted(tmp_path):
    notes = load(tmp_path, as_text(), EDGES + "7,ghost\n", drop_unknown_edges=True).notes
    counted = [
        notes[k] for k in ("repeated_edges_merged", "self_loops_dropped", "unknown_edges_dropped")
    ]
    assert counted == [1, 1, 1]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (
            as_text([*ROWS, ["7", "other", ""]]),
            EDGES,
            r"line 6: the node id '7' is repeated; line 4",
        ),
        (as_text(), EDGES + "7,ghost\n", r"line 6: no node has the id 'ghost'.*--drop-unknown"),
        ("id,body,summary\n1,a,b\n", "a,b", r"'body' and 'summary'.*--text-column"),
        ("code,text\n1,a\n", "a,b", r"'code', 'text'.*--id-column"),
        ("id,text\n1,a\n2,b,c\n", "a,b", r"line 3: expected 2 cells"),
        ('id,text\n1,"a\n\nb"\n\n2\n', "a,b", r"line 6: expected 2 cells"),
        ("id,text,\n1,a,\n2,b,c\n", "a,b", r"line 3: expected 2 cells"),
        ('id,text\n1,a\n2,"Big" news\n', "a,b", r"line 3: a quotation mark"),
        ('id,text\n1,"a\n2,b\n', "a,b", r"line 2: a quotation mark"),
        ("id,text,split\n1,a,tset\n", "a,b", r"line 2: the split 'tset'"),
        ("id,text\n1,café\n".encode("cp1252"), "a,b", "--encoding"),
        ("id,text\n1,a\n".encode("utf-16-le"), "a,b", "--encoding"),
        ("id,text,label\n1,a,Tea\n2,b,tea.\n", "a,b", r"line 3.*'Tea'.*--exact-labels"),
        ("", "a,b", "is empty"),
    ],
)
def test_errors_name_the_place_and_the_fix(tmp_path, nodes, edges, message):
    with pytest.raises(gcl.InputError, match=message):
        load(tmp_path, nodes, edges)


def test_options_name_and_join_columns(tmp_path):
    nodes = "code;head;rest;kind\n1;Café;crème;x\n".encode("cp1252")
    names = {"id_column": "code", "text_column": ["head", "rest"], "label_column": "kind"}
    graph = load(tmp_path, nodes, "source,target\n", encoding="cp1252", **names)
    assert (graph.texts, graph.class_names, graph.num_edges) == (["Café\ncrème"], ["x"], 0)


@pytest.mark.parametrize("texts", [['"Big" news', '5" nail'], ['"Open', "middle", 'size 5"']])
def test_tab_separated_files_may_leave_quotes_unescaped(tmp_path, texts):
    rows = "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    assert load(tmp_path, f"id\ttext\n{rows}", None).texts == texts


@given(
    st.sampled_from(["id", "№;id", "é;id", "猫;id", "😀;id", '"";id']),
    st.text("aé€“”ß…", min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["cp1252", "cp1251", "mac_roman", "gbk", "utf-16"]),
)
def test_a_named_encoding_never_garbles_unicode(tmp_path_factory, header, text, real, named):
    nodes = f"{header};text\n{'1;' * (1 + header.count(';'))}{text}\n".encode(real)
    assert load(tmp_path_factory.mktemp("graph"), nodes, None, encoding=named).texts == [text]


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis", "utf-16-le", "utf-16-be"])
def test_a_named_encoding_is_used(tmp_path, encoding):
    nodes = "id,text\n1,кот\n".encode(encoding)
    assert load(tmp_path, nodes, None, encoding=encoding).texts == ["кот"]


def test_a_wide_tab_separated_file(tmp_path):
    rows = [[*row, *range(2000)] for row in ROWS]
    assert_is_the_sample(load(tmp_path, as_text(rows, delimiter="\t")))


def test_merged_cells_count_in_each_of_their_rows(tmp_path):
    frame = pd.DataFrame({"label": list("aabbb"), "id": range(5), "text": "t"})
    frame.set_index(["label", "id"]).to_excel(tmp_path / "nodes.xlsx", merge_cells=True)
    assert load(tmp_path, None, None).labels.tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_BYTES", b"1,a\n", "larger than the limit"),
        ("RATIO_APPLIES_FROM", b"1,a\n", "100 times its size"),
        ("MAX_CELL", b"a", "cell or line past the limit"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, content, message):
    monkeypatch.setattr(files, limit, 1000)
    (tmp_path / "nodes.csv.gz").write_bytes(gzip.compress(b"id,text\n" + content * 100_000))
    with pytest.raises(gcl.InputError, match=message):
        load(tmp_path)


def test_a_long_cell_is_refused_in_any_format():
    with pytest.raises(gcl.InputError, match="32 MiB"):
        gcl.load_graph(nodes=pd.DataFrame({"id": [1], "text": ["a" * (32 * 2**20 + 1)]}))


def test_damaged_archives_are_explained(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w"):
        (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"id,text\n1,a\n")[:-9])
    for name, message in (("a.zip", "one file"), ("b.csv.gz", "Cannot read")):
        with pytest.raises(gcl.InputError, match=message):
            gcl.load_graph(nodes=tmp_path / name)


TEXTS = st.text("ab ,;|\t\n\"'猫{}", max_size=12).map(str.strip)


@given(st.lists(TEXTS, min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_any_texts_survive_any_delimiter(tmp_path_factory, texts, delimiter):
    rows = [["id", "text"], *([f"n{i}", text] for i, text in enumerate(texts))]
    folder = tmp_path_factory.mktemp("graph")
    graph = load(folder, as_text(rows, delimiter=delimiter), "a,b")
    gcl.save_graph(graph, folder / "copy")
    assert graph.texts == gcl.load_graph(folder / "copy").texts == texts


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_undirected_is_the_sorted_symmetric_set(pairs):
    expected = sorted({p for a, b in pairs if a != b for p in ((a, b), (b, a))})
    assert list(map(tuple, undirected(torch.tensor(pairs).view(-1, 2).T, 7).T.tolist())) == expected


def test_dataframes_with_numeric_ids():
    nodes = pd.DataFrame({"id": [1, 2], "text": ["a", None], "label": [3.0, None]})
    graph = gcl.load_graph(nodes=nodes, edges=pd.DataFrame([[1.0, 2.0]]))
    assert (graph.ids, graph.texts, graph.class_names) == (["1", "2"], ["a", ""], ["3"])
    assert graph.num_edges == 1


def test_networkx_and_pyg(graph):
    network = nx.DiGraph([("a", "b")])
    nx.set_node_attributes(network, {"a": "one", "b": "two"}, "text")
    assert gcl.load_graph(network).texts == ["one", "two"]
    network.add_edge("b", "a", weight=2.5)
    assert gcl.load_graph(gcl.load_graph(network).to_pyg()).weights.tolist() == [2.5]

    back = gcl.load_graph(graph.to_pyg(torch.ones(90, 2)))
    assert (back.ids, back.texts, back.class_names) == (graph.ids, graph.texts, graph.class_names)
    assert back.labels.equal(graph.labels)
    assert back.edge_index.equal(graph.edge_index)
    assert back.features.shape == (90, 2)
