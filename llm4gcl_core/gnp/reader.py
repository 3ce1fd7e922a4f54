"""FLAN-T5 as a scorer of options, with soft tokens before its input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.errors import InputError
from llm4gcl_core.gnp.questions import LETTERS, Question
from llm4gcl_core.pretrained import load_generator, loading

DEFAULT_LLM = "google/flan-t5-small"


class Reader(nn.Module):
    def __init__(self, name: str, tuning: str) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        with loading(name):
            self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.llm = load_generator(name, torch.float32)
        # Soft tokens are padded on the left, which is harmless only under relative positions.
        if "t5" not in self.llm.config.model_type:
            raise InputError(f"GNP needs a T5 model, such as {DEFAULT_LLM}; {name!r} is not one.")
        runtime.require_memory(
            self.llm.num_parameters() * (16 if tuning == "full" else 6),
            f"{name} ({tuning})",
            "Use a smaller model, or LoRA.",
        )
        self.llm.requires_grad_(tuning == "full")
        if tuning == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            inject_adapter_in_model(
                LoraConfig(r=16, lora_alpha=32, target_modules=["q", "v"]), self.llm
            )
        self.letters = [self._plain(letter)[-1] for letter in LETTERS]
        self.width: int = self.llm.config.d_model
        # T5's word vectors are large. A soft token of ordinary size is drowned after one layer.
        self.scale: float = self.llm.get_input_embeddings().weight.std().item()

    def _plain(self, text: str) -> list[int]:
        for special in ("</s>", "<pad>", "<extra_id_"):  # in a question, these are text
            text = text.replace(special, f"< {special[1:]}")
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def tokenize(self, question: Question, before: str, facts: str, limit: int) -> list[int]:
        """To fit `limit`, the context is cut first, then the facts; never the question."""
        options = " ".join(f"{LETTERS[i]}. {option}" for i, option in enumerate(question.options))
        head = self._plain(before)
        tail = self._plain(f"Question: {question.text} Options: {options} Answer with a letter:")
        if len(tail) > 4 * limit:
            raise InputError(f"A question has over {4 * limit} tokens: {question.text[:60]!r}...")
        support = self._plain(facts) + self._plain(question.context[: 32 * limit])
        room = max(0, limit - len(head) - len(tail) - 1)
        return [*head, *support[:room], *tail, self.tokenizer.eos_token_id]

    def forward(self, inputs: Tensor, mask: Tensor, options: Sequence[int]) -> Tensor:
        """The logits of the options' letters, [questions, most options]; -inf past a row's own."""
        start = mask.new_full((len(mask), 1), self.llm.config.decoder_start_token_id)
        output = self.llm(
            inputs_embeds=inputs, attention_mask=mask, decoder_input_ids=start, use_cache=False
        )
        logits = output.logits[:, 0, self.letters[: max(options)]].float()
        beyond = torch.arange(max(options), device=mask.device) >= mask.new_tensor(options)[:, None]
        return logits.masked_fill(beyond, -torch.inf)
