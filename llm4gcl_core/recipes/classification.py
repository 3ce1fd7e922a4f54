"""`classify`: a label for every node, from class names and a few LLM answers."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.augmentation.answers import Replies, consult, read_shares
from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.augmentation.templates import Prompter
from llm4gcl_core.augmentation.text import MAX_TOKENS
from llm4gcl_core.data import TextGraph
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm import LLM
from llm4gcl_core.maths.vectors import standardised
from llm4gcl_core.recipes.embedding import Smoother, require_feasible, with_similar, with_topics
from llm4gcl_core.recipes.spreading import representatives, spread, unit

MAX_UNUSABLE = 0.25  # an answer that names no class is only left out


def classify(
    graph: TextGraph, llm: LLM, budget: float = 0.05, seed: int = 0, **options: Any
) -> pd.DataFrame:
    """Columns `id`, `label` and `confidence`, a row per node. The graph's labels are not read.

    `confidence` ranks the nodes from doubtful to sure; it is not a calibrated probability.

    Args:
        budget: the share of nodes to ask about. At 0, only the class names are used.
        options: `classes`, `known`, `model`, `prompts`; see `Classification`.
    """
    return Classification(graph, llm, budget, seed, **options).run()


class Classification:
    """The planned requests, which can be inspected and priced before they are run.

    Args:
        classes: the class names. Default: the graph's.
        known: true labels that you have, as {id: class name}.
        model: the text encoder.
        x: its embeddings of the graph's texts, if you have them.
    """

    def __init__(
        self,
        graph: TextGraph,
        llm: LLM,
        budget: float = 0.05,
        seed: int = 0,
        *,
        classes: Sequence[str] | None = None,
        known: Mapping[str, str] | None = None,
        model: str | Path = DEFAULT_MODEL,
        prompts: str | Path | None = None,
        x: Tensor | None = None,
    ) -> None:
        self.prompter = Prompter(graph, llm, prompts, classes)
        self.graph, self.llm, self.classes = graph, llm, self.prompter.classes
        if not 2 <= len(self.classes) == len({name.casefold() for name in self.classes}):
            raise InputError("Classifying needs two or more distinct class names (--classes).")
        _require_share(budget)
        self.known = self._numbered(known or {})

        encoder = TransformerEncoder(model)
        require_feasible(graph, encoder)
        x = encoder(graph.texts) if x is None else x
        self.own = with_topics(graph, x)
        smooth = Smoother(graph, self.own)
        self.z = standardised(with_similar(graph, self.own, smooth(self.own)))
        likeness = standardised(x) @ F.normalize(encoder(self.classes)).T
        self.by_name = unit(smooth(likeness - likeness.mean(1, keepdim=True)), dim=0)
        self.plan(budget, seed)

    def plan(self, budget: float, seed: int) -> None:
        """Choose anew which nodes to ask about."""
        _require_share(budget)
        nodes = self.graph.num_nodes
        unknown = np.setdiff1d(np.arange(nodes), list(self.known))
        count = min(len(unknown), math.ceil(round(budget * nodes, 6)))
        picks = representatives(self.z[unknown], self.own[unknown], count, len(self.classes), seed)
        self.asked = unknown[picks].tolist()
        choices = self.classes if self.llm.scores_choices else ()
        self.requests = [
            self.prompter.request("idr", node, (), MAX_TOKENS, choices) for node in self.asked
        ]

    def _numbered(self, known: Mapping[str, str]) -> dict[int, int]:
        place = {node: index for index, node in enumerate(self.graph.ids)}
        for node, name in known.items():
            require_known("class", name, self.classes)
            if str(node) not in place:
                raise InputError(f"A known label is for {node!r}, which is no node's id.")
        return {place[str(node)]: self.classes.index(name) for node, name in known.items()}

    def _read(self, position: int, text: str) -> np.ndarray | None:
        if self.llm.scores_choices:
            return read_shares(text)
        named = read_classes(text, self.classes)
        return np.eye(len(self.classes))[named[0]] if named else None

    def ask(self) -> Replies[np.ndarray]:
        """Each asked node's share for each class."""
        replies = consult(self.llm, self.requests, self._read, MAX_UNUSABLE)
        usable = [shares for shares in replies.values if shares is not None]
        if self.llm.scores_choices and usable:  # small models favour some names whatever the text
            usual = np.mean(usable, axis=0).clip(min=1e-9)
            for shares in usable:
                shares[:] = (shares / usual) ** 2
                shares /= shares.sum()
        return replies

    def run(self) -> pd.DataFrame:
        replies, width = self.ask(), len(self.classes)
        answers = {n: v for n, v in zip(self.asked, replies.values, strict=True) if v is not None}
        shares = torch.tensor(np.array(list(answers.values()))).float().view(-1, width)
        truth = torch.eye(width)[list(self.known.values())]
        probabilities = spread(self.z, self.by_name, [*answers, *self.known], shares, truth)
        probabilities[list(self.known)] = truth
        confidence, labels = probabilities.max(1)
        names = [self.classes[label] for label in labels.tolist()]
        table = pd.DataFrame(
            {"id": self.graph.ids, "label": names, "confidence": confidence.numpy()}
        )
        table.attrs["usage"] = replies.usage
        return table


def _require_share(budget: float) -> None:
    if not 0 <= budget <= 1:
        raise InputError(f"budget is a share of the nodes, from 0 to 1, not {budget}.")
