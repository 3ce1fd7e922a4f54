"""The words that an encoder was trained to see before a text."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Prompts(NamedTuple):
    text: str  # before a node's text
    query: str  # before a search among such texts


PASSAGES = "Represent this sentence for searching relevant passages: "
# Models whose cards ask for prompts that their files may not declare. E5's card asks for "query: "
# whenever the vectors serve as features, or are compared with their like.
FROM_CARDS = {
    r"e5-(small|base|large)(-v2|-unsupervised)?": Prompts("query: ", "query: "),
    r"nomic-embed-text-v[\w.-]+|modernbert-embed-\w+": Prompts(
        "search_document: ", "search_query: "
    ),
    r"bge-(small|base|large)-en(-v1\.5)?|mxbai-embed-large-v1": Prompts("", PASSAGES),
}


def prompts_for(model: str, declared: Mapping[str, str], default: str | None) -> Prompts:
    """From the prompts that a model's files declare, or else from what its name says."""
    if default:
        return Prompts(declared[default], declared.get("query") or declared[default])
    name = re.sub(r"/snapshots/\w+$", "", Path(model).as_posix().lower())  # the hub's cache
    for pattern, prompts in FROM_CARDS.items():
        if re.search(rf"(^|[/_-])({pattern})$", name):
            return prompts
    text = declared.get("document") or declared.get("passage") or ""
    return Prompts(text, declared.get("query") or text)
