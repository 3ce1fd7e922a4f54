"""MLM: masked language modelling (Devlin et al., 2019) on the graph's texts."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.finetune import Objective, Tuning
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.fast_layers import FastLayers
from llm4gcl_core.pretrained import batches_by_length, loading, padded

WARM_UP, MAX_HELD_OUT = 0.5, 128


class Head(nn.Module):
    """A model's own MLM head, applied to given hidden states: only the masked ones need it."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForMaskedLM
        from transformers.modeling_outputs import BaseModelOutput

        super().__init__()
        with loading(name):
            self.model, found = AutoModelForMaskedLM.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True
            )
        self.is_fresh = any(
            key.endswith(("dense.weight", "transform.weight")) for key in found["missing_keys"]
        )
        # Every architecture lays its head out differently, but each feeds it from its body.
        body = self.model.base_model.requires_grad_(False)
        body.forward = lambda *_, inputs_embeds, **__: BaseModelOutput(inputs_embeds)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.model(inputs_embeds=hidden[None]).logits[0].float()


class MLM(Objective):
    """Predict masked tokens. A model that ships without its head first trains a new one alone,
    since the gradients of a random head would damage the body."""

    lr, word_lr = 2e-5, 0.0

    def __init__(self, encoder: TransformerEncoder, graph: TextGraph, tuning: Tuning) -> None:
        from transformers import MODEL_FOR_MASKED_LM_MAPPING as MASKED_MODELS

        super().__init__(encoder, graph, tuning)
        has_mask = encoder.tokenizer.mask_token_id is not None
        if not (has_mask and type(encoder.body.config) in MASKED_MODELS):
            raise InputError(f"{encoder.name} is not a masked language model. Try tacl or giant.")
        written = np.flatnonzero([bool(text.strip()) for text in graph.texts])
        if len(written) < 2:
            raise InputError("MLM needs at least two texts that are not empty.")
        held_out = min(MAX_HELD_OUT, max(1, len(written) // 20))
        self.held_out, self.nodes = np.split(
            np.random.default_rng(0).permutation(written), [held_out]
        )
        self.head = Head(encoder.name)
        self.head_lr = 3e-3 if self.head.is_fresh else self.lr

    def loss(self, nodes: np.ndarray, done: float) -> Tensor:
        tokens = self.passages(nodes)
        warming_up = self.head.is_fresh and done < WARM_UP
        states, answers = [], []
        for part in batches_by_length(tokens):
            batch = padded([tokens[i] for i in part], self.encoder.tokenizer.pad_token_id)
            corrupted, chosen = self.mask(batch["input_ids"])
            with torch.set_grad_enabled(torch.is_grad_enabled() and not warming_up), FastLayers():
                hidden = self.encoder.body(corrupted, attention_mask=batch["attention_mask"])[0]
            states.append(hidden[chosen])
            answers.append(batch["input_ids"][chosen])
        targets = torch.cat(answers)
        total = F.cross_entropy(self.head(torch.cat(states)), targets, reduction="sum")
        return total / max(1, len(targets))

    def mask(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """BERT's corruption: of the chosen tokens, 80% are masked and 10% become random."""
        tokenizer = self.encoder.tokenizer
        special = torch.isin(ids, ids.new_tensor(tokenizer.all_special_ids))
        draw = torch.rand(ids.shape, device=ids.device).masked_fill(special, 1) / self.tuning.masked
        corrupted = torch.where(draw < 0.9, torch.randint_like(ids, len(tokenizer)), ids)
        return corrupted.masked_fill(draw < 0.8, tokenizer.mask_token_id), draw < 1

    def measure(self) -> dict[str, float]:
        with torch.no_grad(), runtime.seeded(0), runtime.mixed_precision():
            return {"held_out_loss": self.loss(self.held_out, 1.0).item()}
