import pytest
import torch
import torch.nn.functional as F

from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.fast_layers import FastLinear

TEXTS = ["", "Short.", "A longer text about graphs, and the papers that cite each other. " * 30]


@pytest.mark.parametrize("shape", [(6,), (0, 6), (5, 6), (2, 5, 6)])
@pytest.mark.parametrize("bias", [None, torch.ones(4)])
def test_linear_layers_give_the_same(shape, bias):
    x, weight = torch.randn(*shape, 2)[..., 0], torch.randn(6, 4).T  # neither is contiguous
    with torch.no_grad(), FastLinear():
        ours = F.linear(x, weight, bias)
    torch.testing.assert_close(ours, F.linear(x, weight, bias))


def test_a_gradient_is_never_lost():
    weight = torch.randn(4, 6, requires_grad=True)
    with FastLinear():
        F.linear(torch.ones(3, 6), weight).sum().backward()
    assert weight.grad.equal(torch.full((4, 6), 3.0))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_default_model_gives_the_vectors_of_sentence_transformers(hub, precision, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    stock = SentenceTransformer(hub(DEFAULT_MODEL), device="cpu")
    reference = stock.encode(TEXTS, convert_to_tensor=True)
    assert F.cosine_similarity(TransformerEncoder()(TEXTS), reference).min() > 0.999
