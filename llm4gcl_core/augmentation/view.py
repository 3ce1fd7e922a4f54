"""`augment`: the LLM's view of a graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from llm4gcl_core import provenance
from llm4gcl_core.augmentation.structure import StructureJob, count_edits
from llm4gcl_core.augmentation.templates import Prompter, Templates, load_templates
from llm4gcl_core.augmentation.text import TextJob
from llm4gcl_core.data import TextGraph
from llm4gcl_core.errors import InputError, require_counts
from llm4gcl_core.llm import LLM
from llm4gcl_core.llm.recorded import RecordedLLM


def augment(
    graph: TextGraph, llm: LLM, text: str | None = None, structure: bool = False, **options: Any
) -> TextGraph:
    """A graph over the same nodes, with texts or edges from a language model.

    Its `notes` hold the prompts, and count the answers, tokens, cost and edits.

    Args:
        text: the prompt for new texts: "sas", "idr" or "sar". If nothing at all is asked
            for, it is "idr", or "sas" without class names.
        structure: whether the model drops and adds edges (GSA).
        options: `append`, `neighbours`, `candidates`, `classes`, `prompts`; see `Augmentation`.

    Raises:
        RunError: the job could cost more than `max_cost`, or over 5% of answers are unusable.
    """
    return Augmentation(graph, llm, text, structure, **options).run()


def appended(answer: str, own: str) -> str:
    """The answer goes first, so that an encoder's length limit does not cut it off."""
    return f"{answer}\n{own}"


class Augmentation:
    """The planned requests, which can be inspected and priced before they are run.

    Args:
        append: keep each node's own text after the answer, instead of replacing it.
        neighbours: how many SAS and SAR show.
        candidates: how many neighbours, and how many other nodes, GSA asks about.
        classes: class names for IDR and SAR, in place of the graph's.
        prompts: templates that replace the built-in ones: {"idr": "..."}, or a folder of files.
    """

    def __init__(
        self,
        graph: TextGraph,
        llm: LLM,
        text: str | None = None,
        structure: bool = False,
        *,
        append: bool = False,
        neighbours: int = 10,
        candidates: int = 20,
        classes: Sequence[str] | None = None,
        prompts: Templates = None,
    ) -> None:
        if not text and not structure:
            text = "idr" if classes or graph.class_names else "sas"
        require_counts(neighbours=neighbours, candidates=candidates)
        self.graph, self.llm, self.kind, self.append = graph, llm, text, append
        prompter = Prompter(graph, llm, prompts, classes)
        self.text = TextJob(prompter, text, neighbours) if text else None
        self.structure = StructureJob(prompter, candidates) if structure else None
        self.requests = [r for job in (self.text, self.structure) if job for r in job.requests]
        self.templates = {kind: prompter.templates[kind] for kind in self._kinds()}
        if isinstance(llm, RecordedLLM):
            if not self.templates.items() <= load_templates().items():
                raise InputError(f"{llm.name!r} is a recording: an edited prompt cannot change it.")
            self.templates = {}  # others asked, in their own words
        self.options = {"neighbours": neighbours, "candidates": candidates, "append": append}

    def _kinds(self) -> list[str]:
        reasons = ["reason"] if self.text and self.text.scored else []
        return sorted({request.kind for request in self.requests}) + reasons

    def run(self) -> TextGraph:
        self.llm.require_affordable(self.requests)
        view, usage = self.graph, {}
        if self.structure:
            view, usage["gsa"] = self.structure.run()
        if self.text and self.kind:
            replies = self.text.run()
            usage[self.kind] = replies.usage
            texts = [
                own if new is None else appended(new, own) if self.append else new
                for own, new in zip(self.graph.texts, replies.values, strict=True)
            ]
            view = replace(view, texts=texts, features=None)
        dropped, added = count_edits(self.graph, view) if self.structure else (0, 0)
        notes = {
            "llm": self.llm.name,
            "prompts": self.templates,
            "options": self.options,
            "usage": usage,
            "edges_dropped": dropped,
            "edges_added": added,
        }
        provenance.note_view(notes)
        return replace(view, notes=notes)
