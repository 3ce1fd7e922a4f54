"""GBT: Graph Barlow Twins (Bielak et al., 2022)."""

import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.methods.layers import GCN
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View


def barlow_twins(first: Tensor, second: Tensor) -> Tensor:
    """Push the cross-correlation of two views' features, each [nodes, width], to the identity."""
    nodes, width = first.shape
    first, second = (F.batch_norm(z, None, None, training=True) for z in (first, second))
    correlation = (first.T @ second).float() / nodes  # [width, width]
    invariance = (1 - correlation.diagonal()).square().sum()
    redundancy = correlation.square().sum() - correlation.diagonal().square().sum()
    return invariance + redundancy / width


class GBT(Contrastive):
    """Make each feature agree across two views, and differ from the other features."""

    defaults = Recipe(hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.6, feature_drop=0.3)
    floats_per_width = 7

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__(features, recipe)
        self.encoder = GCN([features, *recipe.hidden], batch_norm=True)

    def loss(self, first: View, second: View) -> Tensor:
        return barlow_twins(self.encoder(first), self.encoder(second))
