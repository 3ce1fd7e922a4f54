"""A Hugging Face model on this machine: encoder-decoder or chat."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.chat import chat, chat_without_thinking, without_special_tokens
from llm4gcl_core.errors import InputError, require_counts
from llm4gcl_core.fast_layers import FastLayers
from llm4gcl_core.llm.base import Arrivals, Request, StoredLLM
from llm4gcl_core.llm.store import CUT_OFF, EMPTY, OK, Answer, Store
from llm4gcl_core.pretrained import (
    Tokens,
    batches_by_length,
    load_generator,
    loading,
    padded,
    revision,
)

Prefix = tuple[int, ...]
MAX_TOKENS = 48


class LocalLLM(StoredLLM):
    """Greedy decoding, in batches. It can also score choices, which suits small models."""

    scores_choices = True

    def __init__(
        self, model: str, context: int | None = None, max_tokens: int = MAX_TOKENS
    ) -> None:
        from transformers import AutoConfig, AutoTokenizer

        require_counts(context=context, max_tokens=max_tokens)
        self.name, self.endpoint, self.max_tokens = model, f"local@{revision(model)}", max_tokens
        with loading(model):
            self.tokenizer = AutoTokenizer.from_pretrained(model)
            config = AutoConfig.from_pretrained(model)
        self.is_seq2seq: bool = config.is_encoder_decoder
        self.is_chat = bool(self.tokenizer.chat_template) and not self.is_seq2seq
        self.context = context or min(self.tokenizer.model_max_length, 2048)
        self._positions: int = getattr(config, "max_position_embeddings", None) or self.context
        self.eos: int = self.tokenizer.eos_token_id
        self.pad: int = (
            self.eos if self.tokenizer.pad_token_id is None else self.tokenizer.pad_token_id
        )

    @cached_property
    def model(self) -> Any:
        return load_generator(self.name, runtime.precision()).to(runtime.device())

    def count_tokens(self, text: str) -> int:
        return len(self._plain(text))

    def cut(self, text: str, tokens: int) -> str:
        text = text[: 32 * tokens]
        spans = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        return text if len(spans) <= tokens else text[: spans[tokens][0]]

    def room(self, max_tokens: int) -> int:
        """A longer answer takes from the prompt only what the model has no positions for."""
        if self.is_seq2seq:
            return self.context - 1
        spare = max(0, self._positions - self.context)
        return super().room(max(min(self.max_tokens, MAX_TOKENS), self.max_tokens - spare))

    def former_room(self, max_tokens: int) -> int:
        return self.context - 1 if self.is_seq2seq else super().room(self.max_tokens)

    def _plain(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _tokens(self, prompt: str) -> list[int]:
        prompt = without_special_tokens(self.tokenizer, prompt)
        if self.is_chat:
            return self._plain(chat_without_thinking(self.tokenizer, prompt))
        return self.tokenizer.encode(prompt, verbose=False)

    @cached_property
    def _would_think(self) -> bool:
        return self.is_chat and chat_without_thinking(self.tokenizer, "?") != chat(
            self.tokenizer, "?"
        )

    def _expected_tokens(self, request: Request) -> int:
        return 0 if request.choices else self.max_tokens

    def _decoding(self, request: Request) -> object:
        decoding = {"choices": request.choices, "max_tokens": self._expected_tokens(request)}
        return {**decoding, "thinking": False} if self._would_think else decoding

    def _answer(self, requests: dict[str, Request], store: Store) -> Arrivals:
        groups = defaultdict(list)
        for key, request in requests.items():
            groups[request.choices].append(key)
        for choices, keys in groups.items():
            tokens = [self._tokens(requests[key].prompt) for key in keys]
            # Generation reads all weights for every token, so it gains from larger batches.
            for batch in batches_by_length(tokens, 2048 if choices else 8192):
                rows = [tokens[i] for i in batch]
                with torch.no_grad(), FastLayers():
                    found = self._choose(rows, choices) if choices else self._generate(rows)
                answers = {keys[i]: answer for i, answer in zip(batch, found, strict=True)}
                store.put(self.name, answers)
                yield from answers.items()

    def _generate(self, rows: Tokens) -> list[Answer]:
        batch = padded(rows, self.pad, left=not self.is_seq2seq)
        output = self.model.generate(
            **batch, max_new_tokens=self.max_tokens, do_sample=False, pad_token_id=self.pad
        )
        start = 1 if self.is_seq2seq else batch["input_ids"].shape[1]
        answers = []
        for row, written in zip(rows, output[:, start:].tolist(), strict=True):
            text = self.tokenizer.decode(written, skip_special_tokens=True).strip()
            length = sum(token not in (self.pad, self.eos) for token in written)
            status = EMPTY if not text else CUT_OFF if length == self.max_tokens else OK
            answers.append(Answer(text, status, len(row), length))
        return answers

    def _choose(self, rows: Tokens, choices: Sequence[str]) -> list[Answer]:
        """Each choice's probability when decoding may only spell one of them.

        Only the tokens at which choices part ways matter. So long names are not penalised, and
        one decoder step is usually enough.
        """
        spellings = [(*self._plain(choice), self.eos) for choice in choices]
        if len(set(spellings)) < len(choices):
            raise InputError(f"{self.name!r} cannot tell these names apart: {', '.join(choices)}.")
        following: dict[Prefix, set[int]] = defaultdict(set)
        for spelling in spellings:
            for length, token in enumerate(spelling):
                following[spelling[:length]].add(token)
        batch = padded(rows, self.pad)
        encoded = self.model.get_encoder()(**batch) if self.is_seq2seq else None
        scores = torch.zeros(len(rows), len(choices))
        for prefix, branches in following.items():
            if len(branches) > 1:
                tokens = sorted(branches)
                step = self._next(rows, prefix, batch, encoded)[:, tokens].log_softmax(1)
                for column, spelling in enumerate(spellings):
                    if spelling[: len(prefix)] == prefix:
                        scores[:, column] += step[:, tokens.index(spelling[len(prefix)])]
        shares = scores.softmax(1).tolist()
        return [Answer(json.dumps(p), OK, len(row)) for row, p in zip(rows, shares, strict=True)]

    def _next(self, rows: Tokens, prefix: Prefix, batch: dict[str, Tensor], encoded: Any) -> Tensor:
        """The logits of the token after `prefix`: [rows, vocabulary]."""
        if self.is_seq2seq:
            start = [self.model.generation_config.decoder_start_token_id, *prefix]
            inputs: dict[str, Any] = {
                "encoder_outputs": encoded,
                "attention_mask": batch["attention_mask"],
                "decoder_input_ids": batch["input_ids"].new_tensor([start] * len(rows)),
            }
        else:
            batch = padded([[*row, *prefix] for row in rows], self.pad, left=True)
            positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
            inputs = {**batch, "position_ids": positions, "logits_to_keep": 1}
        return self.model(**inputs, use_cache=False).logits[:, -1].float().cpu()
