"""S2GAE: a graph autoencoder on masked edges (Tan et al., 2023)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.errors import InputError
from llm4gcl_core.methods.layers import GCN, dropout
from llm4gcl_core.methods.method import Method, Recipe
from llm4gcl_core.methods.views import View

DECODER_WIDTH, DROPOUT = 256, 0.5
MAX_PAIRS = 65_536  # masked edges scored in an epoch, which bounds the decoder's memory


class S2GAE(Method):
    """Hide edges, and tell them from random pairs by the cross-correlation of all layers."""

    defaults = Recipe(hidden=(128, 128), epochs=200, lr=1e-3, edge_drop=0.5)
    floats_per_width = 8
    encoder: GCN

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__(features, recipe)
        if not recipe.edge_drop:
            raise InputError("S2GAE learns from the edges that it hides: edge_drop cannot be 0.")
        self.encoder = GCN([features, *recipe.hidden], batch_norm=False)
        width = min(recipe.hidden)  # the decoder multiplies layers, so wider ones are narrowed
        self.narrow = nn.ModuleList(
            nn.Identity() if w == width else nn.Linear(w, width) for w in recipe.hidden
        )
        crossed = len(recipe.hidden) ** 2 * width
        self.hidden = nn.ModuleList(nn.Linear(n, DECODER_WIDTH) for n in (crossed, DECODER_WIDTH))
        self.output = nn.Linear(DECODER_WIDTH, 1)

    def objective(self, first: View, second: View) -> Tensor:
        edges = first.edges
        keep = edges.draw(self.recipe.edge_drop)
        hidden = edges.pairs[:, ~keep]
        hidden = hidden[:, torch.randperm(hidden.shape[1], device=keep.device)[:MAX_PAIRS]]
        view = replace(first.masked(0, self.recipe.feature_drop), adjacency=edges.adjacency(keep))
        layers = self.encoder.layers(view, DROPOUT)
        layers = [narrow(layer) for narrow, layer in zip(self.narrow, layers, strict=True)]
        pairs = torch.cat([hidden, torch.randint_like(hidden, edges.num_nodes)], dim=1)
        real, random = self.decode(torch.stack(layers, dim=1), pairs).view(2, hidden.shape[1])
        return (F.softplus(-real) + F.softplus(random)).sum() / max(len(real), 1)

    def decode(self, layers: Tensor, pairs: Tensor) -> Tensor:
        """An edge's logit from its ends' embeddings. `layers` is [nodes, layers, width]."""
        first, second = (layers.index_select(0, end) for end in pairs)
        h = (first[:, :, None] * second[:, None]).flatten(1)  # [pairs, layers * layers * width]
        for linear in self.hidden:
            h = dropout(linear(h).relu_(), DROPOUT, self.training)
        return self.output(h).float().flatten()

    def embed(self, view: View) -> Tensor:
        return torch.cat(self.encoder.layers(view), dim=1)
