from dataclasses import replace

import pytest
import torch
from torch_geometric.nn import GraphSAGE, SAGEConv

import llm4gcl_core as gcl
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.methods.registry import CONTROLS, METHODS
from llm4gcl_core.methods.supervised import SUPERVISED, supervised_predictions
from tests import made_up

SMALL = {"epochs": 5, "hidden": (18, 10)}


@pytest.fixture(scope="module")
def x(graph):
    return gcl.encode_text(graph, "shallow")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", METHODS)
def test_training_finds_classes_that_its_initial_weights_do_not(method, precision, monkeypatch):
    """The classes lie in 3 of 200 features. A narrow random encoder keeps little of them."""
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    graph = made_up.graph(600)
    noise = torch.randn(600, 200, generator=torch.Generator().manual_seed(0))
    x = noise + 3 * torch.nn.functional.one_hot(graph.labels, 200)

    def accuracy(**training):
        z = gcl.pretrain(graph, x, method, hidden=(16, 4), **training)
        return gcl.evaluate(graph, z, splits=2)["accuracy"].mean()

    assert (
        accuracy(epochs=150 if method == "graphmae" else 60, lr=1e-2)
        > accuracy(epochs=1, lr=1e-9) + 10
    )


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
    def predict(graph):
        settings = replace(SUPERVISED[method].defaults, epochs=50)
        return supervised_predictions(graph, x, SUPERVISED[method], settings, splits, 0)

    splits = make_splits(graph, 5, 2)
    unseen = ~torch.isin(torch.arange(90), torch.cat([splits.train, splits.val], dim=1))
    assert predict(graph).equal(predict(replace(graph, labels=graph.labels.masked_fill(unseen, 0))))
    trained, untrained = (
        gcl.evaluate_supervised(graph, x, method, 5, 2, epochs=50, lr=lr)["accuracy"].mean()
        for lr in (None, 1e-9)
    )
    assert trained > 80 > 60 > untrained


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "brgl"}, "Unknown method 'brgl'. Choose from: alone, bgrl"),
        ({"epoch": 3}, "Unknown setting 'epoch'"),
        ({"epochs": 0}, "at least 1"),
        ({"seed": -1}, "seed must be"),
        ({"temperature": 0, "method": "graphcl"}, "temperature must be a number above 0"),
        ({"temperature": 0.2}, "Unknown setting 'temperature'.*momentum"),
        ({"method": dict}, "a subclass of Method"),
        ({"encoder": SAGEConv(4, 4)}, "a function from the number of features"),
        ({"x": torch.ones(3, 4)}, "90 nodes"),
        ({"x": torch.full((90, 4), torch.nan)}, "NaN"),
        ({"lr": 1e30, "method": "graphcl", **SMALL}, "loss is nan|collapsed"),
        ({"hidden": (10**9, 10**9)}, "needs about .* GB.*smaller widths"),
    ],
)
def test_clear_errors(graph, x, options, message):
    with pytest.raises((gcl.InputError, gcl.RunError), match=message):
        gcl.pretrain(graph, **{"x": x, **options})


@pytest.mark.parametrize("method", METHODS)
def test_no_method_ignores_a_setting(graph, x, method):
    small = {"epochs": 10, "hidden": (16, 8)}
    usual = gcl.pretrain(graph, x, method, **small)
    for name, default in vars(METHODS[method].defaults).items():
        if name not in ("encoder", *small):
            value = 2 if isinstance(default, int) else 0.35
            assert not usual.equal(gcl.pretrain(graph, x, method, **small, **{name: value})), name


def test_collapse_is_an_error(graph):
    with pytest.raises(gcl.RunError, match="collapsed"):
        gcl.pretrain(graph.with_edges(torch.empty(2, 0)), torch.ones(90, 4), "graphmae", **SMALL)


def sage(features):
    return GraphSAGE(features, 24, 2, out_channels=12)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", [*METHODS, "untrained"])
def test_any_geometric_encoder(graph, x, method, precision, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    z = gcl.pretrain(graph, x, method, encoder=sage, epochs=3)
    assert z.shape == (90, 12)
    assert z.equal(gcl.pretrain(graph, x, method, encoder=sage, epochs=3))
    assert z.equal(gcl.pretrain(graph, x, method, encoder=sage, epochs=4)) == (method in CONTROLS)


def test_a_geometric_encoder_gets_masked_features_and_edges_in_both_directions(graph):
    seen = []

    class Spy(SAGEConv):
        def forward(self, x, edge_index):
            seen.append((x, set(map(tuple, edge_index.T.tolist()))))
            return super().forward(x, edge_index)

    drops = {"edge_drop": 0.5, "feature_drop": 0.3}
    gcl.pretrain(graph, torch.rand(90, 400), "gbt", encoder=lambda n: Spy(-1, 8), epochs=1, **drops)
    *_, first, second, last = seen
    for features, edges in (first, second):
        assert (features == 0).all(0).float().mean() == pytest.approx(0.3, abs=0.08)
        assert len(edges) == pytest.approx(graph.num_edges, rel=0.25)
        assert edges == {(b, a) for a, b in edges} < last[1]
    assert first[1] != second[1]
    assert last[0].all()
    assert last[1] == set(map(tuple, graph.edge_index.T.tolist()))


def test_an_encoder_is_never_ignored(graph, x):
    class Own(METHODS["gbt"]):
        def __init__(self, features, recipe):
            super().__init__(features, replace(recipe, encoder=None))

    with pytest.raises(gcl.InputError, match="would ignore"):
        gcl.pretrain(graph, x, Own, encoder=sage)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", METHODS)
def test_features_so_few_that_masking_could_drop_them_all(graph, method, precision, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    x = torch.randn(graph.num_nodes, 2, generator=torch.Generator().manual_seed(0))
    assert gcl.pretrain(graph, x, method, feature_drop=0.9, **SMALL).isfinite().all()
