import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import pairwise

import pytest

import llm4gcl_core as gcl
from llm4gcl_core.data import hpo
from llm4gcl_core.data.downloads import Download
from tests import layouts


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("LLM4GCL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def test_symptoms():
    graph = gcl.load_graph("symptoms")
    assert graph.degrees.min() >= 3
    assert graph.labels.bincount().min() >= 80
    assert 0.6 < graph.homophily() < 0.66
    seizure = graph.ids.index("HP:0001250")
    assert graph.texts[seizure].startswith(f"Seizure. {hpo.terms()['HP:0001250'].definition[:20]}")
    assert graph.class_names[graph.labels[seizure]] == "nervous system"


@pytest.mark.parametrize(
    ("name", "edges", "homophily"),
    [
        ("cora", 5278, 0.8),
        ("citeseer", 4225, 0.7),
        ("m10", 5688, 0.7),
        ("facebook", 170823, 0.8),
        ("arxiv_titles", 303379, 0.6),
    ],
)
def test_real_files(downloaded, name, edges, homophily):
    graph = gcl.load_graph(downloaded(name))
    assert graph.num_edges == edges
    assert graph.homophily() > homophily  # so ids, labels and edges line up


def test_cora_drops_abstracts_that_repeat_the_previous_row(downloaded):
    texts = gcl.load_graph(downloaded("cora")).texts
    assert not [a for a, b in pairwise(texts) if len(a) > 300 and a[-200:] == b[-200:]]


@pytest.mark.parametrize("name", layouts.PAPER_SETS)
def test_the_papers_layouts(downloads, monkeypatch, name):
    layouts.install_graphs(downloads)
    layouts.accept_made_up_graphs(monkeypatch.setattr, monkeypatch.setitem)
    graph = gcl.load_graph(name)
    assert all(map(str.endswith, graph.texts, layouts.NODES.text))
    assert set(map(tuple, graph.pairs.T.tolist())) == {tuple(sorted(p)) for p in layouts.PAIRS}
    first = {"pubmed": "Experimental diabetes mellitus", "arxiv": "Numerical Analysis"}
    assert graph.class_names[graph.labels[3]] == first.get(name, "animals")
    assert (graph.split is not None) == (name == "arxiv")
    assert graph.shots == (20 if name in first else 300)


def test_arxiv_texts_may_be_a_plain_table(downloads, monkeypatch):
    layouts.ogb(downloads / "arxiv", as_tar=False)
    layouts.accept_made_up_graphs(monkeypatch.setattr, monkeypatch.setitem)
    assert gcl.load_graph("arxiv").texts[0] == f'"Title. {layouts.NODES.text[0]}'


def test_other_counts_than_the_published_ones_are_an_error(downloads):
    layouts.install_graphs(downloads)
    with pytest.raises(gcl.RunError, match="expected 41551 nodes, found 60"):
        gcl.load_graph("history")


def test_downloads_are_checked_and_failures_say_where_to_put_the_file(tmp_path, downloads):
    (tmp_path / "a.txt").write_bytes(b"abc")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/a.txt"
        with pytest.raises(gcl.RunError, match="wrong checksum"):
            Download("set", url, "0" * 64).fetch()
        assert not list((downloads / "set").iterdir())
        good = Download("set", url, hashlib.sha256(b"abc").hexdigest())
        assert good.fetch().read_bytes() == b"abc"
        web.shutdown()
    assert (
        Download("set", url, git_blob="f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f").fetch()
        == good.fetch()
    )
    with pytest.raises(gcl.RunError) as failure:
        Download("other", url).fetch()
    assert url in str(failure.value)
    assert str(downloads / "other" / "a.txt") in str(failure.value)
