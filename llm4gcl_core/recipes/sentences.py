"""Sentence vectors on a budget.

The text encoder reads every short text: it is cheap, and its few words predict little. Long texts
cost the most, and their words predict them well. So where there are many, the encoder reads a
sample of them and each word of the vocabulary, and a ridge regression on TF-IDF stands in for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Budget:
    """A text model, and how many long texts it may read. None is all."""

    model: Frozen
    max_texts: int | None

    def spend(
        self, texts: Sequence[str], words: Words, tfidf: sp.csr_array
    ) -> tuple[Tensor, Tensor | None]:
        """The texts' vectors, which have length 1 if they were read; and any stand-in."""
        is_long = _is_long(tfidf)
        # Sorted, so that the sample does not depend on the order of the rows.
        long = sorted(set(compress(texts, is_long)))
        if self.max_texts is None or len(long) <= self.max_texts:
            return F.normalize(text_features(self.model, texts)), None
        size = min(LARGEST_SAMPLE, max(1, int(SAMPLED * self.max_texts)))
        sample, short = [long[row] for row in evenly(len(long), size)], compress(texts, ~is_long)
        read = F.normalize(text_features(self.model, [*sample, *words.vocabulary, *short]))
        of_sample, of_words, of_short = read.tensor_split([size, size + len(words.vocabulary)])
        stand_in = fit_stand_in(words.tfidf(sample), of_sample, of_words)
        return _predicted(tfidf, stand_in, of_short), stand_in


def sentences(
    encode: Callable[[list[str]], Tensor],
    texts: list[str],
    tfidf: sp.csr_array,
    stand_in: Tensor | None,
) -> Tensor:
    """For later texts, the vectors that `Budget.spend` would have given them."""
    if stand_in is None:
        return F.normalize(encode(texts))
    short = list(compress(texts, ~_is_long(tfidf)))
    return _predicted(tfidf, stand_in, F.normalize(encode(short)))


def _predicted(tfidf: sp.csr_array, stand_in: Tensor, of_short: Tensor) -> Tensor:
    x = torch.from_numpy(tfidf @ stand_in[:-1].numpy()).add_(stand_in[-1])
    x[~_is_long(tfidf)] = of_short
    return x


def fit_stand_in(tfidf: sp.csr_array, wanted: Tensor, of_words: Tensor) -> Tensor:
    """A row of weights for each word, and last the intercept: [words + 1, width].

    The regression sees a text's TF-IDF, and the mean that this gives of its words' own vectors.
    The second speaks for words that the sample lacks. Both are linear, so they fold into one map.
    """
    centre = wanted.mean(0)
    means = torch.from_numpy(tfidf @ of_words.numpy())
    offset = means.mean(0)
    spread = (means - offset).norm(dim=1).mean().clamp(min=1e-6)
    means = (means - offset) / spread

    kernel = torch.from_numpy((tfidf @ tfidf.T).toarray()) + means @ means.T
    factor = torch.linalg.cholesky(kernel + torch.eye(len(wanted)))
    dual = torch.cholesky_solve(wanted - centre, factor)  # [sample, width]
    from_means = means.T @ dual / spread
    weights = torch.from_numpy(tfidf.T @ dual.numpy()) + of_words @ from_means
    return torch.cat([weights, (centre - offset @ from_means)[None]])


def _is_long(tfidf: sp.csr_array) -> np.ndarray:
    return np.diff(tfidf.indptr) >= LONG_FROM
