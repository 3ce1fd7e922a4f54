"""Sentence vectors on a budget.

The text encoder reads every short text: it is cheap, and its few words predict little. Long texts
cost the most, and their words predict them well. So where there are many, the encoder reads a
sample of them and each word of the vocabulary, and a ridge regression on TF-IDF stands in for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.encoders.fit import Frozen, text_features
from llm4gcl_core.recipes.features import Words, evenly

LONG_FROM = 20  # distinct words of the vocabulary
SAMPLED, LARGEST_SAMPLE = 0.7, 10_000  # of the budget, whose rest is for the vocabulary; and texts

Encode = Callable[[list[str]], Tensor]


@dataclass(frozen=True)
class Budget:
    """A text model, and how many long texts it may read. None is all."""

    model: Frozen
    max_texts: int | None

    def spend(
        self, texts: Sequence[str], words: Words, tfidf: sp.csr_array
    ) -> tuple[Tensor, Tensor | None]:
        """The texts' vectors, and the stand-in if there had to be one."""
        encode, stand_in = partial(text_features, self.model), None
        # Sorted, so that the sample does not depend on the order of the rows.
        long = sorted(set(compress(texts, _is_long(tfidf))))
        if self.max_texts is not None and len(long) > self.max_texts:
            size = min(LARGEST_SAMPLE, max(1, int(SAMPLED * self.max_texts)))
            stand_in = fit_stand_in(encode, [long[row] for row in evenly(len(long), size)], words)
        return sentences(encode, texts, tfidf, stand_in), stand_in


def sentences(
    encode: Encode, texts: Sequence[str], tfidf: sp.csr_array, stand_in: Tensor | None
) -> Tensor:
    """The encoder's vectors, at length 1; for long texts, the stand-in's if there is one."""
    if stand_in is None:
        return F.normalize(encode(list(texts)))
    x = torch.from_numpy(tfidf @ stand_in[:-1].numpy()).add_(stand_in[-1])
    is_short = ~_is_long(tfidf)
    x[is_short] = F.normalize(encode(list(compress(texts, is_short))))
    return x


def fit_stand_in(encode: Encode, sample: list[str], words: Words) -> Tensor:
    """A row of weights for each word, and last the intercept: [words + 1, width].

    The regression sees a text's TF-IDF, and the mean that this gives of its words' own vectors.
    The second speaks for words that the sample lacks. Both are linear, so they fold into one map.
    """
    wanted, alone = F.normalize(encode(sample)), F.normalize(encode(words.vocabulary))
    tfidf, centre = words.tfidf(sample), wanted.mean(0)
    means = torch.from_numpy(tfidf @ alone.numpy())
    offset = means.mean(0)
    spread = (means - offset).norm(dim=1).mean().clamp(min=1e-6)
    means = (means - offset) / spread

    kernel = torch.from_numpy((tfidf @ tfidf.T).toarray()) + means @ means.T
    factor = torch.linalg.cholesky(kernel + torch.eye(len(sample)))
    dual = torch.cholesky_solve(wanted - centre, factor)  # [sample, width]
    from_means = means.T @ dual / spread
    weights = torch.from_numpy(tfidf.T @ dual.numpy()) + alone @ from_means
    return torch.cat([weights, (centre - offset @ from_means)[None]])


def _is_long(tfidf: sp.csr_array) -> np.ndarray:
    return np.diff(tfidf.indptr) >= LONG_FROM
