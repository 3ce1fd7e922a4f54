from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.encoders.finetune import Tuning, default_epochs
from llm4gcl_core.encoders.giant import GIANT, SCALE
from llm4gcl_core.encoders.mixture import mix_features
from llm4gcl_core.encoders.shallow import words
from llm4gcl_core.encoders.tacl import TACL, tacl_loss
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.maths.tree import balanced_tree
from tests import made_up

AWKWARD = ["", "cat", "dog plum " * 5000, "cat", "A pear, a saw and 猫."]


def test_words_in_any_script():
    assert words("The Cat, 猫が好き हिन्दी") == ["cat", "猫が", "が好", "好き", "हिन्दी"]


def test_a_real_sentence_encoder_gives_its_own_embeddings(hub):
    encoder = TransformerEncoder(hub(DEFAULT_MODEL))
    reference = encoder.model.encode(AWKWARD, convert_to_tensor=True)
    torch.testing.assert_close(encoder(AWKWARD), reference, atol=1e-5, rtol=0)


def test_mlm_on_a_real_model_without_a_head_learns_and_keeps_the_body(hub, graph):
    tuned = gcl.fit_text_encoder(graph, "mlm", hub(DEFAULT_MODEL), epochs=2, batch_size=16)
    assert tuned.report["held_out_loss_after"] < tuned.report["held_out_loss_before"] - 1
    assert F.cosine_similarity(tuned(graph.texts), gcl.encode_text(graph)).mean() > 0.9


