import pandas as pd
import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core.files import cache_dir
from llm4gcl_core.study import Trial, cache


def entries():
    stages = ("encoders", "features", "embeddings")
    return [len(list((cache_dir() / "stages" / stage).glob("*/seconds"))) for stage in stages]


@pytest.fixture
def added(study, folder):
    """Runs two methods on TACL, and returns how many entries each stage gained."""

    def run(**changes):
        before = entries()
        study(**changes).run(Trial(str(folder), method, "tacl") for method in ("gbt", "bgrl"))
        return [now - then for now, then in zip(entries(), before, strict=True)]

    assert run() == [1, 1, 2]
    return run


def edit(path, column, change):
    table = pd.read_csv(path)
    table.assign(**{column: change(table[column])}).to_csv(path, index=False)


def test_nothing_is_computed_twice_and_labels_do_not_count(added, folder):
    assert added() == [0, 0, 0]
    edit(folder / "nodes.csv", "label", lambda labels: labels[::-1].to_numpy())
    assert added() == [0, 0, 0]


def test_one_text_one_edge_or_the_precision_changes_the_key(added, folder, monkeypatch):
    edit(folder / "nodes.csv", "text", lambda texts: texts.mask(texts.index == 4, "cat"))
    assert added() == [1, 1, 2]
    edit(folder / "edges.csv", "target", lambda ends: ends.mask(ends.index == 0, "n1"))
    assert added() == [1, 1, 2]
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    assert added() == [1, 1, 2]


def test_editing_a_loss_retrains_and_keeps_the_fine_tuning(added, monkeypatch):
    edited = cache._IMPORTED | {"methods/gbt.py": "edited"}
    monkeypatch.setattr(cache, "_source_hashes", lambda: edited)
    with pytest.raises(gcl.RunError, match="Restart the kernel"):
        added()
    monkeypatch.setattr(cache, "_IMPORTED", edited)
    assert added() == [0, 0, 2]


def test_an_interrupted_stage_leaves_nothing_and_a_damaged_one_is_redone():
    def interrupted(folder):
        folder.mkdir()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached_folder("test", "key", interrupted)
    assert not [path for path in (cache_dir() / "stages/test").iterdir() if path.is_dir()]

    def compute():
        return {"x": torch.ones(2)}

    cache.cached("test", [], 1, compute)
    next(cache_dir().rglob("tensors")).write_bytes(b"")
    assert cache.cached("test", [], 1, compute)[0]["x"].tolist() == [1, 1]


def test_a_trial_scores_as_the_public_functions_do(study, folder):
    graph = gcl.load_graph(folder)
    z = gcl.pretrain(graph, gcl.encode_text(graph, "shallow"), "gbt", epochs=2, hidden=(8, 8))
    expected = gcl.evaluate(graph, z, splits=2)
    pd.testing.assert_frame_equal(
        study().run([Trial(str(folder), "gbt")])[expected.columns], expected
    )


@pytest.mark.parametrize("method", ["gcn", "graphmae", "embed"])
def test_a_view_that_would_be_ignored_is_refused_before_any_request(study, folder, server, method):
    with pytest.raises(gcl.InputError, match="cannot use an LLM's view"):
        study(llm="m", base_url=server.url).run([Trial(str(folder), method, "fix", prompt="idr")])
    assert not server.requests
