"""Text encoders by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from llm4gcl_core import provenance, runtime
from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.finetune import Objective, Tuning, finetune
from llm4gcl_core.encoders.giant import GIANT
from llm4gcl_core.encoders.languages import choose_model
from llm4gcl_core.encoders.mlm import MLM
from llm4gcl_core.encoders.shallow import TfidfEncoder
from llm4gcl_core.encoders.tacl import TACL
from llm4gcl_core.encoders.transformer import MAX_TOKENS, TransformerEncoder
from llm4gcl_core.errors import InputError, require_known, require_seed, with_settings
from llm4gcl_core.pretrained import revision

OBJECTIVES: dict[str, type[Objective]] = {"mlm": MLM, "tacl": TACL, "giant": GIANT}
FEATURES = ("shallow", "fix", *OBJECTIVES)


# Each of these three holds all that decides an encoder, and so is its key in the cache.
@dataclass(frozen=True)
class Shallow:
    texts: list[str]

    def build(self) -> TfidfEncoder:
        return TfidfEncoder(self.texts)


@dataclass(frozen=True)
class Frozen:
    model: str
    revision: str
    pooling: str | None = None
    prompt: str | None = None
    max_tokens: int = MAX_TOKENS

    def build(self) -> TransformerEncoder:
        return TransformerEncoder(
            self.model, self.pooling, self.max_tokens, prompt=self.prompt, revision=self.revision
        )


@dataclass(frozen=True)
class Tuned:
    start: Frozen
    graph: TextGraph
    objective: type[Objective]
    tuning: Tuning
    seed: int

    def build(self) -> TransformerEncoder:
        weights, report = _fine_tuning(self)
        encoder = self.start.build()
        encoder.model.load_state_dict(weights)
        encoder.report = report
        return encoder


def fit_text_encoder(
    graph: TextGraph, features: str = "fix", model: str | Path | None = None, **options: Any
) -> TfidfEncoder | TransformerEncoder:
    """Fit an encoder to a graph's texts and edges. Call the result with any list of texts.

    Args:
        features: "shallow" (TF-IDF), "fix" (frozen), or a fine-tuning: "mlm", "tacl", "giant".
        model: a Hugging Face name or a folder. By default, one that can read the texts.
        options: `pooling` ("cls" or "mean") and `prompt` (what goes before each text), in place
            of the model's own; `max_tokens` (how much of a text is read); `seed`; and `epochs`,
            `lr` and the other fields of `Tuning`.
    """
    return _plan(graph, features, model, **options).build()


def encode_text(
    graph: TextGraph,
    features: str = "fix",
    model: str | Path | None = None,
    *,
    view: TextGraph | None = None,
    **options: Any,
) -> Tensor:
    """A graph's texts as float32 features, [nodes, features]. See `fit_text_encoder`.

    "shallow" is the data set's own features where it has them.

    Args:
        view: an augmented graph. Its texts are encoded instead, by the encoder of `graph`.
    """
    if features == "shallow" and graph.features is not None and view is None:
        provenance.note("encode_text", features="the data set's own")
        return graph.features.clone()
    plan = _plan(graph, features, model, **options)
    if view is not None:
        provenance.note_view(view.notes)
    return text_features(plan, (view or graph).texts)


def encode_frozen(texts: Sequence[str], model: str) -> Tensor:
    """Any texts, by a model as it was published."""
    return text_features(Frozen(model, revision(model)), texts)


def require_text(graph: TextGraph) -> None:
    if not any(text.strip() for text in graph.texts):
        raise InputError(f"Every text of {graph.name!r} is empty. Is the text column right?")


def _plan(
    graph: TextGraph,
    features: str,
    model: str | Path | None,
    pooling: str | None = None,
    prompt: str | None = None,
    max_tokens: int = MAX_TOKENS,
    seed: int = 0,
    **settings: Any,
) -> Shallow | Frozen | Tuned:
    require_known("features", features, FEATURES)
    require_seed(seed)
    tuning = with_settings(Tuning(), settings)
    require_text(graph)
    if features == "shallow":
        provenance.note("encode_text", features="TF-IDF")
        return Shallow(graph.texts)
    model = choose_model(graph.texts, model)
    frozen = Frozen(model, revision(model), pooling, prompt, max_tokens)
    if features == "fix":
        provenance.note("encode_text", features=features, **vars(frozen))
        return frozen
    provenance.note("encode_text", features=features, **vars(frozen), seed=seed, **vars(tuning))
    return Tuned(frozen, without_labels(graph), OBJECTIVES[features], tuning, seed)


@stage()
def _fine_tuning(plan: Tuned) -> tuple[dict[str, Tensor], dict[str, float]]:
    """The tuned weights, and what was measured."""
    encoder = plan.start.build()
    with runtime.seeded(plan.seed):
        finetune(plan.objective(encoder, plan.graph, plan.tuning), plan.seed)
    return encoder.model.state_dict(), encoder.report


def text_features(plan: Shallow | Frozen | Tuned, texts: Sequence[str]) -> Tensor:
    if isinstance(plan, Shallow):
        return _text_features(plan, texts)
    # In sorted order, since a text's batch changes its rounding.
    row_of = {text: row for row, text in enumerate(sorted(set(texts)))}
    return _text_features(plan, list(row_of))[[row_of[text] for text in texts]]


@stage()
def _text_features(plan: Shallow | Frozen | Tuned, texts: Sequence[str]) -> Tensor:
    return plan.build()(texts)
