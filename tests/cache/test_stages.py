import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core import gnp
from llm4gcl_core.cache import clock, fingerprint, stage
from llm4gcl_core.encoders import giant, mix_features
from llm4gcl_core.files import cache_dir
from llm4gcl_core.methods import gbt, graphcl
from tests import made_up

pytestmark = pytest.mark.filterwarnings("error:This step")
SMALL = {"epochs": 2, "hidden": 8}
CELL = """
import torch.nn.functional as F
from llm4gcl_core.methods import Contrastive, Recipe

WEIGHT = 1.0

def spread(z):
    return F.relu(1 - z.std(0)).mean()

class Agree(Contrastive):
    defaults = Recipe(hidden=(8, 8), epochs=3, lr=1e-2, edge_drop=0.5)

    def __init__(self, features, recipe):
        super().__init__(features, recipe)
        self.encoder = recipe.new_encoder(features)

    def loss(self, first, second):
        a, b = self.encoder(first), self.encoder(second)
        return F.mse_loss(a, b) + WEIGHT * spread(a)
"""


@pytest.fixture(autouse=True)
def cached():
    gcl.use_cache()


@pytest.fixture
def x():
    return torch.randn(90, 6, generator=torch.Generator().manual_seed(0))


def entries(*stages):
    folders = [cache_dir() / "stages" / name for name in stages or ["embeddings"]]
    return [sum(not path.suffix for path in folder.glob("*")) for folder in folders]


def in_a_cell(source, **names):
    namespace = {"__name__": "__main__", **names}
    exec(source, namespace)
    return namespace["Agree"]


@pytest.fixture
def added(graph, tiny_bert):
    """Runs two methods on GIANT's features, and returns how many entries each stage gained."""

    def run(graph=graph, model=tiny_bert):
        stages = "fine_tuning", "text_features", "embeddings"
        before = entries(*stages)
        for method in ("gbt", "graphcl"):
            gcl.pretrain(
                graph, gcl.encode_text(graph, "giant", model, max_steps=2), method, **SMALL
            )
        return [now - then for now, then in zip(entries(*stages), before, strict=True)]

    assert run() == [1, 1, 2]
    return run


def test_the_key_covers_texts_edges_and_precision_but_not_labels(added, graph, monkeypatch):
    assert added(replace(graph, labels=graph.labels.roll(1))) == [0, 0, 0]
    assert added(replace(graph, texts=["cat", *graph.texts[1:]])) == [1, 1, 2]
    assert added(graph.with_edges(graph.pairs[:, 1:])) == [1, 1, 2]
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    assert added() == [1, 1, 2]


def test_the_key_covers_a_models_weights(added, tmp_path):
    assert added(model=made_up.model(tmp_path / "model", "bert"))[0] == 1
    assert added(model=made_up.model(tmp_path / "model", "roberta"))[0] == 1


def test_a_change_to_the_package_in_memory_retrains_only_what_runs_it(added, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gbt, "barlow_twins", lambda a, b, _: (a - b).square().mean())
        assert added() == [0, 0, 1]
        patch.setattr(graphcl.GraphCL, "defaults", replace(graphcl.GraphCL.defaults, temperature=9))
        assert added() == [0, 0, 1]
        patch.setattr(giant, "SCALE", 5.0)
        assert added() == [1, 1, 2]
    assert added() == [0, 0, 0]


@pytest.mark.parametrize(
    "edit",
    [
        ("mse_loss", "l1_loss"),
        ("WEIGHT = 1.0", "WEIGHT = 9.0"),
        ("1 - z.std", "z.std"),
        ("=0.5", "=0.1"),
    ],
)
def test_a_method_from_a_cell_is_remembered_until_it_is_edited(graph, x, edit):
    first = gcl.pretrain(graph, x, in_a_cell(CELL))
    assert first.equal(gcl.pretrain(graph, x, in_a_cell(f"# moved down\n{CELL}")))
    assert entries() == [1]
    assert not first.equal(gcl.pretrain(graph, x, in_a_cell(CELL.replace(*edit))))
    with pytest.raises(ZeroDivisionError):
        gcl.pretrain(graph, x, in_a_cell(CELL.replace("return F.mse", "1 / 0; F.mse")))


