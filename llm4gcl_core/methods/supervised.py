"""The supervised baselines, GCN (Kipf and Welling, 2017) and GAT (Velickovic et al., 2018).

Each split has its own model. They sit side by side in one module, and train in one pass.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data import Split, TextGraph
from llm4gcl_core.errors import choose, require_counts
from llm4gcl_core.methods.layers import Attend, Bias, drop_features, dropout, glorot
from llm4gcl_core.methods.views import View
from llm4gcl_core.progress import progress

EPOCHS, VALIDATE_EVERY, WEIGHT_DECAY = 200, 5, 5e-4
MAX_ENTRIES = 2**24  # adjacency entries times attention heads, in the models that train at once


class SideBySide(nn.Module):
    """Two layers for each of `models` models. Returns [nodes, models * classes]."""

    width: int
    rate: float
    lr: float
    bytes_per_edge: int  # as the `scale` benchmark measures

    def __init__(self, models: int, features: int, classes: int) -> None:
        super().__init__()
        first = glorot(models, features, self.width).detach()
        self.first = nn.Parameter(first.transpose(0, 1).flatten(1).contiguous())
        self.second = glorot(models, self.width, classes)
        self.biases = nn.ModuleList([Bias(models * self.width), Bias(models * classes)])

    def first_map(self, view: View) -> Tensor:
        return drop_features(view.x, self.rate, self.training) @ self.first

    def second_map(self, h: Tensor) -> Tensor:
        h = dropout(h, self.rate, self.training).view(len(h), -1, self.width)
        return (h.transpose(0, 1) @ self.second).transpose(0, 1).flatten(1)


class SupervisedGCN(SideBySide):
    width, rate, lr, bytes_per_edge = 16, 0.5, 0.01, 250

    def forward(self, view: View) -> Tensor:
        h = self.biases[0](view.adjacency @ self.first_map(view)).relu()
        return self.biases[1](view.adjacency @ self.second_map(h))


class SupervisedGAT(SideBySide):
    width, rate, lr, bytes_per_edge = 64, 0.6, 0.005, 1400

    def __init__(self, models: int, features: int, classes: int) -> None:
        super().__init__(models, features, classes)
        self.attend = nn.ModuleList(
            [Attend(models * 8, 8, self.rate), Attend(models, classes, self.rate)]
        )

    def forward(self, view: View) -> Tensor:
        h = F.elu(self.biases[0](self.attend[0](self.first_map(view), view.adjacency.pattern)))
        return self.biases[1](self.attend[1](self.second_map(h), view.adjacency.pattern))


SUPERVISED: dict[str, type[SideBySide]] = {"gcn": SupervisedGCN, "gat": SupervisedGAT}


def supervised_predictions(
    graph: TextGraph, x: Tensor, method: str, splits: Split, seed: int, epochs: int | None = None
) -> Tensor:
    """Each split's class for every node, at its best validation epoch: [splits, nodes]."""
    architecture = choose("supervised method", method, SUPERVISED)
    require_counts(epochs=epochs)
    runtime.require_memory(
        1e9 + 16 * x.numel() + architecture.bytes_per_edge * graph.num_edges,
        f"{method} on {graph.num_nodes:,} nodes and {graph.num_edges:,} edges",
        "Use fewer features, or a sample of the graph (max_nodes).",
    )
    view = View.of(graph, x)
    at_once = max(1, MAX_ENTRIES // (8 * len(view.adjacency.values)))
    labels, parts = graph.labels.to(runtime.device()), []
    with runtime.seeded(seed):
        for train, val in zip(splits.train.split(at_once), splits.val.split(at_once), strict=True):
            model = architecture(len(train), view.width, len(graph.class_names)).to(labels.device)
            train, val = train.to(labels.device), val.to(labels.device)
            parts.append(_fit(model, view, labels, train, val, epochs or EPOCHS, method))
    return torch.cat(parts).cpu()


def _fit(
    model: SideBySide,
    view: View,
    labels: Tensor,
    train: Tensor,
    val: Tensor,
    epochs: int,
    name: str,
) -> Tensor:
    def logits() -> Tensor:
        with runtime.mixed_precision():
            return model(view).float().view(len(labels), len(train), -1).transpose(0, 1)

    optimiser = torch.optim.Adam(
        model.parameters(), model.lr, weight_decay=WEIGHT_DECAY, fused=True
    )
    own = torch.arange(len(train), device=labels.device)[:, None]
    best = labels.new_full((len(train),), -1)
    predictions = labels.new_zeros(len(train), len(labels))
    for epoch in progress(range(1, epochs + 1), name):
        model.train()
        losses = F.cross_entropy(logits()[own, train].mT, labels[train], reduction="none")
        optimiser.zero_grad()
        losses.mean(1).sum().backward()
        optimiser.step()
        if epoch % VALIDATE_EVERY == 0 or epoch == epochs:
            model.eval()
            with torch.no_grad():
                current = logits().argmax(2)
            right = (current[own, val] == labels[val]).sum(1)
            predictions[right >= best] = current[right >= best]
            best = best.maximum(right)
    return predictions
