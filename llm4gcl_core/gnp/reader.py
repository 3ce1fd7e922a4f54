"""A language model as a scorer of options, with soft tokens before its input."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.chat import chat_without_thinking, without_special_tokens
from llm4gcl_core.errors import InputError
from llm4gcl_core.fast_layers import FastLayers
from llm4gcl_core.gnp.questions import LETTERS, Question
from llm4gcl_core.pretrained import load_generator, loading

DEFAULT_LLM = "google/flan-t5-small"
SLOT = "\ue000"  # stands for the question in a chat template


class Reader(nn.Module):
    """A T5 model, or a decoder-only one, with or without a chat template."""

    def __init__(self, name: str, tuning: str) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        with loading(name):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.llm = load_generator(name, torch.float32)
        self.is_t5 = "t5" in self.llm.config.model_type
        # Soft tokens are padded on the left, which an encoder bears only with relative positions.
        if self.llm.config.is_encoder_decoder and not self.is_t5:
            raise InputError(f"GNP needs a T5 or a decoder-only model; {name!r} is neither.")
        runtime.require_memory(
            self.llm.num_parameters() * (16 if tuning == "full" else 8),
            f"{name} ({tuning})",
            "Use a smaller model, or LoRA.",
        )
        self.llm.requires_grad_(tuning == "full")
        if tuning == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            layers = ["q", "v"] if self.is_t5 else "all-linear"
            inject_adapter_in_model(
                LoraConfig(r=16, lora_alpha=32, target_modules=layers), self.llm
            )
        self.pad: int = self.tokenizer.pad_token_id or 0  # it is masked, so any token serves
        self.opening, self.closing = self._frame()
        space = "" if self.is_t5 else " "  # a decoder's letter follows "Answer:"
        self.letters = [self._plain(space + letter)[-1] for letter in LETTERS]
        if tuning != "full":
            self._keep_only_letters()
        words = self.llm.get_input_embeddings().weight
        self.width: int = words.shape[1]
        # T5's word vectors are large. A soft token of ordinary size is drowned after one layer.
        self.scale: float = words.std().item()

    def _frame(self) -> tuple[list[int], list[int]]:
        """The tokens before the soft ones, and those after the question."""
        if self.is_t5:
            return [], [self.tokenizer.eos_token_id]
        turn = f"{self.tokenizer.bos_token or ''}{SLOT}\n"
        if self.tokenizer.chat_template:
            turn = chat_without_thinking(self.tokenizer, SLOT)
        before, after = turn.split(SLOT)
        return self._encode(before), self._encode(f"{after}Answer:")

    def _keep_only_letters(self) -> None:
        """The output layer is a fifth of a small model, and only 26 of its rows are ever read."""
        whole = self.llm.get_output_embeddings()
        head = nn.utils.skip_init(
            nn.Linear, whole.in_features, len(LETTERS), whole.bias is not None
        )
        head.load_state_dict({name: w[self.letters] for name, w in whole.state_dict().items()})
        self.llm.set_output_embeddings(head.requires_grad_(False))
        self.letters = list(range(len(LETTERS)))

    @cached_property
    def _frozen_in_bfloat16(self) -> dict[str, Tensor]:
        layers = ((name, m) for name, m in self.llm.named_modules() if isinstance(m, nn.Linear))
        return {
            f"{name}.weight": m.weight.bfloat16()
            for name, m in layers
            if not m.weight.requires_grad
        }

    def _run(self, **inputs: Any) -> Tensor:
        """Mixed precision would convert each frozen weight again at every step."""
        is_mixed = torch.is_autocast_enabled(runtime.device().type)
        weights = self._frozen_in_bfloat16 if is_mixed else {}
        inputs |= {"use_cache": False}
        with FastLayers():
            output = torch.func.functional_call(self.llm, weights, kwargs=inputs, tie_weights=False)
        return output.logits

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _plain(self, text: str) -> list[int]:
        if not self.is_t5:
            return self._encode(without_special_tokens(self.tokenizer, text))
        for special in ("</s>", "<pad>", "<extra_id_"):  # of T5's 103, in three passes
            text = text.replace(special, f"< {special[1:]}")
        return self._encode(text)

    def tokenize(self, question: Question, before: str, facts: str, limit: int) -> list[int]:
        """To fit `limit`, the context is cut first, then the facts; never the question."""
        options = " ".join(f"{LETTERS[i]}. {option}" for i, option in enumerate(question.options))
        head = self._plain(before)
        tail = self._plain(f" Question: {question.text} Options: {options} Answer with a letter:")
        if len(tail) > 4 * limit:
            raise InputError(f"A question has over {4 * limit} tokens: {question.text[:60]!r}...")
        support = self._plain(facts) + self._plain(question.context[: 32 * limit])
        room = max(0, limit - len(head) - len(tail) - len(self.closing))
        return [*head, *support[:room], *tail, *self.closing]

    def forward(self, inputs: Tensor, mask: Tensor, options: Sequence[int]) -> Tensor:
        """The logits of the options' letters, [questions, most options]; -inf past a row's own."""
        logits = self._first_word(inputs, mask) if self.is_t5 else self._next_word(inputs, mask)
        beyond = torch.arange(max(options), device=mask.device) >= mask.new_tensor(options)[:, None]
        return logits[:, self.letters[: max(options)]].float().masked_fill(beyond, -torch.inf)

    def _first_word(self, inputs: Tensor, mask: Tensor) -> Tensor:
        start = mask.new_full((len(mask), 1), self.llm.config.decoder_start_token_id)
        return self._run(inputs_embeds=inputs, attention_mask=mask, decoder_input_ids=start)[:, 0]

    def _next_word(self, inputs: Tensor, mask: Tensor) -> Tensor:
        opening = mask.new_tensor(self.opening).expand(len(mask), -1)
        inputs = torch.cat([self.llm.get_input_embeddings()(opening), inputs], dim=1)
        mask = torch.cat([torch.ones_like(opening), mask], dim=1)
        # All padding moves to the left, so that every row ends at its last token.
        mask, order = mask.sort(dim=1, stable=True)
        logits = self._run(
            inputs_embeds=inputs.take_along_dim(order[..., None], dim=1),
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0),
            logits_to_keep=1,
        )
        return logits[:, -1]
