from dataclasses import replace

import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.methods.registry import CONTROLS, METHODS
from llm4gcl_core.methods.supervised import supervised_predictions
from llm4gcl_core.methods.train import make_recipe, train
from llm4gcl_core.methods.views import View

SMALL = {"epochs": 5, "hidden": (18, 10)}


@pytest.fixture(scope="module")
def x(graph):
    return gcl.encode_text(graph, "shallow")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", METHODS)
def test_training_lowers_the_loss_and_keeps_the_classes(graph, x, method, precision, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    torch.manual_seed(0)
    view = View.of(graph, x)
    model = METHODS[method](view.width, make_recipe(method, epochs=100, hidden=32, lr=5e-3))
    losses = list(train(model, view, view))
    assert sum(losses[-5:]) < 0.97 * sum(losses[:5])
    z = gcl.pretrain(graph, x, method, epochs=20, hidden=32)
    assert z.dtype == torch.float32
    assert gcl.evaluate(graph, z, shots=5, splits=3)["accuracy"].mean() > 70


@pytest.mark.parametrize("method", [*METHODS, *CONTROLS])
def test_embeddings_depend_on_the_seed_and_not_on_labels(graph, x, method):
    state = torch.get_rng_state()
    z = gcl.pretrain(graph, x, method, **SMALL)
    assert torch.get_rng_state().equal(state)
    assert z.equal(gcl.pretrain(replace(graph, labels=graph.labels.roll(1)), x, method, **SMALL))
    assert z.equal(gcl.pretrain(graph, x, method, seed=1, **SMALL)) == (
        method in ("alone", "smoothed")
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_graph_without_edges(graph, x, method):
    assert gcl.pretrain(graph.with_edges(torch.empty(2, 0)), x, method, **SMALL).isfinite().all()


@pytest.mark.parametrize("method", ["graphcl", "bgrl", "gbt"])
def test_the_second_views_added_edges_and_features_reach_the_encoder(graph, x, method):
    def embed(*view):
        return gcl.pretrain(graph, x, method, second_view=view, masking=False, **SMALL)

    added = graph.with_edges(torch.cat([graph.pairs, torch.tensor([[0], [1]])], dim=1))
    assert added.num_edges == graph.num_edges + 1
    assert not embed(graph, x).equal(embed(added, x))
    assert not embed(graph, x).equal(embed(graph, x.roll(1, 0)))


@pytest.mark.parametrize("method", ["gcn", "gat"])
def test_supervised_baselines_learn_and_never_read_test_labels(graph, x, method):
    splits = make_splits(graph, 5, 2)
    guesses = supervised_predictions(graph, x, method, splits, 0, epochs=50)
    assert (guesses == graph.labels).float().mean() > 0.8
    unseen = ~torch.isin(torch.arange(90), torch.cat([splits.train, splits.val], dim=1))
    blind = replace(graph, labels=graph.labels.masked_fill(unseen, 0))
    assert guesses.equal(supervised_predictions(blind, x, method, splits, 0, epochs=50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "brgl"}, "Unknown method 'brgl'. Choose from: alone, bgrl"),
        ({"epoch": 3}, "Unknown setting 'epoch'"),
        ({"epochs": 0}, "at least 1"),
        ({"x": torch.ones(3, 4)}, "90 nodes"),
        ({"x": torch.full((90, 4), torch.nan)}, "NaN"),
        ({"lr": 1e30, "method": "graphcl", **SMALL}, "loss is nan|collapsed"),
        ({"hidden": (10**9, 10**9)}, "needs about .* GB.*smaller widths"),
    ],
)
def test_clear_errors(graph, x, options, message):
    with pytest.raises((gcl.InputError, gcl.RunError), match=message):
        gcl.pretrain(graph, **{"x": x, **options})


@pytest.mark.parametrize("setting", ["edge_drop", "feature_drop"])
@pytest.mark.parametrize("method", METHODS)
def test_no_method_ignores_a_setting(graph, x, method, setting):
    usual, changed = (
        gcl.pretrain(graph, x, method, **SMALL, **more) for more in ({}, {setting: 0.9})
    )
    assert not usual.equal(changed)


def test_collapse_is_an_error(graph):
    with pytest.raises(gcl.RunError, match="collapsed"):
        gcl.pretrain(graph.with_edges(torch.empty(2, 0)), torch.ones(90, 4), "graphmae", **SMALL)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", [*METHODS, *CONTROLS])
def test_cuda_scores_as_the_cpu_does(graph, x, method, precision, monkeypatch):
    def accuracy():
        return gcl.evaluate(graph, gcl.pretrain(graph, x, method, epochs=30, hidden=64), 10)[
            "accuracy"
        ].mean()

    on_cpu = accuracy()
    monkeypatch.setenv("LLM4GCL_DEVICE", "cuda")
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    assert accuracy() == pytest.approx(on_cpu, abs=8)
