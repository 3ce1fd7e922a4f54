"""GNP, its baselines, ablations and controls, as settings of one model."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from llm4gcl_core.errors import InputError, choose, require_counts, require_known

HEADS = 4


@dataclass(frozen=True)
class Variant:
    # What the LLM reads
    instruction: str = ""
    facts: str | None = None  # how triples are picked, to be read as text
    soft_tokens: int = 0  # learned for the whole data set, as in prompt tuning
    subgraphs: str | None = None  # what the graph prompt is made from: own, shuffled or none
    max_tokens: int = 512
    # The graph prompt
    width: int = 64
    gnn_layers: int = 2
    pooling_layers: int = 1
    projector: bool = True
    relational: bool = False
    literal: bool = False  # the slides' equations: no roles, skip connections or residual path
    link_weight: float = 0.1
    masked_edges: float = 0.3
    # Training
    tuning: str = "frozen"  # or lora, or full
    lr: float = 2e-3  # of the graph prompt
    epochs: int = 1
    batch_size: int = 8

    def __post_init__(self) -> None:
        require_known("tuning", self.tuning, ["frozen", "lora", "full"])
        require_known("subgraphs", self.subgraphs or "own", ["own", "shuffled", "none"])
        require_counts(epochs=self.epochs, batch_size=self.batch_size, width=self.width)
        if self.width % HEADS:
            raise InputError(f"width must be a multiple of the {HEADS} attention heads.")


GNP = Variant(subgraphs="own")
VARIANTS = {
    "llm_only": Variant(),
    "hard_prompt_1": Variant(instruction="Answer the question with the letter of the best option."),
    "hard_prompt_2": Variant(instruction="Use your knowledge of the world to pick one option."),
    "hard_prompt_3": Variant(instruction="Rule out the wrong options, and give the one left."),
    "flatten_relevance": Variant(facts="relevance"),
    "flatten_breadth_first": Variant(facts="breadth_first"),
    "kaping_one_hop": Variant(facts="one_hop"),
    "kaping_two_hops": Variant(facts="two_hops"),
    "prompt_tuning": Variant(soft_tokens=8),
    "gnp": GNP,
    "gnp_shuffled": replace(GNP, subgraphs="shuffled"),
    "gnp_no_graph": replace(GNP, subgraphs="none"),
    "full_fine_tuning": Variant(tuning="full"),
    "lora": Variant(tuning="lora"),
    "lora_gnp": replace(GNP, tuning="lora"),
    "gnp_no_pooling": replace(GNP, pooling_layers=0),
    "gnp_no_link_prediction": replace(GNP, link_weight=0.0),
    "gnp_no_projector": replace(GNP, projector=False),
    "gnp_literal": replace(GNP, literal=True),
    "gnp_dataset_prompt": replace(GNP, soft_tokens=8),
    "gnp_relational": replace(GNP, relational=True),
}


def make_variant(method: str, **settings: Any) -> Variant:
    variant = choose("method", method, VARIANTS)
    for name in settings:
        require_known("setting", name, asdict(variant))
    return replace(variant, **settings)
