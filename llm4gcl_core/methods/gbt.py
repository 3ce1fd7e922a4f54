"""GBT: Graph Barlow Twins (Bielak et al., 2022)."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.errors import require_counts
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View


def barlow_twins(first: Tensor, second: Tensor, redundancy_weight: float = 1.0) -> Tensor:
    """Push the cross-correlation of two views' features, each [nodes, width], to the identity."""
    nodes, width = first.shape
    first, second = (F.batch_norm(z, None, None, training=True) for z in (first, second))
    correlation = (first.T @ second).float() / nodes  # [width, width]
    invariance = (1 - correlation.diagonal()).square().sum()
    redundancy = correlation.square().sum() - correlation.diagonal().square().sum()
    return invariance + redundancy_weight * redundancy / width


@dataclass(frozen=True)
class GBTRecipe(Recipe):
    redundancy_weight: float = 1.0  # the paper's lambda is this, over the width
    loss_nodes: int = 4096  # in a larger graph, each epoch's loss is on a random sample

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(loss_nodes=self.loss_nodes)


class GBT(Contrastive):
    """Make each feature agree across two views, and differ from the other features."""

    defaults = GBTRecipe(hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.6, feature_drop=0.3)
    floats_per_width = 7
    recipe: GBTRecipe

    def __init__(self, features: int, recipe: GBTRecipe) -> None:
        super().__init__(features, recipe)
        self.encoder = recipe.new_encoder(features)

    def loss(self, first: View, second: View) -> Tensor:
        nodes = first.some_nodes(self.recipe.loss_nodes)
        a, b = self.encoder(first, nodes), self.encoder(second, nodes)
        return barlow_twins(a, b, self.recipe.redundancy_weight)
