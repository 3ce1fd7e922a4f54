"""Which classes an answer names."""

import re
from collections.abc import Sequence

from llm4gcl_core.augmentation.answers import QUOTATION


def read_classes(text: str, classes: Sequence[str]) -> list[int]:
    """The classes that a text names, in the order of their first mention.

    List numbers and quoted passages are skipped. "IT" must be in capitals, or "it" would name it.
    """

    def loose(words: str) -> str:
        return " ".join(re.sub(r"[-_]", " ", words).split())

    names = [loose(name) for name in classes]
    order = sorted(range(len(names)), key=lambda index: -len(names[index]))
    spellings = (
        f"({re.escape(name)})" if re.fullmatch("[A-Z]{1,3}", name) else f"((?i:{re.escape(name)}))"
        for name in (names[index] for index in order)
    )
    # Only Latin letters and digits bound a name: other scripts may run words together.
    mention = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(spellings)})(?![A-Za-z0-9])")
    text = QUOTATION.sub(
        lambda quote: quote[0] if mention.fullmatch(loose(quote[0].strip('".,'))) else "",
        re.sub(r"(?m)^\s*\d+[.)] +(?=\S)", "", text),
    )
    return list(dict.fromkeys(order[(m.lastindex or 1) - 1] for m in mention.finditer(loose(text))))
