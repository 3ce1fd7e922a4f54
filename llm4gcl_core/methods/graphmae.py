"""GraphMAE: a masked graph autoencoder (Hou et al., 2022)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from llm4gcl_core.maths.sparse import Pattern
from llm4gcl_core.methods.cosine import row_cosines
from llm4gcl_core.methods.layers import Attend, PReLU, attention, drop_features, dropout, glorot
from llm4gcl_core.methods.method import Method, Recipe
from llm4gcl_core.methods.views import View

HEADS, MASKED, REPLACED, EXPONENT, ATTENTION_DROPOUT = 4, 0.75, 0.05, 3, 0.3


class GraphMAE(Method):
    """Hide most nodes' features, and rebuild them with a GAT encoder and a GAT decoder."""

    defaults = Recipe(hidden=(512, 512), epochs=200, lr=2e-3, weight_decay=1e-4, feature_drop=0.5)
    floats_per_width, bytes_per_edge = 6, 900

    def __init__(self, features: int, recipe: Recipe) -> None:
        super().__init__(features, recipe)
        widths = [features, *recipe.hidden]
        self.token = nn.Parameter(torch.zeros(1, features))
        self.weights = nn.ParameterList(glorot(*shape) for shape in pairwise(widths))
        heads = math.gcd(HEADS, *recipe.hidden)
        self.attend = nn.ModuleList(
            Attend(heads, w // heads, ATTENTION_DROPOUT) for w in widths[1:]
        )
        self.activations = nn.ModuleList(PReLU() for _ in widths[1:])
        self.bridge = glorot(widths[-1], widths[-1])
        self.decoder = nn.Linear(widths[-1], features)
        nn.init.zeros_(self.decoder.bias)
        self.decoder_score = glorot(features, 2)

    def objective(self, first: View, second: View) -> Tensor:
        nodes, device = first.edges.num_nodes, self.token.device
        hidden = torch.randperm(nodes, device=device)[: max(1, int(MASKED * nodes))]
        swapped = hidden[: int(REPLACED * len(hidden))]
        # A linear map commutes with picking rows, so nodes are masked after it, at its width.
        rows = torch.arange(nodes, device=device).index_fill(0, hidden, nodes)
        rows[swapped] = torch.randint(nodes, swapped.shape, device=device)
        x = drop_features(first.x, self.recipe.feature_drop, self.training)
        mapped = torch.cat([x @ self.weights[0], self.token @ self.weights[0]])
        pattern = first.masked(self.recipe.edge_drop, 0).adjacency.pattern
        code = self._encode(mapped.index_select(0, rows), pattern)
        # Given the mean for free, the encoder spends no epochs on learning it.
        rebuilt = self.decode(code, pattern, hidden) + first.dense.mean(0)
        return (1 - row_cosines(rebuilt, first.dense[hidden])).pow(EXPONENT).mean()

    def decode(self, code: Tensor, pattern: Pattern, hidden: Tensor) -> Tensor:
        """Re-mask, then one GAT head, for the hidden nodes.

        With one head, attention commutes with the linear maps. So they run after it, on the
        hidden nodes only.
        """
        code = code.index_fill(0, hidden, 0)
        score = self.bridge @ (self.decoder.weight.T @ self.decoder_score)
        source, target = (code @ score).split(1, dim=1)
        weights = attention(pattern, source, target, ATTENTION_DROPOUT if self.training else 0.0)
        return self.decoder((weights @ code).index_select(0, hidden) @ self.bridge)

    def embed(self, view: View) -> Tensor:
        return self._encode(view.x @ self.weights[0], view.adjacency.pattern)

    def _encode(self, h: Tensor, pattern: Pattern) -> Tensor:
        for layer, weight in enumerate(self.weights):
            if layer:
                h = dropout(h, self.recipe.feature_drop, self.training) @ weight
            h = self.activations[layer](self.attend[layer](h, pattern))
        return h
