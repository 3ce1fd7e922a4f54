"""GNP, its baselines, ablations and controls, as settings of one model."""

from dataclasses import dataclass
from typing import Any

from llm4gcl_core.errors import (
    InputError,
    choose,
    require_counts,
    require_known,
    require_positive,
    with_settings,
)

HEADS = 4
# The question's own, another question's, its own entities with no edges, or blank ones.
SUBGRAPHS = "own", "shuffled", "entities", "none"


@dataclass(frozen=True)
class Variant:
    # What the LLM reads
    instruction: str = ""
    facts: str | None = None  # how triples are picked, to be read as text
    soft_tokens: int = 0  # learned for the whole data set, as in prompt tuning
    subgraphs: str | None = None  # what the graph prompt is made from: one of SUBGRAPHS
    max_tokens: int = 512
    # Who answers: the llm, the graph encoder alone, or the sum of their log probabilities
    scorer: str = "llm"
    # The graph prompt
    evidence: bool = True  # False is the paper's retrieval, and a GAT over the entities' vectors
    width: int = 64
    gnn_layers: int = 2
    pooling_layers: int = 1
    projector: bool = True
    relational: bool = False  # without `evidence`: an R-GCN in place of the GAT
    literal: bool = False  # the slides' equations: no roles, skip connections or residual path
    link_weight: float = 0.1
    masked_edges: float = 0.3
    # Training
    tuning: str = "frozen"  # or lora, or full
    lr: float = 2e-3  # of the graph prompt
    epochs: int = 1
    graph_epochs: int = 5  # of the evidence encoder, with no LLM; 0 trains it through the LLM
    graph_lr: float = 3e-3
    nudge: float = 1.5  # the first spread of the noise on the evidence, while the prompt is fitted
    batch_size: int = 8

    def __post_init__(self) -> None:
        require_known("tuning", self.tuning, ["frozen", "lora", "full"])
        require_known("subgraphs", self.subgraphs or "own", SUBGRAPHS)
        require_known("scorer", self.scorer, ["llm", "graph", "sum"])
        require_positive(lr=self.lr, graph_lr=self.graph_lr)
        require_counts(graph_epochs=self.graph_epochs or None)
        if self.scorer != "llm" and not self.pretrains_graph:
            raise InputError("A graph that scores the options needs evidence and graph_epochs.")
        require_counts(epochs=self.epochs, batch_size=self.batch_size, width=self.width)
        if self.width % HEADS:
            raise InputError(f"width must be a multiple of the {HEADS} attention heads.")

    @property
    def pretrains_graph(self) -> bool:
        return bool(self.subgraphs and self.evidence and self.graph_epochs)


UNTRAINED: dict[str, Any] = {"tuning": "frozen", "soft_tokens": 0, "subgraphs": None}
GNP: dict[str, Any] = {"subgraphs": "own"}
SHUFFLED: dict[str, Any] = {"subgraphs": "shuffled"}
GAT = GNP | {"evidence": False}
# What makes each method what it is. No setting overrides that.
VARIANTS: dict[str, dict[str, Any]] = {
    "llm_only": UNTRAINED,
    "hard_prompt_1": UNTRAINED
    | {"instruction": "Answer the question with the letter of the best option."},
    "hard_prompt_2": UNTRAINED
    | {"instruction": "Use your knowledge of the world to pick one option."},
    "hard_prompt_3": UNTRAINED
    | {"instruction": "Rule out the wrong options, and give the one left."},
    "flatten_relevance": UNTRAINED | {"facts": "relevance"},
    "flatten_breadth_first": UNTRAINED | {"facts": "breadth_first"},
    "kaping_one_hop": UNTRAINED | {"facts": "one_hop"},
    "kaping_two_hops": UNTRAINED | {"facts": "two_hops"},
    "prompt_tuning": {"tuning": "frozen", "subgraphs": None},
    "gnp": GNP,
    "gnp_shuffled": SHUFFLED,
    "gnp_no_edges": {"subgraphs": "entities"},
    "gnp_no_graph": {"subgraphs": "none"},
    "graph_only": GNP | {"scorer": "graph"},
    "graph_only_shuffled": SHUFFLED | {"scorer": "graph"},
    "llm_plus_graph": GNP | {"scorer": "sum"},
    "llm_plus_graph_shuffled": SHUFFLED | {"scorer": "sum"},
    "full_fine_tuning": {"tuning": "full"},
    "lora": {"tuning": "lora"},
    "lora_gnp": GNP | {"tuning": "lora"},
    "gnp_no_pretraining": GNP | {"graph_epochs": 0},
    "gnp_no_pooling": GNP | {"pooling_layers": 0},
    "gnp_no_link_prediction": GNP | {"link_weight": 0.0},
    "gnp_no_projector": GNP | {"projector": False},
    "gnp_gat": GAT,
    "gnp_literal": GAT | {"literal": True},
    "gnp_dataset_prompt": GNP,
    "gnp_relational": GAT | {"relational": True},
}
WITH_SOFT_TOKENS, SOFT_TOKENS = ("prompt_tuning", "gnp_dataset_prompt"), 8


def make_variant(method: str, **settings: Any) -> Variant:
    defining = choose("method", method, VARIANTS)
    if method in WITH_SOFT_TOKENS:  # their number is free, as long as there are some
        defining = defining | {"soft_tokens": settings.get("soft_tokens") or SOFT_TOKENS}
    if settings.get("literal") or settings.get("relational"):
        settings = {"evidence": False} | settings
    return with_settings(Variant(), settings | defining)
