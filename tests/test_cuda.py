"""A CUDA device against the CPU in float32. Both get the same random draws, so they must agree."""

import json
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core import gnp
from llm4gcl_core.gnp.variants import VARIANTS
from llm4gcl_core.llm import Request
from llm4gcl_core.methods.controls import CONTROLS
from llm4gcl_core.methods.registry import METHODS
from llm4gcl_core.methods.supervised import SUPERVISED
from tests import made_up
from tests.families import FAMILIES, MASKED, tiny_model

pytestmark = pytest.mark.cuda
DEVICE = "cuda"
# The error allowed, as a share of how much the reference varies.
TOLERANCES = {"float32": 0.005, "bfloat16": 0.1}
# Each device has its own dropout kernel, which cannot be given the other's draws.
NO_DROPOUT = {
    "graphmae": {"feature_drop": 0.0, "attention_dropout": 0.0},
    "s2gae": {"dropout": 0.0},
}


def drawn_on_the_cpu(draw, *arguments, device=None, **options):
    if arguments and torch.is_tensor(like := arguments[0]):
        device, arguments = device or like.device, (like.cpu(), *arguments[1:])
    return draw(*arguments, **options).to(device or "cpu")


@pytest.fixture(params=TOLERANCES)
def precision(request):
    return request.param


@pytest.fixture
def on_both(precision, monkeypatch, tmp_path):
    """Runs a function on the CPU, then on the device. Neither sees what the other stored."""
    for name in ("rand", "rand_like", "randint", "randint_like", "randperm"):
        monkeypatch.setattr(torch, name, partial(drawn_on_the_cpu, getattr(torch, name)))

    def run(work):
        reference = work()
        monkeypatch.setenv("LLM4GCL_DEVICE", DEVICE)
        monkeypatch.setenv("LLM4GCL_PRECISION", precision)
        monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / "device"))
        return reference, work()

    return run


@pytest.fixture
def agree(on_both, precision):
    def check(work):
        reference, found = (torch.as_tensor(result) for result in on_both(work))
        assert found.device.type == "cpu"
        error = (found - reference).norm() / (reference - reference.mean(0)).norm()
        assert error < TOLERANCES[precision]

    return check


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_encoders(agree, graph, tmp_path, family):
    model = tiny_model(tmp_path / "model", family)
    agree(lambda: gcl.encode_text(graph, "fix", model))


@pytest.mark.parametrize("features", ["mlm", "tacl", "giant"])
@pytest.mark.parametrize("family", MASKED)
def test_fine_tunings(agree, graph, tmp_path, family, features):
    model = tiny_model(tmp_path / "model", family)
    agree(lambda: gcl.encode_text(graph, features, model, epochs=4, lr=1e-3))


@pytest.mark.parametrize("method", [*METHODS, *CONTROLS])
def test_graph_methods(agree, graph, method):
    x = gcl.encode_text(graph, "shallow")
    agree(lambda: gcl.pretrain(graph, x, method, epochs=5, hidden=64, **NO_DROPOUT.get(method, {})))


def test_the_probe(on_both):
    graph = made_up.graph(900)
    x = gcl.encode_text(graph, "shallow")
    reference, found = on_both(lambda: gcl.evaluate(graph, x)["accuracy"].mean())
    assert found == pytest.approx(reference, abs=0.1)


@pytest.mark.parametrize("baseline", SUPERVISED)
def test_supervised_baselines(on_both, baseline):
    graph = made_up.graph(900)
    x = gcl.encode_text(graph, "shallow")

    def accuracy():
        scores = gcl.evaluate_supervised(graph, x, baseline, epochs=20, dropout=0.0)
        return scores["accuracy"].mean()

    reference, found = on_both(accuracy)
    assert found == pytest.approx(reference, abs=0.5)


@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_local_llms(on_both, precision, hub, name):
    def ask():
        llm = gcl.load_llm(f"local:{hub(name)}", max_tokens=2)
        asked = [
            Request(f"Is a {word} an animal?", choices=("yes", "no")) for word in made_up.WORDS
        ]
        *scored, written = llm.ask([*asked, Request("What is the capital of France?")])
        return torch.tensor([json.loads(answer.text) for answer in scored]), written.text

    (reference, reference_text), (found, text) = on_both(ask)
    assert text == reference_text
    assert (found - reference).abs().max() < (1e-3 if precision == "float32" else 0.05)


def test_embed(on_both, precision, graph, tiny_bert):
    """By the nodes' similarities, as the signs of the topics are arbitrary."""
    vectors = on_both(lambda: F.normalize(torch.as_tensor(gcl.embed(graph, model=tiny_bert))))
    reference, found = (z @ z.T for z in vectors)
    assert (found - reference).norm() / reference.norm() < TOLERANCES[precision]


def test_classify(on_both, graph, tiny_bert, server):
    def labels():
        known = {graph.ids[n]: graph.class_names[graph.labels[n]] for n in range(30)}
        llm = gcl.load_llm("m", server.url)
        return gcl.classify(graph, llm, budget=0, known=known, model=tiny_bert)["label"]

    reference, found = on_both(labels)
    assert (found != reference).sum() <= 1


@pytest.mark.parametrize("method", VARIANTS)
def test_gnp(on_both, precision, tiny_bert, tiny_t5, method, monkeypatch):
    monkeypatch.setattr("llm4gcl_core.gnp.fitting.MIN_GRAPH_STEPS", 2)
    rows, triples = made_up.questions(12)
    questions = [
        gnp.Question(row.question, tuple(row.options), row.options.index(row.answer))
        for row in rows.itertuples()
    ]

    def scores():
        retriever = gnp.Retriever(gnp.load_knowledge_graph(triples), tiny_bert)
        model = gnp.Answerer(retriever, method, tiny_t5, batch_size=8)
        model.train(questions)
        return model.scores(questions)

    reference, found = on_both(scores)
    assert (found - reference).abs().max() < (1e-3 if precision == "float32" else 0.03)
