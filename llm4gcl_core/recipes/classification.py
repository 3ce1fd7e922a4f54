"""`classify`: a label for every node, from class names, a few LLM answers and any true labels."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import provenance
from llm4gcl_core.cache import stage, without_labels
from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.table import cell_text
from llm4gcl_core.encoders.fit import encode_frozen, require_text
from llm4gcl_core.encoders.languages import choose_model
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL
from llm4gcl_core.errors import InputError, require_counts, require_known, require_seed
from llm4gcl_core.llm import LLM
from llm4gcl_core.maths.smoothing import filled
from llm4gcl_core.maths.vectors import principal_axes, standardised
from llm4gcl_core.pretrained import revision
from llm4gcl_core.recipes.asking import Asker, require_classes
from llm4gcl_core.recipes.choosing import most_worth_labelling, question_order
from llm4gcl_core.recipes.confidence import Sharpness, calibrated
from llm4gcl_core.recipes.features import has_text
from llm4gcl_core.recipes.space import canonical_order, fit_space, require_feasible
from llm4gcl_core.recipes.spreading import Votes, final_scores, first_guess, fits_no_class

COMPONENTS = 256


def classify(
    graph: TextGraph, llm: LLM | None = None, budget: float = 0.05, seed: int = 0, **options: Any
) -> pd.DataFrame:
    """Columns `id`, `label` and `confidence`, a row per node. The graph's labels are not read.

    With `known` labels, `confidence` is a calibrated probability, and `attrs["accuracy"]` and
    `attrs["accuracy_interval"]` estimate the percentage of the other labels that are right. Without
    them, those are None and `confidence` only ranks the nodes. `attrs["label_next"]` lists the ids
    most worth labelling, and `attrs["usage"]` counts the requests.

    Args:
        budget: the share of nodes to ask the LLM about, if there is one.
        options: `classes`, `known`, `allow_none` and more; see `Classification`.
    """
    return Classification(graph, llm, budget, seed, **options).run()


class Classification:
    """The planned requests, which can be inspected and priced before they are run.

    Args:
        classes: the class names. Default: the graph's, or else those in `known`.
        known: true labels that you have, as {id: class name}.
        allow_none: leave a node that fits no class without a label.
        label_next: how many nodes to suggest for labelling. Default: one for each class.
        reuse: use the answers that are stored before paying for others. Without it, the seed
            alone decides which nodes are asked about.
        model: the text encoder. Default: one that can read the texts.
    """

    def __init__(
        self,
        graph: TextGraph,
        llm: LLM | None = None,
        budget: float = 0.05,
        seed: int = 0,
        *,
        classes: Sequence[str] | None = None,
        known: Mapping[Any, Any] | None = None,
        allow_none: bool = False,
        label_next: int | None = None,
        reuse: bool = True,
        model: str | Path | None = None,
        prompts: str | Path | None = None,
    ) -> None:
        if not 0 <= budget <= 1:
            raise InputError(f"budget is a share of the nodes, from 0 to 1, not {budget!r}.")
        require_seed(seed)
        require_counts(label_next=label_next)
        require_text(graph)
        named = _as_text({} if known is None else known)
        if classes is None:
            classes = graph.class_names or sorted(set(named.values()))
        require_classes(classes)
        self.graph, self.llm, self.classes = graph, llm, list(classes)
        self.allow_none, self.label_next = allow_none, label_next or len(classes)
        self.truth = self._numbered(named)
        count = math.ceil(round(budget * graph.num_nodes, 6))
        self.asker = Asker(graph, llm, classes, prompts) if llm and count else None

        model = _text_model(graph, self.classes, model)
        self.settings: dict[str, Any] = {"model": model, "revision": revision(model)}
        self.z, own, self.likeness = _prepared(graph, self.classes, model)
        self.asked: list[int] = []
        if self.asker:
            self.settings |= {"budget": budget, "seed": seed, "reuse": reuse, **self.asker.settings}
            rows = canonical_order(graph)
            order = rows[question_order(self.z[rows], own[rows], len(classes), seed)].tolist()
            self.asked = self.asker.choose(order, count, set(self.truth.nodes.tolist()), reuse)
        self.requests = self.asker.requests(self.asked) if self.asker else []

    def _numbered(self, known: dict[str, str]) -> Votes:
        rows = {node: row for row, node in enumerate(self.graph.ids)}
        for node, name in known.items():
            require_known("class", name, self.classes)
            if node not in rows:
                raise InputError(f"A known label is for {node!r}, which is no node's id.")
        labels = {rows[node]: self.classes.index(name) for node, name in known.items()}
        nodes = sorted(labels)
        shares = torch.eye(len(self.classes))[[labels[node] for node in nodes]]
        return Votes(torch.tensor(nodes, dtype=torch.long), shares)

    def run(self) -> pd.DataFrame:
        provenance.note("classify", **self.settings, allow_none=self.allow_none)
        answers, strays, usage = self._ask()
        guess = first_guess(self.z, self.likeness, answers)
        scores = final_scores(self.z, guess, self.truth)
        sharpness = calibrated(self.z, guess, self.truth)
        probabilities = self._probabilities(sharpness.median * scores)

        is_guessed = torch.ones(len(scores), dtype=torch.bool).index_fill(0, self.truth.nodes, 0)
        labels = _with_every_class(probabilities, is_guessed & self.z.any(1))
        confidence = probabilities.gather(1, labels[:, None])[:, 0]
        names = np.array(self.classes, dtype=object)[labels.numpy()]
        table = pd.DataFrame({"id": self.graph.ids, "label": names, "confidence": confidence})
        if self.allow_none:
            is_none = is_guessed & fits_no_class(self.z, scores, self.truth, strays)
            table.loc[is_none.numpy(), ["label", "confidence"]] = np.nan
            is_guessed &= ~is_none

        can_label = has_text(self.graph.texts)
        worth = most_worth_labelling(
            self.z, 1 - confidence, self.truth.nodes, can_label, self.label_next
        )
        table.attrs = {
            "usage": usage,
            **self._estimate(scores, sharpness, is_guessed),
            "label_next": [self.graph.ids[node] for node in worth],
        }
        return table

    def _ask(self) -> tuple[Votes, Tensor, dict[str, Any]]:
        """The answers that name a class; the nodes that are said to fit none; and the usage."""
        shares = torch.zeros(len(self.asked), len(self.classes))
        is_usable = torch.zeros(len(self.asked), dtype=torch.bool)
        usage: dict[str, Any] = {"requests": 0, "input_tokens": 0, "output_tokens": 0, "cost": 0.0}
        if self.asker:
            replies = self.asker.ask(self.asked, self.allow_none)
            usage = replies.usage
            for row, value in enumerate(replies.values):
                if value is not None:
                    shares[row], is_usable[row] = torch.from_numpy(value), True
        nodes, has_class = torch.tensor(self.asked, dtype=torch.long), shares.any(1)
        return Votes(nodes[has_class], shares[has_class]), nodes[is_usable & ~has_class], usage

    def _estimate(self, scores: Tensor, sharpness: Sharpness, is_guessed: Tensor) -> dict[str, Any]:
        if not (len(self.truth.nodes) and is_guessed.any()):
            return {"accuracy": None, "accuracy_interval": None}
        low, median, high = (
            100 * self._probabilities(value * scores)[is_guessed].amax(1).mean().item()
            for value in sharpness
        )
        return {"accuracy": median, "accuracy_interval": [low, high]}

    def _probabilities(self, logits: Tensor) -> Tensor:
        """A node that no text reaches follows the true labels near it, or else the class sizes."""
        probabilities = logits.softmax(1).index_copy(0, *self.truth)
        is_placed = self.z.any(1).index_fill(0, self.truth.nodes, True)
        if is_placed.all():
            return probabilities
        sizes = F.normalize(probabilities[is_placed].sum(0) + 1, p=1, dim=0)
        nearby = filled(self.graph.adjacency(), probabilities, is_placed)
        return torch.where(is_placed[:, None], probabilities, F.normalize(nearby + sizes, p=1))


def _as_text(known: Mapping[Any, Any]) -> dict[str, str]:
    """A blank label is one that has not been filled in."""
    pairs = ((cell_text(node), cell_text(name)) for node, name in known.items())
    return {node: name for node, name in pairs if name}


def _text_model(graph: TextGraph, classes: list[str], model: str | Path | None) -> str:
    """The class names may be in another script than the texts."""
    chosen = choose_model(graph.texts, model)
    names_may_differ = model is None and chosen == DEFAULT_MODEL and not "".join(classes).isascii()
    return choose_model(classes) if names_may_differ else chosen


@stage(graph=without_labels, model=revision)
def _prepared(graph: TextGraph, classes: list[str], model: str) -> tuple[Tensor, Tensor, Tensor]:
    """For each node: its place in `embed`'s space, its own features, and its likeness to each name.

    A node that has no text, and no path to one, has zeros.
    """
    names = F.normalize(encode_frozen([name.replace("_", " ") for name in classes], model))
    require_feasible(graph, names.shape[1])
    x = encode_frozen(graph.texts, model)
    space = fit_space(graph, x)

    is_placed, is_written = space.own.any(1), has_text(graph.texts)
    z = torch.zeros(graph.num_nodes, min(COMPONENTS, space.vectors.shape[1]))
    if is_placed.any():  # not so if all the texts are the same
        vectors = standardised(space.vectors[is_placed])
        vectors -= vectors.mean(0)
        z[is_placed] = vectors @ principal_axes(vectors, COMPONENTS)
    likeness = torch.zeros(graph.num_nodes, len(classes))
    likeness[is_written] = standardised(x[is_written]) @ names.T
    return z, space.own, space.smooth(likeness)


def _with_every_class(probabilities: Tensor, may_change: Tensor) -> Tensor:
    """Each node's likeliest class. A class that would have no node gets the one most like it."""
    labels = probabilities.argmax(1)
    for label in range(probabilities.shape[1]):
        sizes = labels.bincount(minlength=probabilities.shape[1])
        can_spare = may_change & (sizes[labels] > 1)
        if not sizes[label] and can_spare.any():
            labels[(probabilities[:, label] * can_spare).argmax()] = label
    return labels
