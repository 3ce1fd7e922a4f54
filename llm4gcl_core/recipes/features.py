"""A text's own features: its sentence vector, joined with TF-IDF topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from llm4gcl_core.encoders.shallow import vectoriser, words

VOCABULARY, TOPICS, TOPIC_WEIGHT = 20_000, 128, 1.5


@dataclass(frozen=True, eq=False)
class Features:
    """Fitted on a graph's texts, and then the same for any text."""

    vocabulary: list[str]
    idf: Tensor  # [words]
    topics: Tensor  # [words, topics]
    sentence_centre: Tensor
    topic_centre: Tensor

    @staticmethod
    def fit(texts: Sequence[str], x: Tensor) -> "Features":
        written = has_text(texts)
        centre = F.normalize(x[written]).mean(0)
        if not any(map(words, texts)):  # only stop words and signs: one topic that says nothing
            return Features([""], torch.ones(1), torch.zeros(1, 1), centre, torch.zeros(1))
        fitted = vectoriser(VOCABULARY)
        tfidf = fitted.fit_transform([text for text in texts if text.strip()])
        *_, topics = randomized_svd(tfidf, min(TOPICS, *tfidf.shape), n_iter=3, random_state=0)
        return Features(
            vocabulary=fitted.get_feature_names_out().tolist(),
            idf=torch.tensor(fitted.idf_).float(),
            topics=torch.tensor(topics.T).float().contiguous(),
            sentence_centre=centre,
            topic_centre=torch.tensor(topics @ np.asarray(tfidf.mean(0)).ravel()).float(),
        )

    @cached_property
    def _counter(self) -> CountVectorizer:
        return CountVectorizer(analyzer=words, vocabulary=self.vocabulary, dtype=np.float32)

    def tfidf(self, texts: Sequence[str]) -> sp.csr_array:
        counts = sp.csr_array(self._counter.transform(texts))
        counts.data = (1 + np.log(counts.data)) * self.idf.numpy()[counts.indices]
        return normalize(counts)

    def __call__(self, texts: Sequence[str], x: Tensor, tfidf: sp.csr_array) -> Tensor:
        """Rows of length 1, and zeros where there is no text.

        The topics keep their length, so they count for as much of a text as they explain.
        """
        sentences = F.normalize(F.normalize(x) - self.sentence_centre, eps=1e-4)
        topics = torch.from_numpy(tfidf @ self.topics.numpy()) - self.topic_centre
        joined = torch.cat([sentences, TOPIC_WEIGHT * topics], dim=1)
        return F.normalize(joined, eps=1e-4) * has_text(texts)[:, None]


def has_text(texts: Sequence[str]) -> Tensor:
    return torch.tensor([bool(text.strip()) for text in texts])
