"""Rows of vectors: normalising, comparing and reducing them."""

import torch
import torch.nn.functional as F
from torch import Tensor


def standardised(z: Tensor) -> Tensor:
    """Centred rows of length 1, so that their scale and offset have no effect."""
    z = z / z.abs().max().clamp(min=1e-30)
    return F.normalize(z - z.mean(0), dim=1)


def normalise_(x: Tensor, eps: float = 1e-12) -> Tensor:
    """Rows of length 1, in place: a copy takes gigabytes in a large graph."""
    return F.normalize(x, eps=eps, out=x)


def paired_products(left: Tensor, right: Tensor, pairs: Tensor) -> Tensor:
    """`left[a] @ right[b]` for each column `a, b` of `pairs`, in parts that stay in the cache."""
    parts = [
        (left.index_select(0, a) * right.index_select(0, b)).sum(1)
        for a, b in pairs.split(1024, dim=1)
    ]
    return torch.cat(parts)


def principal_axes(x: Tensor, count: int) -> Tensor:
    """The `count` directions in which the rows of a centred `x` vary most: [width, count]."""
    axes = torch.linalg.eigh((x.T @ x).double()).eigenvectors.flip(1)[:, :count].float()
    # A direction's sign is arbitrary, and should not depend on the machine.
    return axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
