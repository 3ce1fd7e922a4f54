"""Text encoders by name."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.finetune import Objective, Tuning, finetune
from llm4gcl_core.encoders.giant import GIANT
from llm4gcl_core.encoders.mlm import MLM
from llm4gcl_core.encoders.shallow import TfidfEncoder
from llm4gcl_core.encoders.tacl import TACL
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError, require_known

OBJECTIVES: dict[str, type[Objective]] = {"mlm": MLM, "tacl": TACL, "giant": GIANT}
FEATURES = ("shallow", "fix", *OBJECTIVES)


def fit_text_encoder(
    graph: TextGraph,
    features: str = "fix",
    model: str | Path = DEFAULT_MODEL,
    *,
    pooling: str | None = None,
    seed: int = 0,
    **tuning: Any,
) -> TfidfEncoder | TransformerEncoder:
    """Fit an encoder to a graph's texts and edges. Call the result with any list of texts.

    Args:
        features: "shallow" (TF-IDF), "fix" (frozen), or a fine-tuning: "mlm", "tacl", "giant".
        model: a Hugging Face name or a folder.
        pooling: "cls" or "mean", in place of the model's own.
        tuning: `epochs`, `max_steps`, `lora_rank` and the other fields of `Tuning`.
    """
    require_known("features", features, FEATURES)
    for name in tuning:
        require_known("setting", name, asdict(Tuning()))
    settings = Tuning(**{name: value for name, value in tuning.items() if value is not None})
    require_text(graph)
    if features == "shallow":
        return TfidfEncoder(graph.texts)
    encoder = TransformerEncoder(model, pooling)
    if features in OBJECTIVES:
        with runtime.seeded(seed):
            finetune(OBJECTIVES[features](encoder, graph, settings), seed)
    return encoder


def require_text(graph: TextGraph) -> None:
    if not any(text.strip() for text in graph.texts):
        raise InputError(f"Every text of {graph.name!r} is empty. Is the text column right?")


def encode_text(
    graph: TextGraph, features: str = "fix", model: str | Path = DEFAULT_MODEL, **options: Any
) -> Tensor:
    """A graph's texts as float32 features, [nodes, features]. See `fit_text_encoder`.

    "shallow" is the data set's own features where it has them.
    """
    if features == "shallow" and graph.features is not None:
        return graph.features.clone()
    return fit_text_encoder(graph, features, model, **options)(graph.texts)