@pytest.mark.parametrize("lora_rank", [None, 4])
@pytest.mark.parametrize("features", ["tacl", "giant"])
def test_tuning_on_edges_brings_linked_texts_closer(graph, tiny_bert, features, lora_rank):
    def lead(x):
        x = F.normalize(x - x.mean(0))
        return (x[graph.pairs[0]] * x[graph.pairs[1]]).sum(1).mean()

    tuned = gcl.encode_text(graph, features, tiny_bert, epochs=50, lr=5e-3, lora_rank=lora_rank)
    assert lead(tuned) > lead(gcl.encode_text(graph, "fix", tiny_bert)) + 0.05


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("features", ["mlm", "tacl", "giant"])
def test_labels_do_not_reach_an_encoder(graph, tiny_bert, features, precision, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    graphs = graph, replace(graph, labels=graph.labels.roll(1))
    assert torch.equal(*(gcl.encode_text(g, features, tiny_bert, max_steps=2) for g in graphs))


def test_a_saved_encoder_loads_in_transformers(graph, tiny_bert, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    encoder = gcl.fit_text_encoder(
        graph, "tacl", tiny_bert, pooling="cls", max_steps=3, lora_rank=2
    )
    encoder.save(tmp_path / "tuned")
    tokens = AutoTokenizer.from_pretrained(tmp_path / "tuned")(["cat saw"], return_tensors="pt")
    first_token = AutoModel.from_pretrained(tmp_path / "tuned")(**tokens)[0][:, 0]
    torch.testing.assert_close(encoder(["cat saw"]), first_token)
    torch.testing.assert_close(TransformerEncoder(tmp_path / "tuned")(["cat saw"]), first_token)


def test_tacl_loss_against_a_loop(graph):
    z, linked = torch.randn(90, 4), torch.tensor(graph.adjacency().toarray() > 0)
    similarity, losses = F.normalize(z) @ F.normalize(z).T / 0.3, []
    for node, positive in graph.edge_index.T.tolist():
        negatives = [other for other in range(90) if other != node and not linked[node, other]]
        losses.append(-similarity[node, [positive, *negatives]].log_softmax(0)[0])
    torch.testing.assert_close(tacl_loss(z, linked, 0.3, positives=90), torch.stack(losses).mean())


@pytest.mark.parametrize(("hops", "expected"), [(1, [1]), (2, [1, 2])])
def test_tacls_positives_follow_the_edges_of_the_batch(graph, tiny_bert, hops, expected):
    path = graph.with_edges(torch.tensor([[0, 1, 2, 0, 9], [1, 2, 3, 9, 4]]))
    linked = TACL(TransformerEncoder(tiny_bert), path, Tuning(hops=hops)).linked(np.arange(5))
    assert linked[0].nonzero().flatten().tolist() == expected


def test_passages_cover_a_whole_text_and_keep_its_ends(graph, tiny_bert):
    encoder = TransformerEncoder(tiny_bert)
    texts = ["cat dog plum pear saw", "cat", *graph.texts[2:]]
    objective = TACL(encoder, replace(graph, texts=texts), Tuning(train_tokens=5))
    (first, *words, last), short = encoder.tokenize(texts[:2])
    torch.manual_seed(0)
    *passages, kept = objective.passages(np.array([0] * 50 + [1]))
    assert {tuple(row) for row in passages} == {
        (first, *words[i : i + 3], last) for i in range(len(words) - 2)
    }
    assert kept == short


@pytest.mark.parametrize(("words", "epochs"), [(4, 1), (22, 3), (200, 5)])
def test_by_default_a_text_is_read_about_once(graph, tiny_bert, words, epochs):
    texts = replace(graph, texts=["cat " * words] * 90)
    objective = TACL(TransformerEncoder(tiny_bert), texts, Tuning(train_tokens=8))
    assert default_epochs(objective, batches=20) == epochs


def test_the_tree_is_balanced_and_follows_the_clusters():
    rng = np.random.default_rng(0)
    points = np.eye(2).repeat(50, axis=0) + 0.1 * rng.normal(size=(100, 2))
    leaves = balanced_tree(points, 3, rng)
    assert set(np.bincount(leaves)) == {12, 13}
    assert len(set(leaves[:50] >> 2)) == len(set(leaves[50:] >> 2)) == 1


def test_giants_targets_are_the_clusters_of_the_neighbours(tiny_bert):
    graph = made_up.graph(1200)
    giant = GIANT(TransformerEncoder(tiny_bert), graph, Tuning())
    assert giant.depths == [3, 4]
    leaves = giant.leaves[graph.edge_index[1, graph.edge_index[0] == 7]]
    for level, shift in enumerate([1, 0]):
        assert set(giant.targets(np.array([7]), level)[0].nonzero()[:, 0].tolist()) == set(
            leaves >> shift
        )


def test_giants_loss_is_a_squared_hinge_over_the_children_of_true_parents(tiny_bert):
    torch.manual_seed(0)
    graph = made_up.graph(1200)
    giant, nodes = GIANT(TransformerEncoder(tiny_bert), graph, Tuning()), np.arange(6)
    for head in giant.heads:
        head.data.normal_()
    coarse, fine = giant.heads
    losses = []
    for node, vector in zip(nodes, giant.encoder(graph.texts[:6]), strict=True):
        z = torch.cat([SCALE * F.normalize(vector, dim=0), torch.ones(1)])
        leaves = set(giant.leaves[graph.edge_index[1, graph.edge_index[0] == node].numpy()])
        parents = {leaf // 2 for leaf in leaves}
        scored = [(coarse[c] @ z, c in parents) for c in range(8)]
        scored += [
            ((coarse[c // 2] + fine[c]) @ z, c in leaves) for c in range(16) if c // 2 in parents
        ]
        losses.append(sum((1 - (s if holds else -s)).clamp(min=0) ** 2 for s, holds in scored))
    torch.testing.assert_close(giant.loss(nodes, done=0.9), torch.stack(losses).mean())


@pytest.mark.parametrize(
    ("features", "setting"),
    [
        ("tacl", {"temperature": 1.0}), ("tacl", {"positives": 1}), ("tacl", {"group_size": 2}),
        ("tacl", {"word_lr": 0}), ("giant", {"leaf_size": 4}), ("giant", {"head_lr": 1.0}),
        ("mlm", {"masked": 0.5}),
    ],
)  # fmt: skip
def test_no_objective_ignores_a_setting(graph, tiny_bert, features, setting):
    usual, changed = (
        gcl.encode_text(graph, features, tiny_bert, max_steps=3, batch_size=32, **more)
        for more in ({}, setting)
    )
    assert not usual.equal(changed)


def test_a_mixture_prefers_the_text_that_predicts_neighbours(graph):
    torch.manual_seed(0)
    _, weights = mix_features(graph, [torch.randn(90, 16), F.one_hot(graph.labels, 16).float()])
    assert weights[:, 1].mean() > 0.6


def test_failures_are_clear(graph, tiny_bert, tmp_path):
    with pytest.raises(gcl.InputError, match="Cannot load the model"):
        gcl.encode_text(graph, "fix", tmp_path)
    with pytest.raises(gcl.InputError, match="learns from edges"):
        gcl.encode_text(graph.with_edges(torch.empty(2, 0)), "tacl", tiny_bert)
    encoder = TransformerEncoder(tiny_bert)
    encoder.body.get_input_embeddings().weight.data.fill_(torch.nan)
    with pytest.raises(gcl.RunError, match="non-finite"):
        encoder(["cat"])


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_texts_get_the_words_that_any_text_would(text):
    assert [*words(text), "é"] == words(f"{text} é")
