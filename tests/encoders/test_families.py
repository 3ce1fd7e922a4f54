"""Every family of encoder, at both precisions."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import llm4gcl_core as gcl
from llm4gcl_core.encoders.finetune import Tuning
from llm4gcl_core.encoders.prompts import prompts_for
from llm4gcl_core.encoders.shallow import vectoriser
from llm4gcl_core.encoders.tacl import TACL
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.pretrained import revision
from tests import made_up
from tests.families import FAMILIES, MASKED, tiny_model

TEXTS = ["cat", "dog plum " * 20, "A pear, a saw and 猫."]


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model") / request.param, request.param)


def test_embeddings_are_the_models_own_at_both_precisions(model, monkeypatch):
    encoder = TransformerEncoder(model)
    reference = torch.cat([encoder.model.encode([text], convert_to_tensor=True) for text in TEXTS])
    torch.testing.assert_close(encoder([*TEXTS, ""])[:3], reference, atol=1e-5, rtol=0)
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    assert F.cosine_similarity(encoder(TEXTS), reference).min() > 0.999


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("features", ["mlm", "tacl", "giant"])
def test_every_fine_tuning_at_both_precisions(model, features, precision, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    graph = made_up.graph(30)
    awkward = replace(graph, texts=["", *TEXTS, *graph.texts[4:]]).with_edges(graph.pairs[:, 20:])
    assert (awkward.degrees == 0).any()
    frozen = TransformerEncoder(model)
    if features == "mlm" and Path(model).name not in MASKED:
        with pytest.raises(gcl.InputError, match="not a masked"):
            gcl.encode_text(awkward, features, model)
    else:
        tuned = gcl.encode_text(awkward, features, model, max_steps=2, lr=1e-3)
        assert not tuned.allclose(frozen(awkward.texts))


def test_a_prompt_of_ones_own_leads_every_text_and_passage(graph, tiny_bert):
    encoder = gcl.fit_text_encoder(graph, "fix", tiny_bert, prompt="A B ")
    plain = TransformerEncoder(tiny_bert)
    torch.testing.assert_close(encoder(["cat"]), plain(["A B cat"]))
    passages = TACL(encoder, graph, Tuning(train_tokens=4)).passages(np.arange(20))
    assert {tuple(row[:3]) for row in passages} == {tuple(plain.tokenize(["A B"])[0][:3])}


def test_e5_gets_its_prefix_and_a_saved_copy_keeps_it(hub, tmp_path):
    name = hub("intfloat/e5-small-v2")
    encoder = TransformerEncoder(name, revision=revision(name))
    prefixed = TransformerEncoder(name, prompt="")([f"query: {text}" for text in TEXTS])
    torch.testing.assert_close(encoder(TEXTS), prefixed)
    encoder.save(tmp_path / "mine")
    torch.testing.assert_close(TransformerEncoder(tmp_path / "mine")(TEXTS), prefixed)


@pytest.mark.parametrize("pooled", [True, False])
def test_queries_and_texts_get_the_prompts_that_a_model_declares(tiny_bert, tmp_path, pooled):
    own = TransformerEncoder(tiny_bert).model
    own.prompts, own.default_prompt_name = {"query": "saw axe ", "document": "cow "}, None
    own.set_pooling_include_prompt(pooled)
    own.save(str(tmp_path), create_model_card=False)
    encoder = TransformerEncoder(tmp_path)
    torch.testing.assert_close(encoder(TEXTS), own.encode_document(TEXTS, convert_to_tensor=True))
    torch.testing.assert_close(
        encoder(TEXTS, query=True), own.encode_query(TEXTS, convert_to_tensor=True)
    )


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("intfloat/multilingual-e5-large", "query: "),
        ("hub/models--intfloat--e5-base-v2/snapshots/1c644c92", "query: "),
        ("nomic-ai/nomic-embed-text-v1.5", "search_document: "),
        ("intfloat/multilingual-e5-large-instruct", ""),
        ("e5-small-v2/my-own-model", ""),
    ],
)
def test_prompts_by_name(name, prompt):
    assert prompts_for(name, {}, None).text == prompt


def test_tfidf_breaks_ties_by_spread_and_then_by_spelling():
    rng = np.random.default_rng(0)
    rows = [[f"w{n}" for n in rng.integers(500, size=30)] for _ in range(40)]
    uses = Counter(word for row in rows for word in row)
    spread = Counter(word for row in rows for word in set(row))
    expected = sorted(sorted(uses, key=lambda word: (-uses[word], -spread[word], word))[:200])
    texts = [" ".join(row) for row in rows]
    fitted = vectoriser(200)
    features = fitted.fit_transform(texts)
    assert fitted.get_feature_names_out().tolist() == expected
    reference = vectoriser(200, stable=False).set_params(vocabulary=expected).fit_transform(texts)
    np.testing.assert_allclose(features.toarray(), reference.toarray(), atol=1e-6)
