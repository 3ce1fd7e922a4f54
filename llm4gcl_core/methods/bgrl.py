"""BGRL: Bootstrapped Graph Latents (Thakoor et al., 2022)."""

import math

import torch
from torch import Tensor, nn

from llm4gcl_core.methods.cosine import row_cosines
from llm4gcl_core.methods.layers import GCN, PReLU
from llm4gcl_core.methods.method import Contrastive, Recipe
from llm4gcl_core.methods.views import View

MOMENTUM, PREDICTOR_WIDTH = 0.99, 512


class BGRL(Contrastive):
    """Predict a slowly moving target encoder's embedding of the other view. No negatives."""

    defaults = Recipe(hidden=(512, 256), epochs=100, lr=1e-3, edge_drop=0.5, feature_drop=0.4)

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__(features, recipe)
        widths = [features, *recipe.hidden]
        self.encoder = GCN(widths, batch_norm=True)
        self.target = GCN(widths, batch_norm=True).requires_grad_(False)
        self.predictor = nn.Sequential(
            nn.Linear(widths[-1], PREDICTOR_WIDTH), PReLU(), nn.Linear(PREDICTOR_WIDTH, widths[-1])
        )

    def loss(self, first: View, second: View) -> Tensor:
        return 2 - self._agreement(first, second) - self._agreement(second, first)

    def _agreement(self, online: View, other: View) -> Tensor:
        return row_cosines(self.predictor(self.encoder(online)), self.target(other)).mean()

    @torch.no_grad()
    def after_step(self, done: float) -> None:
        pull = (1 - MOMENTUM) * (1 + math.cos(math.pi * done)) / 2
        for target, online in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target.lerp_(online, pull)
