"""Where PyTorch has several kernels for a transformer's work on a CPU, the faster one."""

import platform
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from llm4gcl_core import runtime

PLAIN_UP_TO = 512  # tokens; plain attention holds a score for each pair of them


def choose_attention(model: Any, tokens: int) -> None:
    """Without AMX, PyTorch's fused attention is slow in bfloat16, and most so backward."""
    is_slow = runtime.precision() == torch.bfloat16 and not torch.cpu._is_amx_tile_supported()
    if runtime.device().type == "cpu" and is_slow and tokens <= PLAIN_UP_TO:
        model.set_attn_implementation("eager")


class FastLinear(TorchFunctionMode):
    """Inside this block, linear layers that run in float32 with no gradient go to oneDNN.

    PyTorch gives them to MKL, which leaves half of an AMD processor's AVX-512 unused.
    """

    def __init__(self) -> None:
        super().__init__()
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        self.available = is_x86 and torch.backends.mkldnn.is_available()

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is F.linear and self.available and not kwargs and _is_plain(args[0]):
            return _linear(*args)
        return func(*args, **kwargs or {})


def _is_plain(x: Tensor) -> bool:
    is_special = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    return x.is_cpu and x.dtype == torch.float32 and x.dim() > 1 and not is_special


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
