"""Normalising rows of vectors."""

import torch.nn.functional as F
from torch import Tensor


def standardised(z: Tensor) -> Tensor:
    """Centred rows of length 1, so that their scale and offset have no effect."""
    z = z / z.abs().max().clamp(min=1e-30)
    return F.normalize(z - z.mean(0), dim=1)
