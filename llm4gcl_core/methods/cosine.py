"""Cosines between matching rows, for losses whose target is a constant."""

from typing import Any

import torch
from torch import Tensor


def row_cosines(prediction: Tensor, target: Tensor) -> Tensor:
    """`F.cosine_similarity` with two passes over the rows in its backward pass, and not a dozen."""
    return _RowCosines.apply(prediction.float(), target.detach().float())


class _RowCosines(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, prediction: Tensor, target: Tensor) -> Tensor:
        length = prediction.norm(dim=1).clamp(min=1e-8)
        lengths = length * target.norm(dim=1).clamp(min=1e-8)
        cosines = (prediction * target).sum(1) / lengths
        ctx.save_for_backward(prediction, target, length, lengths, cosines)
        return cosines

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        prediction, target, length, lengths, cosines = ctx.saved_tensors
        toward = target * (grad / lengths)[:, None]
        return toward.addcmul_(prediction, (-grad * cosines / length**2)[:, None]), None
