"""Trials: small, frozen descriptions of what to run."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Trial:
    """One way to get from a graph to predictions."""

    dataset: str
    method: str  # a graph method, a control, a supervised baseline, or "embed"
    features: str = "shallow"
    seed: int = 0
    model: str | None = None  # the text encoder; default: the profile's
    pooling: str | None = None
    prompt: str | None = None  # the second view's texts: "sas", "idr", "sar", or "mixture"
    structure: str | None = None  # its edges: "llm", or the controls "random" and "blind"
    masking: bool = True  # random masking on top of a second view
    append: bool = False  # keep each node's own text after the LLM's answer

    def text_only(self) -> "Trial":
        """What its features depend on. Trials that agree on this share one fine-tuning."""
        return replace(self, method="", seed=0, structure=None, masking=True)


@dataclass(frozen=True)
class QATrial:
    """One way to answer a set of multiple-choice questions."""

    dataset: str
    method: str
    model: str  # the language model that reads the questions
    seed: int = 0
    gnn_layers: int | None = None
    pooling_layers: int | None = None
