"""Asking an LLM for the class of some nodes, or of all."""

from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from llm4gcl_core import provenance
from llm4gcl_core.augmentation.answers import Replies, consult, read_shares
from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.augmentation.templates import Prompter
from llm4gcl_core.augmentation.text import MAX_TOKENS
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import InputError
from llm4gcl_core.llm import LLM, Quote, Request
from llm4gcl_core.llm.recorded import RecordedLLM

MAX_UNUSABLE = 0.25  # an answer that names no class is only left out


def llm_labels(
    graph: TextGraph,
    llm: LLM,
    *,
    classes: Sequence[str] | None = None,
    prompts: str | Path | None = None,
) -> pd.DataFrame:
    """Columns `id` and `label`, from each node's own answer. `attrs["usage"]` counts the requests.

    The label is missing where a node has no text, no recorded answer or none that names a class.
    `Asker(graph, llm).quote()` prices this first.
    """
    asker = Asker(graph, llm, classes, prompts)
    provenance.note("llm_labels", **asker.settings)
    nodes = asker.askable()
    replies = asker.ask(nodes)
    labels: list[str | None] = [None] * graph.num_nodes
    for node, shares in zip(nodes, replies.values, strict=True):
        labels[node] = None if shares is None else asker.classes[shares.argmax()]
    table = pd.DataFrame({"id": graph.ids, "label": labels})
    table.attrs["usage"] = replies.usage
    return table


def require_classes(classes: Sequence[str]) -> None:
    distinct = {name.strip().casefold() for name in classes} - {""}
    if isinstance(classes, str) or not 2 <= len(classes) == len(distinct):
        raise InputError("Classifying needs two or more distinct class names (--classes).")


class Asker:
    """Puts the IDR prompt to one model about one graph's nodes."""

    def __init__(
        self,
        graph: TextGraph,
        llm: LLM,
        classes: Sequence[str] | None = None,
        prompts: str | Path | None = None,
    ) -> None:
        require_classes(graph.class_names if classes is None else classes)
        self.graph, self.llm = graph, llm
        self.prompter = Prompter(graph, llm, prompts, classes)
        self.classes = self.prompter.classes

    @property
    def settings(self) -> dict[str, str]:
        return {"llm": self.llm.name, "prompt": self.prompter.templates["idr"]}

    def requests(self, nodes: Sequence[int]) -> list[Request]:
        choices = self.classes if self.llm.scores_choices else ()
        return [self.prompter.request("idr", node, (), MAX_TOKENS, choices) for node in nodes]

    def askable(self) -> list[int]:
        """The nodes that have a text and, in a recording, an answer."""
        nodes = [node for node, text in enumerate(self.graph.texts) if text.strip()]
        if not isinstance(self.llm, RecordedLLM):
            return nodes
        requests = self.requests(nodes)
        recorded = self.llm.stored(requests)
        if not any(recorded):
            self.llm.ask(requests)  # raises NotRecorded, which says what the recording has
        return [node for node, has_answer in zip(nodes, recorded, strict=True) if has_answer]

    def quote(self) -> Quote:
        """What asking about every node would take."""
        return self.llm.quote(self.requests(self.askable()))

    def choose(self, order: list[int], count: int, known: Container[int], reuse: bool) -> list[int]:
        """The first `count` nodes of `order` that can be asked. A `known` one is never paid for.

        With `reuse`, nodes whose answers are stored come before any that would be paid for. The
        choice is the same once those are stored too, so a rerun gives the same labels.
        """
        askable = set(self.askable())
        unknown = [node for node in order if node in askable and node not in known]
        if not reuse or isinstance(self.llm, RecordedLLM):
            return unknown[:count]

        requests = self.requests(range(self.graph.num_nodes))
        stored = self.llm.stored(requests)
        to_pay = [node for node in unknown if not stored[node]][: max(0, count - sum(stored))]
        new_prompts = {requests[node].prompt for node in to_pay}  # like texts share an answer
        answered = (node for node in order if stored[node] or requests[node].prompt in new_prompts)
        return [node for node in answered if node in askable][:count]

    def ask(self, nodes: Sequence[int], allow_none: bool = False) -> Replies[np.ndarray]:
        """Each node's share for each class.

        Args:
            allow_none: an answer that names no class is usable, and has no shares.
        """

        def read(_: int, text: str) -> np.ndarray | None:
            if self.llm.scores_choices:
                return read_shares(text)
            shares = np.zeros(len(self.classes))
            shares[read_classes(text, self.classes)[:1]] = 1
            return shares if shares.any() or allow_none else None

        # Among a handful of answers, one or two that name no class say little about the model.
        tolerated = max(MAX_UNUSABLE, min(2, len(nodes) - 1) / max(len(nodes), 1))
        replies = consult(self.llm, self.requests(nodes), read, tolerated)
        usable = [shares for shares in replies.values if shares is not None]
        if self.llm.scores_choices and usable:  # small models favour some names whatever the text
            usual = np.mean(usable, axis=0).clip(min=1e-9)
            for shares in usable:
                shares[:] = (shares / usual) ** 2
                shares /= shares.sum()
        return replies
