"""The supervised baselines, GCN (Kipf and Welling, 2017) and GAT (Velickovic et al., 2018).

Each split has its own model. They sit side by side in one module, and train in one pass.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.cache import stage
from llm4gcl_core.data import Split, TextGraph
from llm4gcl_core.errors import InputError, require_counts, require_positive, require_shares
from llm4gcl_core.methods.layers import Attend, Bias, drop_features, dropout, glorot
from llm4gcl_core.methods.views import View
from llm4gcl_core.training import optimise

VALIDATE_EVERY = 5
MAX_ENTRIES = 2**24  # adjacency entries times attention heads, in the models that train at once


@dataclass(frozen=True)
class Supervision:
    """A baseline's settings. `evaluate_supervised` takes any of them by name."""

    width: int  # of the hidden layer, over all heads
    dropout: float
    lr: float
    heads: int = 1
    epochs: int = 200
    weight_decay: float = 5e-4

    def __post_init__(self) -> None:
        require_counts(width=self.width, heads=self.heads, epochs=self.epochs)
        require_positive(lr=self.lr, weight_decay=self.weight_decay or None)
        require_shares(dropout=self.dropout)
        if self.width % self.heads:
            raise InputError(f"width must be a multiple of the {self.heads} heads.")


class SideBySide(nn.Module):
    """Two layers for each of `models` models. Returns [nodes, models * classes]."""

    defaults: ClassVar[Supervision]
    bytes_per_edge: ClassVar[int]  # as the `scale` benchmark measures

    def __init__(self, models: int, features: int, classes: int, settings: Supervision) -> None:
        super().__init__()
        self.width, self.rate = settings.width, settings.dropout
        first = glorot(models, features, self.width).detach()
        self.first = nn.Parameter(first.transpose(0, 1).flatten(1).contiguous())
        self.second = glorot(models, self.width, classes)
        self.biases = nn.ModuleList([Bias(models * self.width), Bias(models * classes)])

    def first_map(self, view: View) -> Tensor:
        return drop_features(view.packed, self.rate, self.training) @ self.first

    def second_map(self, h: Tensor) -> Tensor:
        h = dropout(h, self.rate, self.training).view(len(h), -1, self.width)
        return (h.transpose(0, 1) @ self.second).transpose(0, 1).flatten(1)


class SupervisedGCN(SideBySide):
    defaults = Supervision(width=16, dropout=0.5, lr=0.01)
    bytes_per_edge = 250

    def forward(self, view: View) -> Tensor:
        h = self.biases[0](view.adjacency @ self.first_map(view)).relu()
        return self.biases[1](view.adjacency @ self.second_map(h))


class SupervisedGAT(SideBySide):
    defaults = Supervision(width=64, dropout=0.6, lr=0.005, heads=8)
    bytes_per_edge = 1400

    def __init__(self, models: int, features: int, classes: int, settings: Supervision) -> None:
        super().__init__(models, features, classes, settings)
        hidden = Attend(models * settings.heads, self.width // settings.heads, self.rate)
        self.attend = nn.ModuleList([hidden, Attend(models, classes, self.rate)])

    def forward(self, view: View) -> Tensor:
        h = F.elu(self.biases[0](self.attend[0](self.first_map(view), view.adjacency.pattern)))
        return self.biases[1](self.attend[1](self.second_map(h), view.adjacency.pattern))


SUPERVISED: dict[str, type[SideBySide]] = {"gcn": SupervisedGCN, "gat": SupervisedGAT}


@stage()
def supervised_predictions(
    graph: TextGraph,
    x: Tensor,
    architecture: type[SideBySide],
    settings: Supervision,
    splits: Split,
    seed: int,
) -> Tensor:
    """Each split's class for every node, at its best validation epoch: [splits, nodes]."""
    runtime.require_memory(
        1e9 + 16 * x.numel() + architecture.bytes_per_edge * graph.num_edges,
        f"{architecture.__name__} on {graph.num_nodes:,} nodes and {graph.num_edges:,} edges",
        "Use fewer features, or a sample of the graph (max_nodes).",
    )
    view, device = View.of(graph, x), runtime.device()
    at_once = max(1, MAX_ENTRIES // (8 * len(view.adjacency.values)))
    labels, parts = graph.labels.to(device), []
    with runtime.seeded(seed):
        for train, val in zip(splits.train.split(at_once), splits.val.split(at_once), strict=True):
            model = architecture(len(train), view.width, len(graph.class_names), settings).to(
                device
            )
            parts.append(_fit(model, settings, view, labels, train.to(device), val.to(device)))
    return torch.cat(parts).int().cpu()


def _fit(
    model: SideBySide, settings: Supervision, view: View, labels: Tensor, train: Tensor, val: Tensor
) -> Tensor:
    def logits() -> Tensor:
        return model(view).float().view(len(labels), len(train), -1).transpose(0, 1)

    def loss(_: int) -> Tensor:
        model.train()
        losses = F.cross_entropy(logits()[own, train].mT, labels[train], reduction="none")
        return losses.mean(1).sum()

    optimiser = torch.optim.Adam(
        model.parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
    )
    own = torch.arange(len(train), device=labels.device)[:, None]
    best = labels.new_full((len(train),), -1)
    predictions = labels.new_zeros(len(train), len(labels))
    for epoch, _ in enumerate(optimise(type(model).__name__, loss, optimiser, settings.epochs), 1):
        if epoch % VALIDATE_EVERY == 0 or epoch == settings.epochs:
            model.eval()
            with torch.no_grad(), runtime.mixed_precision():
                current = logits().argmax(2)
            right = (current[own, val] == labels[val]).sum(1)
            predictions[right >= best] = current[right >= best]
            best = best.maximum(right)
    return predictions
