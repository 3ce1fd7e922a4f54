"""GraphMAE: a masked graph autoencoder (Hou et al., 2022)."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.errors import require_counts, require_positive, require_shares
from llm4gcl_core.maths.sparse import Pattern
from llm4gcl_core.methods.geometric import Geometric
from llm4gcl_core.methods.layers import Attend, PReLU, attention, drop_features, dropout, glorot
from llm4gcl_core.methods.method import Method, Recipe
from llm4gcl_core.methods.views import View


@dataclass(frozen=True)
class GraphMAERecipe(Recipe):
    masked: float = 0.75  # the share of nodes whose features are hidden
    replaced: float = 0.05  # the share of those that get a random node's, and not the mask token
    exponent: float = 3  # of the scaled cosine error
    heads: int = 4
    attention_dropout: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shares(masked=self.masked, replaced=self.replaced)
        require_shares(attention_dropout=self.attention_dropout)
        require_positive(exponent=self.exponent)
        require_counts(heads=self.heads)


class GAT(nn.Module):
    def __init__(self, features: int, recipe: GraphMAERecipe) -> None:
        super().__init__()
        heads, self.rate = math.gcd(recipe.heads, *recipe.hidden), recipe.feature_drop
        self.weights = nn.ParameterList(glorot(*s) for s in pairwise([features, *recipe.hidden]))
        self.attend = nn.ModuleList(
            Attend(heads, width // heads, recipe.attention_dropout) for width in recipe.hidden
        )
        self.activations = nn.ModuleList(PReLU() for _ in recipe.hidden)

    def forward(self, view: View) -> Tensor:
        return self.after_first_map(view.packed @ self.weights[0], view.adjacency.pattern)

    def after_first_map(self, h: Tensor, pattern: Pattern) -> Tensor:
        for layer, weight in enumerate(self.weights):
            if layer:
                h = dropout(h, self.rate, self.training) @ weight
            h = self.activations[layer](self.attend[layer](h, pattern))
        return h


class GraphMAE(Method):
    """Hide most nodes' features, and rebuild them with a GAT encoder and a GAT decoder."""

    defaults = GraphMAERecipe(
        hidden=(512, 512), epochs=200, lr=2e-3, weight_decay=1e-4, feature_drop=0.5
    )
    floats_per_width, bytes_per_edge = 6, 900
    recipe: GraphMAERecipe
    encoder: GAT | Geometric

    def __init__(self, features: int, recipe: GraphMAERecipe) -> None:
        super().__init__(features, recipe)
        width = recipe.hidden[-1]
        self.token = nn.Parameter(torch.zeros(1, features))
        self.encoder = (
            Geometric(recipe.encoder, features) if recipe.encoder else GAT(features, recipe)
        )
        self.bridge = glorot(width, width)
        self.decoder = nn.Linear(width, features)
        nn.init.zeros_(self.decoder.bias)
        self.decoder_score = glorot(features, 2)

    def objective(self, first: View, second: View) -> Tensor:
        recipe, nodes, device = self.recipe, len(first.x), self.token.device
        hidden = torch.randperm(nodes, device=device)[: max(1, int(recipe.masked * nodes))]
        swapped = hidden[: int(recipe.replaced * len(hidden))]
        rows = torch.arange(nodes, device=device).index_fill(0, hidden, nodes)
        rows[swapped] = torch.randint(nodes, swapped.shape, device=device)
        view = first.masked(recipe.edge_drop, 0)
        code = self.encode(view, rows)
        # Given the mean for free, the encoder spends no epochs on learning it.
        rebuilt = self.decode(code, view.adjacency.pattern, hidden) + first.x.mean(0)
        return (1 - F.cosine_similarity(rebuilt, first.x[hidden])).pow(recipe.exponent).mean()

    def encode(self, view: View, rows: Tensor) -> Tensor:
        """Each node gets the features of its entry in `rows`. One past the last is the token."""
        rate = self.recipe.feature_drop
        if isinstance(self.encoder, Geometric):
            x = torch.cat([dropout(view.x, rate, self.training), self.token])
            return self.encoder.encode(x.index_select(0, rows), view.edge_index)
        # A linear map commutes with picking rows, so nodes are masked after it, at its width.
        packed, weight = drop_features(view.packed, rate, self.training), self.encoder.weights[0]
        mapped = torch.cat([packed @ weight, self.token @ weight])
        return self.encoder.after_first_map(mapped.index_select(0, rows), view.adjacency.pattern)

    def decode(self, code: Tensor, pattern: Pattern, hidden: Tensor) -> Tensor:
        """Re-mask, then one GAT head, for the hidden nodes.

        With one head, attention commutes with the linear maps. So they run after it, on the
        hidden nodes only.
        """
        code = code.index_fill(0, hidden, 0)
        score = self.bridge @ (self.decoder.weight.T @ self.decoder_score)
        source, target = (code @ score).split(1, dim=1)
        rate = self.recipe.attention_dropout if self.training else 0.0
        weights = attention(pattern, source, target, rate)
        return self.decoder((weights @ code).index_select(0, hidden) @ self.bridge)