@pytest.mark.parametrize("how", ["import own\n{}", "{}"])
def test_a_users_module_counts_as_it_is_now(graph, x, tmp_path, monkeypatch, how):
    (tmp_path / "own.py").write_text("WEIGHT = 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own", raising=False)
    source = CELL.replace("+ WEIGHT", "+ own.WEIGHT")
    inside = source.replace("        a, b =", "        import own\n        a, b =")
    method = in_a_cell(how.format(source if "import" in how else inside))
    first = gcl.pretrain(graph, x, method)
    sys.modules["own"].WEIGHT = 9.0
    assert not first.equal(gcl.pretrain(graph, x, method))
    assert entries() == [2]


def test_an_encoder_counts_with_the_values_that_it_names(graph, x):
    from torch_geometric.nn import GraphSAGE

    for width in (4, 6, 4):
        z = gcl.pretrain(graph, x, "bgrl", encoder=lambda n: GraphSAGE(n, width, 2), epochs=2)  # noqa: B023
        assert z.shape[1] == width
    assert entries() == [2]


@pytest.mark.parametrize("line", ["lock.locked()", "__import__('os').environ"])
def test_what_cannot_be_keyed_is_not_cached(graph, x, line):
    source = CELL.replace("        a, b =", f"        {line}\n        a, b =")
    with pytest.warns(UserWarning, match="not cached"):
        gcl.pretrain(graph, x, in_a_cell(source, lock=threading.Lock()))
    assert entries() == [0]


def test_a_method_that_keeps_a_log_runs_every_time(graph, x):
    source = CELL.replace("        a, b =", "        log.append(1)\n        a, b =")
    for log in ([], []):
        gcl.pretrain(graph, x, in_a_cell(source, log=log))
        assert len(log) == 3


def test_every_stage_is_stored_and_gives_what_it_gives_uncached(graph, x, tiny_bert, tiny_t5):
    rows, triples = made_up.questions(6)
    asked = [gnp.Question(r.question, tuple(r.options), 0) for r in rows.itertuples()]
    questions, facts = gnp.QuestionSet("q", asked, asked, asked), gnp.load_knowledge_graph(triples)

    def results():
        yield from (
            gcl.encode_text(graph, k, tiny_bert, max_steps=1) for k in ("shallow", "mlm", "tacl")
        )
        yield from (gcl.pretrain(graph, x, m, **SMALL) for m in ("bgrl", "graphmae", "s2gae"))
        yield mix_features(graph, [x, -x], steps=2)[0]
        yield gcl.evaluate(graph, x, splits=1)["accuracy"]
        yield gcl.evaluate_supervised(graph, x, "gat", splits=1, epochs=2)["accuracy"]
        yield gnp.evaluate(questions, facts, "gnp", tiny_t5, model=tiny_bert)["outcomes"][0]

    cold = [result.tolist() for result in results()]
    stages = (
        "text_features",
        "embeddings",
        "mix_features",
        "probed",
        "supervised_predictions",
        "answers",
    )
    assert entries(*stages) == [4, 3, 1, 1, 1, 1]
    written = {path: path.stat().st_mtime_ns for path in cache_dir().glob("stages/*/*[!k]")}
    assert cold == [result.tolist() for result in results()]
    assert written == {path: path.stat().st_mtime_ns for path in cache_dir().glob("stages/*/*[!k]")}
    gcl.use_cache(False)
    assert cold == [result.tolist() for result in results()]


def test_another_process_has_the_same_keys():
    from llm4gcl_core.encoders.fit import encode_text
    from llm4gcl_core.methods import pretrain

    program = "import llm4gcl_core as g, llm4gcl_core.cache as c"
    program += "; print(c.fingerprint([g.pretrain, g.encode_text]))"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == fingerprint([pretrain, encode_text])


def test_a_script_leaves_the_cache_off():
    program = "from llm4gcl_core.cache.stages import state; raise SystemExit(state.on)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@stage()
def slow(seconds):
    time.sleep(seconds)
    return torch.full((100,), seconds)


def test_a_damaged_entry_is_computed_again_and_a_whole_one_keeps_its_time():
    slow(0.25)
    (path,) = cache_dir().glob("stages/slow/*[!k]")
    content = path.read_bytes()
    for damaged in (b"", content[:-9], content.replace(b"\x00\x00\x80>", b"\x00\x00\x00?")):
        assert damaged != content
        path.write_bytes(damaged)
        assert slow(0.25).tolist() == [0.25] * 100
    start = clock()
    slow(0.25)
    assert clock() - start >= 0.25
