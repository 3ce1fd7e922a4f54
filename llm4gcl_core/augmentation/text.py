"""SAS, IDR and SAR: a new text for every node."""

from collections import Counter

from llm4gcl_core.augmentation.answers import Replies, consult, read_shares, read_text
from llm4gcl_core.augmentation.candidates import sampled_neighbours
from llm4gcl_core.augmentation.templates import Prompter
from llm4gcl_core.errors import InputError, require_known

PROMPTS = ("sas", "idr", "sar")
MAX_TOKENS = 256


class TextJob:
    def __init__(self, prompter: Prompter, kind: str, neighbours: int = 10) -> None:
        require_known("prompt", kind, PROMPTS)
        if kind != "sas" and len(prompter.classes) < 2:
            raise InputError(
                f"The {kind} prompt needs at least two class names, and {prompter.graph.name!r} "
                "does not have them. Pass classes=[...] (--classes), or use the sas prompt."
            )
        self.prompter = prompter
        self.scored = kind != "sas" and prompter.llm.scores_choices
        shown = sampled_neighbours(prompter.graph, 0 if kind == "idr" else neighbours)
        choices = prompter.classes if self.scored else ()
        self.requests = [
            prompter.request(kind, node, others, MAX_TOKENS, choices)
            for node, others in enumerate(shown)
        ]

    def run(self) -> Replies[str]:
        llm, classes = self.prompter.llm, self.prompter.classes
        if not self.scored:
            return consult(llm, self.requests, lambda _, text: read_text(text), prose=True)

        # A small model cannot be relied on to spell a class: score them, then ask for reasons.
        ranked = consult(llm, self.requests, lambda _, text: (-read_shares(text)).argsort()[:2])
        likely = [[classes[i] for i in order] for order in ranked.values if order is not None]
        requests = [
            self.prompter.request("reason", node, category=names[0])
            for node, names in enumerate(likely)
        ]
        reasons = consult(llm, requests, lambda _, text: read_text(text), max_unusable=1.0)
        texts: list[str | None] = [
            f"{', '.join(names)}. {reason or ''}".strip()
            for names, reason in zip(likely, reasons.values, strict=True)
        ]
        return Replies(texts, dict(Counter(ranked.usage) + Counter(reasons.usage)))
