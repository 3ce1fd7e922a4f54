"""What all Hugging Face models here share: loading, revisions and batching by token count."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.errors import InputError

Tokens = Sequence[Sequence[int]]


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the tokenizer and the weights each raise their own
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"Cannot load the model {model!r}. It must be a folder, or a name on huggingface.co "
            f"that this machine can reach. The cause: {cause}"
        ) from error


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Load quietly inside the block. A failure is an error that names the model."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with _explained(model):
            yield
    finally:
        logging.set_verbosity(level)


def load_generator(model: str, dtype: torch.dtype) -> Any:
    """A language model, encoder-decoder or causal."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

    with loading(model):
        config = AutoConfig.from_pretrained(model)
        if getattr(config, "dense_act_fn", None) == "gelu_new":
            config.dense_act_fn = "gelu_pytorch_tanh"  # T5's own function, in one kernel
        kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        return kind.from_pretrained(model, config=config, dtype=dtype)


def revision(model: str) -> str:
    """The commit of a hub model, or a hash of a model folder's files."""
    if not Path(model).is_dir():
        return _hub_revision(model)
    digest = hashlib.sha256()
    for path in sorted(Path(model).rglob("*")):
        if path.is_file() and ".git" not in path.relative_to(model).parts:
            status = path.stat()
            digest.update(_file_hash(path.resolve(), status.st_size, status.st_ctime_ns))
    return digest.hexdigest()


@cache
def _file_hash(path: Path, *_unchanged: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@cache
def _hub_revision(model: str) -> str:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    with _explained(model):
        try:
            file = hf_hub_download(model, "config.json")
        except EntryNotFoundError:
            file = hf_hub_download(model, "modules.json")  # all that some static models have
    return Path(file).parent.name


def batches_by_length(tokens: Tokens, cpu_budget: int = 2048) -> list[list[int]]:
    """Indices of texts of like length, longest first, in batches of about equal padded size."""
    budget = cpu_budget * (1 if runtime.device().type == "cpu" else 16)
    order = np.argsort([-len(row) for row in tokens], kind="stable").tolist()
    batches, start = [], 0
    while start < len(order):
        size = max(1, budget // max(1, len(tokens[order[start]])))
        batches.append(order[start : start + size])
        start += size
    return batches


def padded(tokens: Tokens, pad: int, left: bool = False) -> dict[str, Tensor]:
    lengths = torch.tensor([len(row) for row in tokens])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    mask = mask.flip(1) if left else mask
    ids = torch.full(mask.shape, pad)
    ids[mask] = torch.tensor([token for row in tokens for token in row], dtype=torch.long)
    device = runtime.device()
    return {"input_ids": ids.to(device), "attention_mask": mask.long().to(device)}
