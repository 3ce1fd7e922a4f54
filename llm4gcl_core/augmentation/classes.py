"""Which classes an answer names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

LIST_NUMBER = re.compile(r"^\s*\d+[.)] +(?=\S)", re.M)
SHORT_CAPITALS = re.compile("[A-Z]{1,3}")  # "IT" must be in capitals, or "it" would name it
QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*"|“[^“”\n]*”')
MARKED = re.compile(r"""(?<!\w)(\*\*|["'`“‘])(.+?)(?:\1|[”’])(?!\w)""")


def read_classes(text: str, classes: Sequence[str]) -> list[int]:
    """The classes that a text names, its verdict first and the rest in order of mention.

    The verdict is the class that the text opens with, or else the first that stands alone in
    quotes or bold. Case, underscores, hyphens and a final "s" do not matter, and a class may be
    abbreviated in capitals. List numbers and quoted passages, such as titles, are skipped.
    """
    mention, owners = _mentions(tuple(classes))

    def named(passage: str) -> list[int]:
        return [owners[(found.lastindex or 1) - 1] for found in mention.finditer(passage)]

    def only_names(passage: str) -> bool:
        return bool(named(passage)) and not re.search(r"\w", mention.sub("", passage))

    text = QUOTED.sub(lambda quote: quote[0] if only_names(_loose(quote[0])) else "", text)
    text = _loose(LIST_NUMBER.sub("", text))
    opening = mention.match(text.lstrip("*\"'`“‘ "))
    marked = [passage for _, passage in MARKED.findall(text) if only_names(passage)]
    verdicts = [opening[0]] if opening else marked[:1]
    return list(dict.fromkeys(label for part in (*verdicts, text) for label in named(part)))


def _loose(words: str) -> str:
    return " ".join(re.sub(r"\\?_|-", " ", words).split())


@lru_cache(maxsize=8)
def _mentions(classes: tuple[str, ...]) -> tuple[re.Pattern[str], list[int]]:
    """A pattern with a group for each spelling, and the class that each group stands for."""
    names = [_loose(name) for name in classes]
    variants = [_variants(name) for name in names]
    uses = Counter(word.casefold() for word in names + [v for own in variants for v in own])
    spellings = [(name, label) for label, name in enumerate(names)]
    for label, own in enumerate(variants):
        spellings += [(variant, label) for variant in own if uses[variant.casefold()] == 1]
    spellings.sort(key=lambda spelling: -len(spelling[0]))
    groups = "|".join(
        f"({words})" if SHORT_CAPITALS.fullmatch(words) else f"((?i:{re.escape(words)}))"
        for words, _ in spellings
    )
    # Only Latin letters and digits bound a name: other scripts may run words together.
    pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{groups})(?![A-Za-z0-9])")
    return pattern, [label for _, label in spellings]


def _variants(name: str) -> list[str]:
    """Its singular or plural; and its initials or, for one word, two letters such as "DB"."""
    if not re.fullmatch("[A-Za-z ]{5,}", name):
        return []
    other_number = name[:-1] if name.endswith("s") else f"{name}s"
    words = name.upper().split()
    if len(words) > 3:  # a long run of initials could spell an everyday word
        return [other_number]
    if len(words) > 1:
        return [other_number, "".join(word[0] for word in words)]
    consonants = dict.fromkeys(re.sub("[AEIOUY]", "", words[0][1:]))
    return [other_number, *(words[0][0] + letter for letter in consonants)]
