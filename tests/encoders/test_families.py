"""Every family of encoder, at both precisions."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from llm4gcl_core.encoders.prompts import prompts_for
from llm4gcl_core.encoders.shallow import vectoriser
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.pretrained import revision
from tests.families import FAMILIES, tiny_model

TEXTS = ["cat", "dog plum " * 20, "A pear, a saw and 猫."]


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp(request.param), request.param)


def test_embeddings_are_the_models_own_at_both_precisions(model, monkeypatch):
    encoder = TransformerEncoder(model)
    reference = torch.cat([encoder.model.encode([text], convert_to_tensor=True) for text in TEXTS])
    torch.testing.assert_close(encoder([*TEXTS, ""])[:3], reference, atol=1e-5, rtol=0)
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    assert F.cosine_similarity(encoder(TEXTS), reference).min() > 0.999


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
