"""Device, precision, seeds and memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from llm4gcl_core.errors import RunError, choose

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def device() -> torch.device:
    """CUDA when present. `LLM4GCL_DEVICE` overrides it."""
    default = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(os.environ.get("LLM4GCL_DEVICE") or default)


def precision() -> torch.dtype:
    """bfloat16 where it is native (emulation is slow). `LLM4GCL_PRECISION` overrides it."""
    if name := os.environ.get("LLM4GCL_PRECISION"):
        return choose("LLM4GCL_PRECISION", name, PRECISIONS)
    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision() -> torch.autocast:
    """Matrix products inside the block run at `precision()`; weights stay float32."""
    return torch.autocast(device().type, torch.bfloat16, enabled=precision() == torch.bfloat16)


def full_precision() -> torch.autocast:
    return torch.autocast(device().type, enabled=False)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch inside the block, and give the caller its own random state back after."""
    with torch.random.fork_rng(devices=[device()] if device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def require_memory(needed: float, job: str, advice: str) -> None:
    """Refuse a job whose estimated bytes exceed the device's memory."""
    if device().type == "cuda":
        total = torch.cuda.mem_get_info(device())[1]
    else:
        total = psutil.virtual_memory().total
    if needed > 0.9 * total:
        raise RunError(
            f"{job} needs about {needed / 1e9:.1f} GB, and this {device().type} device has "
            f"{total / 1e9:.1f} GB. {advice}"
        )
