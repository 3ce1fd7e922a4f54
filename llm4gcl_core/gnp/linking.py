"""Entity linking: find a knowledge graph's names in a text."""

import re
from collections.abc import Sequence
from functools import lru_cache

import snowballstemmer

# Function words only: the usual lists also hold entities, such as "fire" and "system".
STOP_WORDS = frozenset(
    """a about after all also an and any are as at be because been before being both but by can
    could did do does each for from had has have he her here him his how i if in into is it its
    may me might more most much must my no nor not of on one only or other our out s same shall she
    should so some such t than that the their them then there these they this those to too up us
    very was we were what when where which while who whom whose why will with would yes you your
    """.split()  # noqa: SIM905
)


@lru_cache(maxsize=2**20)
def _stem(word: str) -> str:
    return snowballstemmer.stemmer("english").stemWord(word)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


class Linker:
    """Longest matches from left to right, whatever their case or inflection."""

    def __init__(self, entities: Sequence[str]) -> None:
        self._exact: dict[str, list[int]] = {}  # names may differ only in case or punctuation
        self._stemmed: dict[str, list[int]] = {}
        self._prefixes: set[str] = set()
        # Shortest first: of "dog" and "dogged", a text's "dogs" means the first.
        for entity in sorted(range(len(entities)), key=lambda i: len(entities[i])):
            words = _words(entities[entity])
            if not STOP_WORDS.issuperset(words):
                stems = list(map(_stem, words))
                self._exact.setdefault(" ".join(words), []).append(entity)
                self._stemmed.setdefault(" ".join(stems), [entity])
                self._prefixes.update(" ".join(stems[:end]) for end in range(1, len(stems) + 1))

    def with_words(self, text: str) -> tuple[list[int], list[int]]:
        """The longest matches, and the other entities that single words of the text name."""
        whole = self(text)
        single = dict.fromkeys(entity for word in _words(text) for entity in self(word))
        return whole, [entity for entity in single if entity not in whole]

    def __call__(self, text: str) -> list[int]:
        words = _words(text)
        stems, found, start = list(map(_stem, words)), [], 0
        while start < len(words):
            match: list[int] = []
            after = start + 1
            for end in range(start + 1, len(words) + 1):
                key = " ".join(stems[start:end])
                if key not in self._prefixes:
                    break
                if key in self._stemmed and not STOP_WORDS.issuperset(words[start:end]):
                    match = self._exact.get(" ".join(words[start:end])) or self._stemmed[key]
                    after = end
            found += match
            start = after
        return list(dict.fromkeys(found))
