"""`embed`: the recommended embedding. No labels, no LLM, no training and no settings."""

from pathlib import Path

from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders import encode_text
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL

TOPICS, VOCABULARY = 128, 20_000


def embed(graph: TextGraph, model: str | Path = DEFAULT_MODEL) -> Tensor:
    return embed_features(graph, encode_text(graph, "fix", model))


def embed_features(graph: TextGraph, x: Tensor) -> Tensor:
    return x
