"""GraphCL (You et al., 2020) at the level of nodes, as in GRACE."""

from dataclasses import dataclass

from torch import Tensor, nn

from llm4gcl_core.errors import require_counts, require_positive
from llm4gcl_core.methods.info_nce import EXACT_UP_TO, info_nce
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class GraphCLRecipe(Recipe):
    temperature: float = 0.7
    head_width: int = 128
    negatives: int = EXACT_UP_TO  # in a larger graph, each node meets a random group of this size

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(temperature=self.temperature)
        require_counts(head_width=self.head_width, negatives=self.negatives)


class GraphCL(Contrastive):
    """Tell each node's other view apart from all other nodes, after a projection head."""

    defaults = GraphCLRecipe(
        hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.4, feature_drop=0.4
    )
    floats_per_width = 9
    recipe: GraphCLRecipe

    def __init__(self, features: int, recipe: GraphCLRecipe) -> None:
        super().__init__(features, recipe)
        self.encoder = recipe.new_encoder(features)
        width, inner = recipe.hidden[-1], recipe.head_width
        self.head = nn.Sequential(nn.Linear(width, inner), nn.ELU(), nn.Linear(inner, inner))

    def loss(self, first: View, second: View) -> Tensor:
        a, b = self.head(self.encoder(first)), self.head(self.encoder(second))
        return info_nce(a, b, self.recipe.temperature, self.recipe.negatives)
