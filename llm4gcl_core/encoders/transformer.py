"""A Hugging Face encoder that turns texts into vectors."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data.output import check_output_folder
from llm4gcl_core.errors import InputError, RunError, require_counts, require_known
from llm4gcl_core.files import atomic
from llm4gcl_core.pretrained import Tokens, batches_by_length, loading, padded
from llm4gcl_core.progress import progress

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 512
CHUNK = 20_000  # texts that are tokenised at once


class TransformerEncoder:
    """Call it with texts to get float32 vectors, [texts, width].

    A sentence encoder keeps its own pooling, and a plain model gets the mean of its tokens.
    `pooling="cls"` takes the raw first token instead, as the paper's FIX does. A text is cut at
    `max_tokens`, or at the model's own limit.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        pooling: str | None = None,
        max_tokens: int = MAX_TOKENS,
    ) -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling

        require_counts(max_tokens=max_tokens)
        self.name = str(model)
        self.report: dict[str, float] = {}  # what fine-tuning measured
        if pooling:
            require_known("pooling", pooling, ["cls", "mean"])
        device = str(runtime.device())
        with loading(self.name), runtime.seeded(0):
            self.model = SentenceTransformer(
                self.name, device=device, model_kwargs={"dtype": torch.float32}
            )
            if pooling:
                first = self.model[0]
                layers = [first, Pooling(first.get_embedding_dimension(), pooling)]
                self.model = SentenceTransformer(modules=layers, device=device)
        self.model.eval()
        self.body = self.model[0].auto_model
        self.tokenizer = self.model.tokenizer
        self.width: int = self.model.get_embedding_dimension()
        self.max_tokens: int = min(self.model.max_seq_length, max_tokens)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        if isinstance(texts, str):
            raise InputError("Pass a list of texts, not one string.")
        row_of = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        distinct = list(row_of)
        vectors = torch.empty(len(distinct), self.width)
        with torch.no_grad(), runtime.mixed_precision():
            for start in range(0, len(distinct), CHUNK):
                tokens = self.tokenize(distinct[start : start + CHUNK])
                label = f"embedding {start + len(tokens):,} of {len(distinct):,} texts"
                for batch in progress(batches_by_length(tokens), label):
                    rows = [tokens[i] for i in batch]
                    vectors[torch.tensor(batch) + start] = self._forward(rows).cpu()
        if not (vectors.isfinite().all() and vectors.any(1).all()):
            raise RunError(
                f"{self.name} gave all-zero or non-finite embeddings. If it was fine-tuned, try a "
                "lower lr; otherwise try LLM4GCL_PRECISION=float32."
            )
        return vectors[[row_of[text] for text in texts]]

    def tokenize(self, texts: Sequence[str]) -> Tokens:
        prefix = self.model.prompts.get(self.model.default_prompt_name) or ""
        # Cut first, so that a huge text is not tokenised only to be thrown away.
        texts = [prefix + text.strip()[: 32 * self.max_tokens] for text in texts]
        return self.tokenizer(texts, truncation=True, max_length=self.max_tokens)["input_ids"]

    def embed_tokens(self, tokens: Tokens) -> Tensor:
        """One training batch, run in parts of like length to waste little on padding."""
        parts = batches_by_length(tokens, cpu_budget=1024)
        vectors = torch.cat([self._forward([tokens[i] for i in part]) for part in parts])
        return vectors[torch.tensor([i for part in parts for i in part]).argsort()]

    def _forward(self, tokens: Tokens) -> Tensor:
        return self.model(padded(tokens, self.tokenizer.pad_token_id))["sentence_embedding"].float()

    def save(self, folder: str | Path) -> None:
        """Write a new folder for `model=`, `SentenceTransformer` or transformers' `AutoModel`."""
        check_output_folder(Path(folder))
        with atomic(Path(folder)) as draft:
            self.model.save(str(draft), create_model_card=False)
