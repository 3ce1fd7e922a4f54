"""GCN and GAT layers on `Sparse` matrices. They compute what PyTorch Geometric's do."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core.maths.sparse import Pattern, Sparse
from llm4gcl_core.methods.views import View


def glorot(*shape: int) -> nn.Parameter:
    """Weights whose last two dimensions are a layer's inputs and outputs."""
    bound = (6 / sum(shape[-2:])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Dropout from 16 random bits an element: PyTorch's CPU generator is the slow part."""
    if not training or not rate or x.is_cuda:
        return F.dropout(x, rate, training)
    bits = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= round(rate * 2**16) - 2**15
    return x * kept.view(torch.uint8).to(x.dtype).div_(1 - rate)


def drop_features(x: Tensor | Sparse, rate: float, training: bool) -> Tensor | Sparse:
    if isinstance(x, Sparse):
        return x.with_values(dropout(x.values, rate, training))
    return dropout(x, rate, training)


class PReLU(nn.PReLU):
    """`nn.PReLU` with a backward pass that is vectorised on the CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if input.is_cuda else _PReLU.apply(input, self.weight)


class _PReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.slope = slope.item()
        return F.leaky_relu(x, ctx.slope)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        (x,) = ctx.saved_tensors
        scratch = x.clamp(max=0).mul_(grad)
        grad_slope = scratch.sum().float().reshape(1)
        torch.ops.aten.leaky_relu_backward(grad, x, ctx.slope, False, grad_input=scratch)
        return scratch, grad_slope


class GCN(nn.Module):
    """Graph convolutions, each followed by BatchNorm (or a bias) and PReLU."""

    def __init__(self, widths: Sequence[int], batch_norm: bool) -> None:
        super().__init__()
        self.weights = nn.ParameterList(glorot(*shape) for shape in pairwise(widths))
        self.after = nn.ModuleList(
            nn.Sequential(_batch_norm(width) if batch_norm else Bias(width), PReLU())
            for width in widths[1:]
        )

    def layers(self, view: View, rate: float = 0.0, nodes: Tensor | None = None) -> list[Tensor]:
        """Every layer's output, with dropout between layers. The last is for `nodes` alone."""
        outputs = []
        for layer, (weight, after) in enumerate(zip(self.weights, self.after, strict=True)):
            wanted = nodes if layer == len(self.weights) - 1 else None
            if layer == 0:
                h = view.convolve(weight)
                h = h if wanted is None else h[wanted]
            elif wanted is None:
                h = view.adjacency @ (dropout(h, rate, self.training) @ weight)
            else:  # in this order, the dense product has only the wanted rows
                h = (view.adjacency.rows(wanted) @ dropout(h, rate, self.training)) @ weight
            h = after(h)
            outputs.append(h)
        return outputs

    def forward(self, view: View, nodes: Tensor | None = None) -> Tensor:
        """For all nodes, or for those of `view.some_nodes`."""
        return self.layers(view, nodes=nodes)[-1]


class Bias(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias.to(x.dtype)


def _batch_norm(width: int) -> nn.Module:
    # Embedding sees all nodes, so the graph's own statistics are exact and need no averages.
    return nn.BatchNorm1d(width, track_running_stats=False)


def attention(pattern: Pattern, source: Tensor, target: Tensor, rate: float = 0.0) -> Sparse:
    """GAT's weights from each node's scores, [nodes, heads]. A block per head."""
    rows, heads = pattern.rows, source.shape[1]
    scores = source.float().index_select(0, pattern.columns) + target.float().index_select(0, rows)
    scores = F.leaky_relu(scores, 0.2)  # [entries, heads]
    with torch.no_grad():
        top = torch.zeros_like(target, dtype=scores.dtype).scatter_reduce_(
            0, rows[:, None].expand_as(scores), scores, "amax", include_self=False
        )
    weights = (scores - top.index_select(0, rows)).exp()
    totals = torch.zeros_like(top).scatter_add(0, rows[:, None].expand_as(weights), weights)
    weights = dropout(weights / totals.index_select(0, rows), rate)
    return Sparse(pattern.tiled(heads), weights.T.flatten())


class Attend(nn.Module):
    """A GAT layer between its linear map and its bias: [nodes, heads * width], in and out."""

    def __init__(self, heads: int, width: int, rate: float = 0.0) -> None:
        super().__init__()
        self.score = glorot(heads, width, 2)  # a node as source, and as target
        self.rate = rate

    def forward(self, h: Tensor, pattern: Pattern) -> Tensor:
        heads, width, _ = self.score.shape
        h = h.view(-1, heads, width).transpose(0, 1).contiguous()  # [heads, nodes, width]
        source, target = (h @ self.score).permute(2, 1, 0).contiguous()  # each [nodes, heads]
        weights = attention(pattern, source, target, self.rate if self.training else 0.0)
        mixed = (weights @ h.view(-1, width)).view(heads, -1, width)
        return mixed.transpose(0, 1).flatten(1)
