import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import f1_score

import llm4gcl_core as gcl
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.evaluation import probe
from llm4gcl_core.evaluation.paired import estimate
from llm4gcl_core.evaluation.scores import score
from tests import made_up


@pytest.fixture
def z(graph):
    torch.manual_seed(0)
    return F.one_hot(graph.labels, 8) + 0.7 * torch.randn(90, 8)


def test_the_batched_probe_is_a_loop_of_linear_layers(graph, z):
    splits, x = make_splits(graph, 5, 2), probe.standardised(z)
    for train, val, _, ours in zip(
        *splits, probe.probe_predictions(z, graph.labels, splits, 3), strict=True
    ):
        candidates = []
        for order, decay in enumerate(probe.WEIGHT_DECAYS):
            layer = torch.nn.Linear(8, 3)
            torch.nn.utils.vector_to_parameters(torch.zeros(27), layer.parameters())
            optimiser = torch.optim.Adam(layer.parameters(), probe.LR, weight_decay=decay)
            for epoch in range(1, probe.EPOCHS + 1):
                optimiser.zero_grad()
                F.cross_entropy(layer(x[train]), graph.labels[train]).backward()
                optimiser.step()
                if epoch % probe.VALIDATE_EVERY == 0:
                    guess = layer(x).argmax(1)
                    candidates.append(
                        (int((guess == graph.labels)[val].sum()), epoch, -order, guess)
                    )
        assert (max(candidates)[-1] == ours).float().mean() > 0.97


def test_sparse_features_get_the_dense_probes_guesses(monkeypatch):
    draw = torch.Generator().manual_seed(0)
    x = 7 * torch.rand(900, 100, generator=draw) * (torch.rand(900, 100, generator=draw) < 0.04)
    graph = made_up.graph(900)
    labels = (x @ torch.randn(100, 3, generator=draw)).argmax(1)
    splits = make_splits(graph, 100, 2)
    with monkeypatch.context() as only_sparse:
        only_sparse.setattr(probe.DenseRows, "logits", None)
        sparse = probe.probe_predictions(x, labels, splits, 3)
    monkeypatch.setattr(probe, "is_sparse", lambda x: False)
    assert (sparse == probe.probe_predictions(x, labels, splits, 3)).float().mean() > 0.995


def test_the_probe_ignores_scale_and_test_labels(graph, z):
    pd.testing.assert_frame_equal(gcl.evaluate(graph, z), gcl.evaluate(graph, z * 2.0**-40))
    splits = make_splits(graph, 5, 1)
    blind = graph.labels.index_fill(0, splits.test[0], 0)
    assert probe.probe_predictions(z, blind, splits, 3).equal(
        probe.probe_predictions(z, graph.labels, splits, 3)
    )


def test_scores(graph, z):
    splits, guess = make_splits(graph, 5, 1), z[:, :4].argmax(1)
    row, test = score(graph.labels, splits, guess[None]).iloc[0], splits.test[0]
    assert row.macro_f1 == pytest.approx(
        100 * f1_score(graph.labels[test], guess[test], average="macro")
    )
    assert row.accuracy == pytest.approx(100 * np.nanmean(row.outcomes.astype(float)))


def rows(outcomes_by_seed, splits=1):
    return pd.DataFrame(
        {"seed": seed, "split": split, "outcomes": np.asarray(outcomes, dtype=float)}
        for seed, outcomes in enumerate(outcomes_by_seed)
        for split in range(splits)
    )


def test_repeating_the_same_test_nodes_does_not_narrow_the_interval():
    outcomes = np.arange(400) % 2
    for copies in (rows([outcomes]), rows([outcomes] * 5, splits=10)):
        assert estimate(copies).interval == pytest.approx((45.1, 54.9), abs=0.6)


def test_pairing_finds_a_small_steady_lead_and_seeds_can_hide_one():
    nodes = np.arange(1000)
    base, steady = estimate(rows([nodes < 500] * 3)), estimate(rows([nodes < 515] * 3))
    erratic = estimate(rows([nodes < 400, nodes < 515, nodes < 630]))
    verdicts = [(steady - base).verdict(), (base - steady).verdict(), (erratic - base).verdict()]
    assert verdicts == ["supported", "contradicted", "inconclusive"]
