"""Shallow features: TF-IDF."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from torch import Tensor

from llm4gcl_core.errors import InputError

MAX_FEATURES = 2048
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# \w leaves out the vowel marks of Indic scripts, which would cut their words to pieces.
WORD = re.compile(rf"([{UNSPACED}]+)|((?:(?![{UNSPACED}])[\w\u0900-\u0963\u0966-\u0dff])+)")
ASCII_SIGNS = {code: " " for code in range(128) if not WORD.match(chr(code))}


def words(text: str) -> list[str]:
    """Words in any script. Where there are no spaces, pairs of characters stand for words."""
    if text.isascii():  # the same words, found faster
        spaced = text.lower().translate(ASCII_SIGNS)
        return [word for word in spaced.split() if word not in ENGLISH_STOP_WORDS]
    found = []
    for run, word in WORD.findall(text.casefold()):
        if run:
            found += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
        elif word not in ENGLISH_STOP_WORDS:
            found.append(word)
    return found


class StableVectoriser(TfidfVectorizer):
    """Keeps the same words everywhere. scikit-learn leaves ties to a sort that varies by CPU."""

    def _limit_features(self, counts: Any, vocabulary: dict[str, int], *_: Any) -> Any:
        uses = np.bincount(counts.indices, counts.data, len(vocabulary))
        texts = np.bincount(counts.indices, minlength=len(vocabulary))
        spellings = sorted(vocabulary, key=vocabulary.__getitem__)  # in alphabetical order
        kept = np.sort(np.lexsort((-texts, -uses))[: self.max_features])
        vocabulary.clear()
        vocabulary.update({spellings[column]: place for place, column in enumerate(kept)})
        return counts[:, kept]


def vectoriser(max_features: int, stable: bool = True) -> TfidfVectorizer:
    kind = StableVectoriser if stable else TfidfVectorizer
    return kind(analyzer=words, max_features=max_features, sublinear_tf=True, dtype=np.float32)


class TfidfEncoder:
    """TF-IDF over the most frequent words of the texts that it was fitted on."""

    def __init__(self, texts: Sequence[str], stable: bool = True) -> None:
        if not any(map(words, texts)):
            raise InputError("No text holds a word (stop words aside). Is the text column right?")
        self.vectoriser = vectoriser(MAX_FEATURES, stable).fit(texts)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(self.vectoriser.transform(texts).toarray())
