"""A text's own features: its sentence vector, joined with TF-IDF topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from llm4gcl_core.encoders.shallow import vectoriser, words
from llm4gcl_core.maths.vectors import normalise_
from llm4gcl_core.progress import progress

VOCABULARY, TOPICS, TOPIC_WEIGHT = 20_000, 128, 1.5
FITTED_ON = 50_000  # texts, at most


@dataclass(frozen=True, eq=False)
class Words:
    """A vocabulary and its topics. Fitted on a graph's texts, and then the same for any text."""

    vocabulary: list[str]
    idf: Tensor  # [words]
    topics: Tensor  # [words, topics]
    topic_centre: Tensor

    @staticmethod
    def fit(texts: Sequence[str]) -> "Words":
        written = [text for text in texts if text.strip()]
        sample = [written[row] for row in evenly(len(written), FITTED_ON)]
        if not any(map(words, sample)):  # only stop words and signs: one topic that says nothing
            return Words([""], torch.ones(1), torch.zeros(1, 1), torch.zeros(1))
        fitted = vectoriser(VOCABULARY)
        tfidf = fitted.fit_transform(sample)
        *_, topics = randomized_svd(tfidf, min(TOPICS, *tfidf.shape), n_iter=3, random_state=0)
        return Words(
            vocabulary=fitted.get_feature_names_out().tolist(),
            idf=torch.tensor(fitted.idf_).float(),
            topics=torch.tensor(topics.T).float().contiguous(),
            topic_centre=torch.tensor(topics @ np.asarray(tfidf.mean(0)).ravel()).float(),
        )

    @cached_property
    def _counter(self) -> CountVectorizer:
        return CountVectorizer(analyzer=words, vocabulary=self.vocabulary, dtype=np.float32)

    def tfidf(self, texts: Sequence[str]) -> sp.csr_array:
        counts = sp.csr_array(self._counter.transform(progress(texts, "counting words")))
        counts.data = (1 + np.log(counts.data)) * self.idf.numpy()[counts.indices]
        return normalize(counts, copy=False)


@dataclass(frozen=True, eq=False)
class Features:
    words: Words
    sentence_centre: Tensor
    stand_in: Tensor | None  # for the text encoder, on long texts: see `sentences`

    def __call__(self, texts: Sequence[str], x: Tensor, tfidf: sp.csr_array) -> Tensor:
        """Rows of length 1, and zeros where there is no text. `x` is as `sentences` gives it.

        The topics keep their length, so they count for as much of a text as they explain.
        """
        sentences = normalise_(x - self.sentence_centre, eps=1e-4)
        topics = torch.from_numpy(tfidf @ self.words.topics.numpy()) - self.words.topic_centre
        joined = torch.cat([sentences, topics.mul_(TOPIC_WEIGHT)], dim=1)
        return normalise_(joined, eps=1e-4).mul_(has_text(texts)[:, None])


def has_text(texts: Sequence[str]) -> Tensor:
    return torch.tensor([bool(text.strip()) for text in texts])


def evenly(total: int, count: int) -> list[int]:
    """Up to `count` of the numbers below `total`, at even steps."""
    count = min(count, total)
    return [step * total // count for step in range(count)]
