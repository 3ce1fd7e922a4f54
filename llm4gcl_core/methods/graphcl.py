"""GraphCL (You et al., 2020) at the level of nodes, as in GRACE."""

from torch import Tensor, nn

from llm4gcl_core.methods.info_nce import info_nce
from llm4gcl_core.methods.layers import GCN
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View

TAU, PROJECTED = 0.7, 128


class GraphCL(Contrastive):
    """Tell each node's other view apart from all other nodes, after a projection head."""

    defaults = Recipe(hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.4, feature_drop=0.4)
    floats_per_width = 9

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__(features, recipe)
        width = recipe.hidden[-1]
        self.encoder = GCN([features, *recipe.hidden], batch_norm=True)
        self.head = nn.Sequential(
            nn.Linear(width, PROJECTED), nn.ELU(), nn.Linear(PROJECTED, PROJECTED)
        )

    def loss(self, first: View, second: View) -> Tensor:
        return info_nce(self.head(self.encoder(first)), self.head(self.encoder(second)), TAU)
