"""The baselines: each method as people write it today, with the package's architecture.

`GCNConv` or `GATConv` on an edge list, in float32, with a dense InfoNCE.
"""

import copy
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.utils import dropout_edge, mask_feature

from llm4gcl_core.methods.train import schedule


class Encoder(nn.Module):
    def __init__(
        self, convs: list[nn.Module], widths: list[int], norm: bool, dropout: float = 0
    ) -> None:
        super().__init__()
        self.convs, self.dropout = nn.ModuleList(convs), dropout
        normalise = nn.BatchNorm1d if norm else nn.Identity
        self.after = nn.ModuleList(
            nn.Sequential(normalise(width, track_running_stats=False), nn.PReLU())
            for width in widths
        )

    def forward(self, x: Tensor, edges: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        for conv, after in zip(self.convs, self.after, strict=True):
            x = after(conv(F.dropout(x, self.dropout, self.training) if outputs else x, edges))
            outputs.append(x)
        return outputs


class Stock(nn.Module):
    def __init__(self, method: str, features: int, recipe: Any) -> None:
        super().__init__()
        self.method, self.recipe = method, recipe
        hidden, width = list(recipe.hidden), recipe.hidden[-1]
        shapes = list(pairwise([features, *hidden]))
        if method == "graphmae":
            heads, rate = recipe.heads, recipe.attention_dropout
            convs = [GATConv(a, b // heads, heads, dropout=rate, bias=False) for a, b in shapes]
            self.encoder = Encoder(convs, hidden, False, recipe.feature_drop)
            self.token = nn.Parameter(torch.zeros(features))
            self.head, self.decoder = (
                nn.Linear(width, width, bias=False),
                GATConv(width, features, dropout=rate),
            )
            return
        masks_edges = method == "s2gae"
        self.encoder = Encoder(
            [GCNConv(*shape) for shape in shapes],
            hidden,
            not masks_edges,
            recipe.dropout if masks_edges else 0,
        )
        if method == "graphcl":
            size = recipe.head_width
            self.head = nn.Sequential(nn.Linear(width, size), nn.ELU(), nn.Linear(size, size))
        elif method == "bgrl":
            size = recipe.predictor_width
            self.head = nn.Sequential(nn.Linear(width, size), nn.PReLU(), nn.Linear(size, width))
            self.target = copy.deepcopy(self.encoder).requires_grad_(False)
            for conv in self.target.convs:
                conv.reset_parameters()
        elif masks_edges:
            size, after = recipe.decoder_width, [nn.ReLU(), nn.Dropout(recipe.dropout)]
            crossed = len(hidden) * sum(hidden)
            self.head = nn.Sequential(
                nn.Linear(crossed, size), *after, nn.Linear(size, size), *after, nn.Linear(size, 1)
            )

    def views(self, x: Tensor, edges: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for _ in range(2):
            kept, _ = dropout_edge(edges, self.recipe.edge_drop, force_undirected=True)
            yield mask_feature(x, self.recipe.feature_drop)[0], kept

    def graphcl(self, x: Tensor, edges: Tensor) -> Tensor:
        def one_way(a: Tensor, b: Tensor) -> Tensor:
            within, between = (torch.exp(a @ other.T / self.recipe.temperature) for other in (a, b))
            return -(between.diag() / (within.sum(1) + between.sum(1) - within.diag())).log().mean()

        a, b = (F.normalize(self.head(self.encoder(*view)[-1])) for view in self.views(x, edges))
        return (one_way(a, b) + one_way(b, a)) / 2

    def bgrl(self, x: Tensor, edges: Tensor) -> Tensor:
        views = list(self.views(x, edges))
        return 2 - sum(
            F.cosine_similarity(self.head(self.encoder(*a)[-1]), self.target(*b)[-1]).mean()
            for a, b in (views, views[::-1])
        )

    def gbt(self, x: Tensor, edges: Tensor) -> Tensor:
        zs = (self.encoder(*view)[-1] for view in self.views(x, edges))
        a, b = ((z - z.mean(0)) / (z.std(0) + 1e-15) for z in zs)
        correlation = a.T @ b / len(a)
        off = ~torch.eye(len(correlation), dtype=torch.bool, device=x.device)
        return (1 - correlation.diag()).square().sum() + correlation[off].square().sum() / len(off)

    def graphmae(self, x: Tensor, edges: Tensor) -> Tensor:
        hidden = torch.randperm(len(x), device=x.device)[: int(self.recipe.masked * len(x))]
        swapped = hidden[: int(self.recipe.replaced * len(hidden))]
        masked = F.dropout(x, self.recipe.feature_drop)
        masked[hidden] = self.token
        masked[swapped] = x[torch.randint_like(swapped, len(x))]
        code = self.head(self.encoder(masked, edges)[-1]).index_fill(0, hidden, 0)
        cosines = F.cosine_similarity(self.decoder(code, edges)[hidden] + x.mean(0), x[hidden])
        return (1 - cosines).pow(self.recipe.exponent).mean()

    def s2gae(self, x: Tensor, edges: Tensor) -> Tensor:
        def logits(pairs: Tensor) -> Tensor:
            return self.head(
                torch.cat([a[pairs[0]] * b[pairs[1]] for a in layers for b in layers], 1)
            )

        pairs = edges[:, edges[0] < edges[1]]
        keep = torch.rand(pairs.shape[1], device=x.device) >= self.recipe.edge_drop
        layers = self.encoder(x, torch.cat([pairs[:, keep], pairs[:, keep].flip(0)], dim=1))
        hidden = pairs[:, ~keep][:, : self.recipe.max_pairs]
        random = torch.randint_like(hidden, len(x))
        return F.softplus(-logits(hidden)).mean() + F.softplus(logits(random)).mean()

    def fit(self, x: Tensor, edges: Tensor) -> Iterator[float]:
        recipe = self.recipe
        optimiser = torch.optim.Adam(self.parameters(), weight_decay=recipe.weight_decay)
        for epoch in range(recipe.epochs):
            optimiser.param_groups[0]["lr"] = recipe.lr * schedule(recipe, epoch)
            optimiser.zero_grad()
            loss = getattr(self, self.method)(x, edges)
            loss.backward()
            optimiser.step()
            if self.method == "bgrl":
                pull = (1 - recipe.momentum) * (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2
                for old, new in zip(
                    self.target.parameters(), self.encoder.parameters(), strict=True
                ):
                    old.data.lerp_(new.data, pull)
            yield loss.item()

    @torch.no_grad()
    def embed(self, x: Tensor, edges: Tensor) -> Tensor:
        layers = self.eval().encoder(x, edges)
        return torch.cat(layers, dim=1) if self.method == "s2gae" else layers[-1]
