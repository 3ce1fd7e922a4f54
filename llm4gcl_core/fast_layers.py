"""Faster ways through a transformer's two costly calls on a CPU, whatever its architecture."""

import platform
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
PLAIN_UP_TO = 512  # tokens; plain attention holds a score for each pair of them
MASKED = -1e30  # not -inf, or a row that is all padding would give NaN


class FastLayers(TorchFunctionMode):
    """Inside this block, PyTorch's linear layers and attention are the two functions below."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if IS_X86 and func is F.linear:
            func = linear
        elif IS_X86 and func is F.scaled_dot_product_attention:
            func = attention
        return func(*args, **kwargs or {})


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch gives float32 to MKL, which leaves an AMD processor's AVX-512 unused."""
    can_move = input.is_cpu and torch.backends.mkldnn.is_available() and input.dim() > 1
    if not can_move or torch.is_grad_enabled() or _precision(input) != torch.float32:
        return F.linear(input, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Without AMX, the fused kernel is slow in bfloat16, and most so backward."""
    is_slow = query.is_cpu and _precision(query) == torch.bfloat16
    is_plain = not (dropout_p or is_causal or enable_gqa) and key.shape[-2] <= PLAIN_UP_TO
    if not (is_slow and is_plain) or torch.cpu._is_amx_tile_supported():
        return F.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if attn_mask is not None:
        is_marks = attn_mask.dtype == torch.bool
        bias = torch.where(attn_mask, 0.0, MASKED) if is_marks else attn_mask.clamp(min=MASKED)
        scores += bias.to(scores.dtype)
    return scores.softmax(-1) @ value


def _precision(x: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
