"""S2GAE: a graph autoencoder on masked edges (Tan et al., 2023)."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.errors import InputError, require_counts, require_shares
from llm4gcl_core.methods.geometric import Geometric
from llm4gcl_core.methods.layers import GCN, dropout
from llm4gcl_core.methods.method import Method, Recipe
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class S2GAERecipe(Recipe):
    decoder_width: int = 256
    dropout: float = 0.5
    max_pairs: int = 65_536  # masked edges scored in an epoch, which bounds the decoder's memory

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(decoder_width=self.decoder_width, max_pairs=self.max_pairs)
        require_shares(dropout=self.dropout)
        if not self.edge_drop:
            raise InputError("S2GAE learns from the edges that it hides: edge_drop cannot be 0.")


class S2GAE(Method):
    """Hide edges, and tell them from random pairs by the cross-correlation of all layers."""

    defaults = S2GAERecipe(hidden=(128, 128), epochs=200, lr=1e-3, edge_drop=0.5)
    floats_per_width = 8
    recipe: S2GAERecipe
    encoder: GCN | Geometric

    def __init__(self, features: int, recipe: S2GAERecipe) -> None:
        super().__init__(features, recipe)
        self.encoder = recipe.new_encoder(features, batch_norm=False)
        width = min(recipe.hidden)  # the decoder multiplies layers, so wider ones are narrowed
        self.narrow = nn.ModuleList(
            nn.Identity() if w == width else nn.Linear(w, width) for w in recipe.hidden
        )
        crossed, inner = len(recipe.hidden) ** 2 * width, recipe.decoder_width
        self.hidden = nn.ModuleList(nn.Linear(n, inner) for n in (crossed, inner))
        self.output = nn.Linear(inner, 1)

    def objective(self, first: View, second: View) -> Tensor:
        edges = first.all_edges
        keep = edges.draw(self.recipe.edge_drop)
        hidden = edges.pairs[:, ~keep]
        order = torch.randperm(hidden.shape[1], device=keep.device)
        hidden = hidden[:, order[: self.recipe.max_pairs]]
        view = replace(first.masked(0, self.recipe.feature_drop), adjacency=edges.adjacency(keep))
        layers = self.encoder.layers(view, self.recipe.dropout)
        layers = [narrow(layer) for narrow, layer in zip(self.narrow, layers, strict=True)]
        pairs = torch.cat([hidden, torch.randint_like(hidden, edges.num_nodes)], dim=1)
        real, random = self.decode(torch.stack(layers, dim=1), pairs).view(2, hidden.shape[1])
        return (F.softplus(-real) + F.softplus(random)).sum() / max(len(real), 1)

    def decode(self, layers: Tensor, pairs: Tensor) -> Tensor:
        """An edge's logit from its ends' embeddings. `layers` is [nodes, layers, width]."""
        first, second = (layers.index_select(0, end) for end in pairs)
        h = (first[:, :, None] * second[:, None]).flatten(1)  # [pairs, layers * layers * width]
        for linear in self.hidden:
            h = dropout(linear(h).relu_(), self.recipe.dropout, self.training)
        return self.output(h).float().flatten()

    def embed(self, view: View) -> Tensor:
        return torch.cat(self.encoder.layers(view), dim=1)
