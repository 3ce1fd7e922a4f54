"""Each fast piece against a plain reference: values and gradients."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import APPNP, GATConv, GCNConv

import llm4gcl_core as gcl
from llm4gcl_core.maths.edges import Edges
from llm4gcl_core.maths.sparse import Sparse
from llm4gcl_core.methods import layers
from llm4gcl_core.methods.bgrl import BGRL
from llm4gcl_core.methods.gbt import barlow_twins
from llm4gcl_core.methods.graphmae import GraphMAE
from llm4gcl_core.methods.info_nce import info_nce
from llm4gcl_core.methods.s2gae import S2GAE
from llm4gcl_core.methods.views import View


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random(*shape):
    return torch.randn(*shape, requires_grad=True)


def assert_same(ours, reference, inputs):
    torch.testing.assert_close(ours, reference, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(ours)
    gradients = (
        torch.autograd.grad(out, inputs, direction, retain_graph=True) for out in (ours, reference)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_sparse_product():
    pattern = Sparse.from_dense((torch.rand(7, 5) < 0.4).float()).pattern
    values, x = random(len(pattern.rows)), random(5, 3)
    dense = torch.zeros(7, 5).index_put((pattern.rows, pattern.columns), values)
    assert_same(Sparse(pattern, values) @ x, dense @ x, (values, x))


@pytest.mark.parametrize(("features", "density"), [(8, 1.0), (100, 1.0), (100, 0.02)])
def test_masked_convolution_is_gcnconv_on_the_masked_graph(graph, features, density):
    view = View.of(graph, torch.randn(90, features) * (torch.rand(90, features) < density))
    assert isinstance(view.packed, Sparse) == (density < 1)
    keep, columns = view.all_edges.draw(0.5), torch.rand(features) > 0.3
    view = replace(view, adjacency=view.all_edges.adjacency(keep), kept_features=columns)
    conv = GCNConv(features, 16, bias=False)
    reference = conv(view.unmasked * columns, graph.with_edges(graph.pairs[:, keep]).edge_index)
    torch.testing.assert_close(conv(view.x, view.edge_index), reference)
    assert_same(view.convolve(conv.lin.weight.T), reference, conv.lin.weight)


@pytest.mark.parametrize("heads", [1, 4])
def test_attention_is_gatconv(graph, heads):
    x, conv, ours = random(90, 6), GATConv(6, 5, heads), layers.Attend(heads, 5)
    ours.score.data = torch.stack([conv.att_src[0], conv.att_dst[0]], dim=2).detach()
    result, reference = (
        ours(conv.lin(x), Edges(graph).adjacency().pattern),
        conv(x, graph.edge_index),
    )
    assert_same(result, reference, (x, conv.lin.weight))
    (score,) = torch.autograd.grad(result.square().sum(), ours.score)
    (source,) = torch.autograd.grad(reference.square().sum(), conv.att_src)
    torch.testing.assert_close(score[..., 0], source[0], atol=1e-3, rtol=1e-3)


def test_graphmaes_reordered_decoder_is_a_gatconv(graph):
    model = GraphMAE(6, replace(GraphMAE.defaults, hidden=(8,))).eval()
    code, hidden, conv = random(90, 8), torch.arange(0, 90, 2), GATConv(8, 6)
    conv.lin.weight.data, conv.bias.data = model.decoder.weight.data, model.decoder.bias.data
    conv.att_src.data, conv.att_dst.data = model.decoder_score.data.T.reshape(2, 1, 1, 6)
    reference = conv((code @ model.bridge).index_fill(0, hidden, 0), graph.edge_index)[hidden]
    assert_same(
        model.decode(code, Edges(graph).adjacency().pattern, hidden),
        reference,
        (code, model.bridge),
    )


def test_smoothing_is_appnp(graph):
    x = torch.randn(90, 4)
    torch.testing.assert_close(
        gcl.pretrain(graph, x, "smoothed"), APPNP(10, 0.2)(x, graph.edge_index)
    )


def dense_info_nce(first, second, tau):
    z = F.normalize(torch.cat([first, second]))
    logits = (z @ z.T / tau).masked_fill(torch.eye(len(z), dtype=torch.bool), -torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z)).roll(len(first)))


@pytest.mark.parametrize("nodes", [1, 5, 900])
def test_info_nce(nodes):
    first, second = random(nodes, 8), random(nodes, 8)
    assert_same(
        nodes * info_nce(first, second, 0.4),
        nodes * dense_info_nce(first, second, 0.4),
        (first, second),
    )


def test_info_nce_in_groups_is_the_mean_of_the_groups_losses():
    first, second = random(12, 8), random(12, 8)
    with torch.random.fork_rng():
        groups = torch.randperm(12).split(4)
    reference = sum(dense_info_nce(first[g], second[g], 0.5) for g in groups) / 3
    assert_same(info_nce(first, second, 0.5, group=5), reference, (first, second))


def test_barlow_twins():
    first, second = random(50, 6), random(50, 6)
    correlation = torch.corrcoef(torch.cat([first, second], dim=1).T)[:6, 6:]
    weights = torch.full((6, 6), 1 / 6).fill_diagonal_(1)
    reference = (weights * (correlation - torch.eye(6)) ** 2).sum()
    assert_same(barlow_twins(first, second), reference, (first, second))


@pytest.mark.parametrize("widths", [(6, 4), (6, 8, 4)])
def test_a_sample_of_nodes_gets_the_rows_of_the_whole_graph(graph, widths):
    view, encoder = View.of(graph, torch.randn(90, 6)), layers.GCN(widths, batch_norm=False)
    nodes = view.some_nodes(20)
    assert len(nodes.unique()) == 20
    assert view.some_nodes(90) is None
    whole = encoder(view)[nodes]
    assert_same(encoder(view, nodes), whole, list(encoder.parameters()))


def test_prelu():
    x, ours = random(9, 4), layers.PReLU()
    assert_same(ours(x), F.prelu(x, ours.weight), (x, ours.weight))


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = layers.dropout(torch.ones(301, 333), 0.6)
    assert (dropped == 0).float().mean() == pytest.approx(0.6, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("done", "momentum"), [(0, 0.8), (0.5, 0.9), (1, 1.0)])
def test_bgrls_target_is_a_moving_average_with_rising_momentum(done, momentum):
    model = BGRL(6, replace(BGRL.defaults, hidden=(8, 4), momentum=0.8))
    flat = torch.nn.utils.parameters_to_vector
    online, target = flat(model.encoder.parameters()), flat(model.target.parameters())
    model.after_step(done)
    expected = momentum * target + (1 - momentum) * online
    torch.testing.assert_close(flat(model.target.parameters()), expected)
    assert flat(model.encoder.parameters()).equal(online)


def test_bgrl_predicts_the_other_views_target_and_sends_it_no_gradient(graph):
    model = BGRL(6, replace(BGRL.defaults, hidden=(8, 4)))
    a, b = (View.of(graph, torch.randn(90, 6)) for _ in range(2))
    reference = 2 - sum(
        F.cosine_similarity(model.predictor(model.encoder(one)), model.target(other)).mean()
        for one, other in ((a, b), (b, a))
    )
    loss = model.loss(a, b)
    assert_same(loss, reference, list(model.encoder.parameters()))
    loss.backward()
    assert all(weight.grad is None for weight in model.target.parameters())


def test_s2gae_tells_hidden_edges_from_random_pairs_on_the_rest_of_the_graph(graph):
    model = S2GAE(6, replace(S2GAE.defaults, hidden=(8, 8), dropout=0.0))
    x = torch.randn(90, 6)
    with torch.random.fork_rng():
        keep = torch.rand(graph.num_edges) >= 0.5
        hidden = graph.pairs[:, ~keep][:, torch.randperm(int((~keep).sum()))]
        random_pairs = torch.randint_like(hidden, 90)
    layers = model.encoder.layers(View.of(graph.with_edges(graph.pairs[:, keep]), x))

    def loss(pairs, is_edge):
        h = torch.cat([a[pairs[0]] * b[pairs[1]] for a in layers for b in layers], dim=1)
        logits = model.output(model.hidden[1](model.hidden[0](h).relu()).relu())
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_edge))

    view = View.of(graph, x)
    reference = loss(hidden, 1) + loss(random_pairs, 0)
    assert_same(model.objective(view, view), reference, list(model.parameters()))
