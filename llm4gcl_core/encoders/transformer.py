"""A Hugging Face encoder that turns texts into vectors."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.data.output import check_output_folder
from llm4gcl_core.encoders.prompts import Prompts, prompts_for
from llm4gcl_core.errors import InputError, RunError, require_counts, require_known
from llm4gcl_core.fast_layers import FastLayers
from llm4gcl_core.files import atomic
from llm4gcl_core.pretrained import Tokens, batches_by_length, loading, padded
from llm4gcl_core.progress import progress

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 512
CHUNK = 20_000  # texts that are tokenised at once


class TransformerEncoder:
    """Call it with texts to get float32 vectors, [texts, width].

    A sentence encoder keeps its own pooling, and a plain model gets the mean of its tokens.

    Args:
        pooling: "mean", or "cls" for the raw first token, as the paper's FIX takes it.
        max_tokens: a text is cut here, or at the model's own limit.
        prompt: what goes before each text, in place of what the model asks for.
        revision: a commit on the hub, as `pretrained.revision` gives it.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        pooling: str | None = None,
        max_tokens: int = MAX_TOKENS,
        *,
        prompt: str | None = None,
        revision: str | None = None,
    ) -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import StaticEmbedding

        require_counts(max_tokens=max_tokens)
        self.name = str(model)
        self.report: dict[str, float] = {}  # what fine-tuning measured
        if pooling:
            require_known("pooling", pooling, ["cls", "mean"])
        device = str(runtime.device())
        with loading(self.name), runtime.seeded(0):
            self.model = SentenceTransformer(
                self.name, device=device, revision=revision, model_kwargs={"dtype": torch.float32}
            )
        declared, default = self.model.prompts, self.model.default_prompt_name
        self.default_prompt: str = declared.get(default, "")  # what the model's own files apply
        self.is_static = isinstance(self.model[0], StaticEmbedding)
        if self.is_static:
            self._prepare_static(pooling)
        else:
            self._prepare_transformer(pooling)
        self.model.float().eval()
        self.width: int = self.model.get_embedding_dimension()
        self.max_tokens: int = min(self.model.max_seq_length, max_tokens)
        asked_for = prompts_for(self.name, declared, default)
        self.set_prompts(asked_for if prompt in (None, asked_for.text) else Prompts(prompt, prompt))

    def _prepare_static(self, pooling: str | None) -> None:
        """A table of word vectors, such as model2vec's. A text is the mean of its words."""
        from transformers import PreTrainedTokenizerFast

        if pooling == "cls":
            raise InputError(f"{self.name} is a static model, with no first token to pool.")
        self.body = self.model[0]
        self.word_vectors: Tensor = self.body.embedding.weight
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_object=deepcopy(self.model.tokenizer))

    def _prepare_transformer(self, pooling: str | None) -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling

        if pooling:
            first = self.model[0]
            layers = [first, Pooling(first.get_embedding_dimension(), pooling)]
            self.model = SentenceTransformer(modules=layers, device=str(runtime.device()))
        self.body = self.model[0].auto_model
        self.word_vectors = self.body.get_input_embeddings().weight
        self.tokenizer = tokenizer = self.model.tokenizer
        if tokenizer.pad_token is None:  # padding is masked, so any token serves
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
        if self.body.config.model_type == "deberta":
            for layer in self.body.encoder.layer:
                layer.attention.self.forward = partial(_in_float32, layer.attention.self)

    def set_prompts(self, prompts: Prompts) -> None:
        """The model holds them too, so that a saved encoder keeps them."""
        self.prompt, self.query_prompt = prompts
        self.model.prompts = {"document": prompts.text, "query": prompts.query}
        self.model.default_prompt_name = "document"

    def __call__(self, texts: Sequence[str], query: bool = False) -> Tensor:
        """With `query`, the texts are searches, to be compared with the vectors of other texts."""
        if isinstance(texts, str):
            raise InputError("Pass a list of texts, not one string.")
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        distinct = list(row_of)
        vectors = torch.empty(len(distinct), self.width)
        with torch.no_grad(), runtime.mixed_precision():
            for start in range(0, len(distinct), CHUNK):
                tokens = self.tokenize(distinct[start : start + CHUNK], query)
                label = f"embedding {start + len(tokens):,} of {len(distinct):,} texts"
                for batch in progress(batches_by_length(tokens), label):
                    rows = [tokens[i] for i in batch]
                    vectors[torch.tensor(batch) + start] = self._forward(rows, query).cpu()
        # A static model rightly gives zeros for a text without a word that it knows.
        if not (vectors.isfinite().all() and (self.is_static or vectors.any(1).all())):
            raise RunError(
                f"{self.name} gave all-zero or non-finite embeddings. If it was fine-tuned, try a "
                "lower lr; otherwise try LLM4GCL_PRECISION=float32."
            )
        return vectors[[row_of[text] for text in texts]]

    def tokenize(self, texts: Sequence[str], query: bool = False) -> Tokens:
        prompt = self.query_prompt if query else self.prompt
        # Cut first, so that a huge text is not tokenised only to be thrown away.
        texts = [prompt + text.strip()[: 32 * self.max_tokens] for text in texts]
        rows = self.tokenizer(
            texts,
            add_special_tokens=not self.is_static,
            truncation=True,
            max_length=self.max_tokens,
        )["input_ids"]
        return rows if self.is_static else [row or [self.tokenizer.pad_token_id] for row in rows]

    def prompt_length(self, query: bool = False) -> int:
        """The tokens that the prompt takes, with any special token before it. 0 without one."""
        if not (self.query_prompt if query else self.prompt):
            return 0
        (row,) = self.tokenize([""], query)
        return len(row) - (row[-1] in self.tokenizer.all_special_ids)

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        """One training batch, run in parts of like length to waste little on padding."""
        parts = batches_by_length(tokens)
        vectors = torch.cat([self._forward([tokens[i] for i in part]) for part in parts])
        return vectors[torch.tensor([i for part in parts for i in part]).argsort()]

    def _forward(self, tokens: Tokens, query: bool = False) -> Tensor:
        inputs: dict[str, Any]
        if self.is_static:
            numbers = partial(torch.tensor, dtype=torch.long, device=runtime.device())
            inputs = {
                "input_ids": numbers([token for row in tokens for token in row]),
                "offsets": numbers([0, *map(len, tokens[:-1])]).cumsum(0),
            }
        else:
            inputs = {
                **padded(tokens, self.tokenizer.pad_token_id),
                "prompt_length": self.prompt_length(query),  # some models pool without it
            }
        with FastLayers():
            return self.model(inputs)["sentence_embedding"].float()

    def save(self, folder: str | Path) -> None:
        """Write a new folder for `model=`, `SentenceTransformer` or transformers' `AutoModel`."""
        check_output_folder(Path(folder))
        with atomic(Path(folder)) as draft:
            self.model.save(str(draft), create_model_card=False)


def _in_float32(attention: nn.Module, hidden: Tensor, *others: Any, **options: Any) -> Any:
    """DeBERTa's attention masks with float32's lowest number, which overflows under autocast."""
    with runtime.full_precision():
        return type(attention).forward(attention, hidden.float(), *others, **options)
