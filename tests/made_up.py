"""Made-up graphs and tiny random-weight models."""

import string

import numpy as np
import pandas as pd
import torch

import llm4gcl_core as gcl

TOPICS = {
    "animals": ["cat", "dog", "horse", "bird", "fish", "cow"],
    "fruit": ["apple", "pear", "plum", "lemon", "grape", "melon"],
    "tools": ["hammer", "saw", "drill", "nail", "wrench", "axe"],
}
WORDS = [word for words in TOPICS.values() for word in words]


def tables(size=90, seed=0, classes=tuple(TOPICS)):
    """Texts mostly about their class, and edges mostly within it."""
    rng = np.random.default_rng(seed)
    labels = np.arange(size) % 3
    topics = list(TOPICS.values())
    texts = [
        " ".join([*rng.choice(topics[c], 3), *rng.choice(WORDS, 3), f"w{i}"])
        for i, c in enumerate(labels)
    ]
    nodes = pd.DataFrame(
        {"id": [f"n{i}" for i in range(size)], "text": texts, "label": [classes[c] for c in labels]}
    )
    first = np.repeat(np.arange(size), 2)
    second = (
        first + 3 * rng.integers(1, size // 3, len(first)) + (rng.random(len(first)) < 0.1)
    ) % size
    return nodes, pd.DataFrame(
        {"source": [f"n{i}" for i in first], "target": [f"n{i}" for i in second]}
    )


def graph(size=90, seed=0):
    nodes, edges = tables(size, seed)
    return gcl.load_graph(nodes=nodes, edges=edges)


def folder(path, **options):
    path.mkdir(parents=True, exist_ok=True)
    for name, table in zip(("nodes", "edges"), tables(**options), strict=True):
        table.to_csv(path / f"{name}.csv", index=False)
    return path


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    special = {
        "pad_token": "<pad>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "mask_token": "<mask>",
    }
    words = [*special.values(), *WORDS, *TOPICS, *string.ascii_uppercase, "yes", "no"]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        "<unk> $A </s>", special_tokens=[("</s>", 1), ("<unk>", 2)]
    )
    return PreTrainedTokenizerFast(tokenizer_object=core, model_max_length=256, **special)


def model(path, architecture):
    from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

    words = tokenizer()
    shared = {"vocab_size": len(words), "pad_token_id": 0}
    torch.manual_seed(0)
    if architecture == "t5":
        sizes = {"d_model": 64, "d_ff": 64, "d_kv": 16, "num_heads": 2, "num_layers": 1}
        config = AutoConfig.for_model("t5", decoder_start_token_id=0, **sizes, **shared)
        network = AutoModelForSeq2SeqLM.from_config(config)
    else:
        sizes = {
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
        }
        if architecture.startswith("deberta"):
            sizes |= {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
        network = AutoModelForMaskedLM.from_config(
            AutoConfig.for_model(architecture, **sizes, **shared)
        )
    network.save_pretrained(path)
    words.save_pretrained(path)
    return str(path)


def questions(count=30):
    """Rows of questions, and the triples that answer them."""
    rng = np.random.default_rng(0)
    triples = pd.DataFrame(
        [(word, "is a", topic) for topic, words in TOPICS.items() for word in words]
    )
    rows = []
    for number in range(count):
        word, _, topic = triples.iloc[number % len(triples)]
        options = [topic, *rng.permutation([t for t in TOPICS if t != topic])[: 1 + number % 2]]
        rows.append(
            {
                "question": f"What is {word} {number}?",
                "options": rng.permutation(options).tolist(),
                "answer": topic,
            }
        )
    return pd.DataFrame(rows), triples.set_axis(["head", "relation", "tail"], axis=1)
