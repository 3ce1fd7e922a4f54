"""Tiny random-weight models of the families that `made_up.model` does not cover."""

import torch
from tokenizers import processors

from tests import made_up

MASKED = ("bert", "roberta", "mpnet", "deberta", "deberta-v2", "modernbert")
FAMILIES = (*MASKED, "t5", "gpt2", "qwen3", "static")


def tiny_model(path, family, chat_template=None):
    if family == "static":
        return _static(path)
    if family in ("gpt2", "qwen3"):
        return _causal(path, family, chat_template)
    return made_up.model(path, family)


def _causal(path, family, chat_template):
    """Like GPT-2's, its tokenizer has no pad or mask token, and adds nothing to a text."""
    from transformers import AutoConfig, AutoModelForCausalLM

    words = made_up.tokenizer()
    words.backend_tokenizer.post_processor = processors.Sequence([])
    words.pad_token = words.mask_token = None
    words.add_tokens(["<think>", "</think>"])
    words.chat_template = chat_template
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    if family == "qwen3":
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 16}
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        family, vocab_size=len(words), bos_token_id=1, eos_token_id=1, **sizes
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(path)
    words.save_pretrained(path)
    return str(path)


def _static(path):
    """In half precision, as model2vec writes them."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, StaticEmbedding

    words = made_up.tokenizer()
    torch.manual_seed(0)
    table = StaticEmbedding(words, torch.randn(len(words), 32).half())
    SentenceTransformer(modules=[table, Normalize()]).save(str(path), create_model_card=False)
    return str(path)
