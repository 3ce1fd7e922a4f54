from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge

import llm4gcl_core as gcl
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.recipes.features import Words
from llm4gcl_core.recipes.sentences import fit_stand_in, sentences
from tests import made_up

SHORT = ["cat dog", "", "axe"]


@pytest.fixture(scope="module")
def wordy():
    """Long texts, but for the first three."""
    graph, rng = made_up.graph(120), np.random.default_rng(0)
    fillers = (" ".join(f"x{n}" for n in rng.permutation(60)[:25]) for _ in graph.texts)
    texts = [f"{text} {more}" for text, more in zip(graph.texts, fillers, strict=True)]
    return replace(graph, texts=[*SHORT, *texts[3:]])


@pytest.fixture
def read(monkeypatch):
    """Every text that a text encoder is given."""
    texts, encode = [], TransformerEncoder.__call__

    def spy(self, given, query=False):
        texts.extend(given)
        return encode(self, given, query)

    monkeypatch.setattr(TransformerEncoder, "__call__", spy)
    return texts


def test_the_stand_in_is_a_ridge_regression(wordy, tiny_bert):
    texts, encode = wordy.texts[3:], TransformerEncoder(tiny_bert)
    words = Words.fit(texts)
    tfidf = words.tfidf(texts)
    of_words, of_sample = (F.normalize(encode(part)) for part in (words.vocabulary, texts[:40]))
    means, wanted = tfidf @ of_words.numpy(), of_sample.numpy()
    means -= means[:40].mean(0)
    inputs = np.hstack([tfidf.toarray(), means / np.linalg.norm(means[:40], axis=1).mean()])
    ridge = Ridge(fit_intercept=False).fit(inputs[:40], wanted - wanted.mean(0))
    ours = sentences(encode, texts, tfidf, fit_stand_in(tfidf[:40], of_sample, of_words))
    np.testing.assert_allclose(ours, ridge.predict(inputs) + wanted.mean(0), atol=1e-4)


@pytest.mark.parametrize(("max_texts", "long_read"), [(50, 35), (117, 117), (None, 117)])
def test_the_encoder_keeps_to_its_budget_and_reads_every_short_text(
    wordy, tiny_bert, read, max_texts, long_read
):
    gcl.embed(wordy, tiny_bert, max_texts=max_texts)
    assert len(set(read) & set(wordy.texts[3:])) == long_read
    assert set(SHORT) <= set(read)


def test_a_saved_model_treats_new_texts_as_it_did_its_own(wordy, tiny_bert, tmp_path, read):
    gcl.Embedder(tiny_bert, max_texts=50).fit(wordy).save(tmp_path / "model")
    model = gcl.Embedder.load(tmp_path / "model")
    for row in (0, *range(3, 20)):
        best = model.search(wordy.texts[row], k=1).iloc[0]
        assert (best["id"], best["score"]) == (wordy.ids[row], pytest.approx(1, abs=1e-3))
    read.clear()
    model.transform(pd.DataFrame({"id": ["a", "b"], "text": [wordy.texts[5], "cat"]}))
    assert read == ["cat"]


def test_the_sample_does_not_depend_on_the_order_of_the_rows(wordy, tiny_bert):
    order = torch.randperm(120, generator=torch.Generator().manual_seed(0))
    shuffled = gcl.embed(wordy.subgraph(order), tiny_bert, max_texts=50)
    torch.testing.assert_close(shuffled, gcl.embed(wordy, tiny_bert, max_texts=50)[order])


def test_a_sample_of_real_abstracts_is_nearly_as_good_as_all(downloaded, hub, monkeypatch):
    monkeypatch.delenv("LLM4GCL_PRECISION")
    graph = gcl.load_graph(downloaded("citeseer")).subgraph(torch.arange(1000))
    few, every = (
        gcl.evaluate(graph, gcl.embed(graph, hub(DEFAULT_MODEL), max_texts=count), 10)
        for count in (300, None)
    )
    assert few["accuracy"].mean() > every["accuracy"].mean() - 2
