"""BGRL: Bootstrapped Graph Latents (Thakoor et al., 2022)."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.errors import require_counts, require_shares
from llm4gcl_core.methods.layers import PReLU
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class BGRLRecipe(Recipe):
    momentum: float = 0.99  # of the target encoder at the start; it rises to 1
    predictor_width: int = 512
    loss_nodes: int = 4096  # in a larger graph, each epoch's loss is on a random sample

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(momentum=self.momentum)
        require_counts(predictor_width=self.predictor_width, loss_nodes=self.loss_nodes)


class BGRL(Contrastive):
    """Predict a slowly moving target encoder's embedding of the other view. No negatives."""

    defaults = BGRLRecipe(hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.5, feature_drop=0.4)
    recipe: BGRLRecipe

    def __init__(self, features: int, recipe: BGRLRecipe) -> None:
        super().__init__(features, recipe)
        self.encoder = recipe.new_encoder(features)
        self.target = recipe.new_encoder(features).requires_grad_(False)
        width, inner = recipe.hidden[-1], recipe.predictor_width
        self.predictor = nn.Sequential(nn.Linear(width, inner), PReLU(), nn.Linear(inner, width))

    def loss(self, first: View, second: View) -> Tensor:
        nodes = first.some_nodes(self.recipe.loss_nodes)
        return 2 - self._agreement(first, second, nodes) - self._agreement(second, first, nodes)

    def _agreement(self, online: View, other: View, nodes: Tensor | None) -> Tensor:
        prediction = self.predictor(self.encoder(online, nodes))
        return F.cosine_similarity(prediction, self.target(other, nodes)).mean()

    @torch.no_grad()
    def after_step(self, done: float) -> None:
        pull = (1 - self.recipe.momentum) * (1 + math.cos(math.pi * done)) / 2
        for target, online in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target.lerp_(online, pull)
