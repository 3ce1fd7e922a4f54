"""Device, precision, seeds and memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from llm4gcl_core.errors import InputError, RunError, choose, require_seed
from llm4gcl_core.memory import usable_memory

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def device() -> torch.device:
    """CUDA when present. `LLM4GCL_DEVICE` overrides it."""
    default = "cuda" if torch.cuda.is_available() else "cpu"
    name = os.environ.get("LLM4GCL_DEVICE") or default
    if not re.fullmatch(r"cpu(:0)?|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"LLM4GCL_DEVICE must be cpu, cuda or the like of cuda:1, not {name!r}.")
    chosen = torch.device(name)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"LLM4GCL_DEVICE is {name}, and PyTorch sees {torch.cuda.device_count()} CUDA devices."
        )
    return chosen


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
    require_seed(seed)
    with torch.random.fork_rng(devices=[device()] if device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def require_memory(needed: float, job: str, advice: str) -> None:
    """Refuse a job whose estimated bytes exceed the device's memory."""
    total = torch.cuda.mem_get_info(device())[1] if device().type == "cuda" else usable_memory()
    if needed > 0.9 * total:
        raise RunError(
            f"{job} needs about {needed / 1e9:.1f} GB, and may use {total / 1e9:.1f} GB on this "
            f"{device().type} device. {advice}"
        )
