import pytest
import torch
import torch.nn.functional as F

from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.fast_layers import FastLayers

TEXTS = ["", "Short.", "A longer text about graphs, and the papers that cite each other. " * 30]


@pytest.mark.parametrize("shape", [(6,), (0, 6), (5, 6), (2, 5, 6)])
@pytest.mark.parametrize("bias", [None, torch.ones(4)])
def test_linear_layers_give_the_same(shape, bias):
    x, weight = torch.randn(*shape, 2)[..., 0], torch.randn(6, 4).T  # neither is contiguous
    with torch.no_grad(), FastLayers():
        ours = F.linear(x, weight, bias)
    torch.testing.assert_close(ours, F.linear(x, weight, bias))


@pytest.mark.parametrize("options", [{}, {"scale": 1.0}, {"is_causal": True}])
@pytest.mark.parametrize("mask", [None, "marks", "bias"])
def test_attention_gives_the_same_with_its_gradient(mask, options):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 4, 7, 8, requires_grad=True)
    marks = (torch.rand(2, 1, 7, 7) < 0.5) | torch.eye(7, dtype=torch.bool)
    bias = torch.randn(2, 4, 7, 7).masked_fill(~marks, torch.finfo().min)
    mask = None if "is_causal" in options else {"marks": marks, "bias": bias}.get(mask)
    reference = F.scaled_dot_product_attention(*inputs, mask, **options)
    with torch.autocast("cpu"), FastLayers():
        ours = F.scaled_dot_product_attention(*inputs, attn_mask=mask, **options).float()
    torch.testing.assert_close(ours, reference, atol=0.06, rtol=0)
    gradients = (torch.autograd.grad(z.sum(), inputs)[0] for z in (ours, reference))
    torch.testing.assert_close(*gradients, atol=0.15, rtol=0.02)


def test_a_gradient_is_never_lost():
    weight = torch.randn(4, 6, requires_grad=True)
    with FastLayers():
        F.linear(torch.ones(3, 6), weight).sum().backward()
    assert weight.grad.equal(torch.full((4, 6), 3.0))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_default_model_gives_the_vectors_of_sentence_transformers(hub, precision, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setenv("LLM4GCL_PRECISION", precision)
    stock = SentenceTransformer(hub(DEFAULT_MODEL), device="cpu")
    reference = stock.encode(TEXTS, convert_to_tensor=True)
    assert F.cosine_similarity(TransformerEncoder()(TEXTS), reference).min() > 0.999
