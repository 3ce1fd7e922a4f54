"""Prompt templates, and fitting texts into them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.reading import read_text
from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm import LLM, Request

BUILT_IN = Path(__file__).parent / "prompts"
FIELD = re.compile(r"\{(\w+)\}")
GRAPH_FIELDS = {"node_kind", "edge_meaning", "classes"}
MIN_TEXT_TOKENS = 8
Templates: TypeAlias = Mapping[str, str] | str | Path | None  # by name, or a folder of files


def quoted(text: str) -> str:
    """One line in quotes: nothing in a node's text can then pass for part of the template."""
    return json.dumps(" ".join(text.split()), ensure_ascii=False)


def load_templates(own: Templates = None) -> dict[str, str]:
    """The built-in templates, each replaced by the one of the same name in `own`."""
    templates = {path.stem: _read(path) for path in BUILT_IN.glob("*.txt")}
    for name, template in _own_templates(own).items():
        require_known("template", name, templates)
        needed = set(FIELD.findall(templates[name])) - GRAPH_FIELDS
        used = set(FIELD.findall(template))
        for field in used:
            require_known(f"field in the {name} template:", field, needed | GRAPH_FIELDS)
        if needed - used:
            raise InputError(f"The {name} template must contain {{{min(needed - used)}}}.")
        templates[name] = template
    return templates


def _own_templates(own: Templates) -> Mapping[str, str]:
    if own is None or isinstance(own, Mapping):
        return {name: template.strip() for name, template in (own or {}).items()}
    paths = sorted(Path(own).expanduser().glob("*.txt"))
    if not paths:
        raise InputError(f"{own} has no templates. They are named like {BUILT_IN / 'idr.txt'}.")
    return {path.stem: _read(path) for path in paths}


def _read(path: Path) -> str:
    return "\n".join(read_text(path).strip().splitlines())


class Prompter:
    """Writes one graph's requests for one model. It reads class names, and never labels."""

    def __init__(
        self,
        graph: TextGraph,
        llm: LLM,
        templates: Templates = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        self.graph, self.llm, self.templates = graph, llm, load_templates(templates)
        self.classes = tuple(graph.class_names if classes is None else classes)
        self._fields = {
            "node_kind": graph.node_kind,
            "edge_meaning": graph.edge_meaning,
            "classes": "\n".join(f"- {' '.join(name.split())}" for name in self.classes),
        }
        self._sized = lru_cache(maxsize=2**16)(self._measure)
        self._quoted = lru_cache(maxsize=2**16)(quoted)  # a text appears in dozens of prompts

    def _measure(self, node: int) -> tuple[str, int]:
        text = self.llm.cut(self.graph.texts[node], self.llm.context)
        return text, self.llm.count_tokens(quoted(text))

    def request(
        self,
        kind: str,
        node: int,
        others: Sequence[int] = (),
        max_tokens: int = 0,
        choices: Sequence[str] = (),
        category: str = "",
    ) -> Request:
        """Fill a template. If it is too long, the longest texts are cut, and nothing else."""
        nodes, room = [node, *others], self.llm.room(max_tokens)
        prompt, former = self._fitted(kind, nodes, category, room), None
        if (former_room := self.llm.former_room(max_tokens)) < room:
            with suppress(InputError):  # if it did not fit, it was never asked
                former = self._fitted(kind, nodes, category, former_room)
        graph = self.graph
        return Request(
            prompt, max_tokens, tuple(choices), kind, graph.ids[node], graph.origin, former
        )

    def _fitted(self, kind: str, nodes: Sequence[int], category: str, room: int) -> str:
        texts, sizes = zip(*map(self._sized, nodes), strict=True)
        share = max(sizes)
        prompt = self._fill(kind, texts, category)
        while (excess := self.llm.count_tokens(prompt) - room) > 0:
            share = _fair_share(sizes, sum(min(size, share) for size in sizes) - excess)
            if share < MIN_TEXT_TOKENS:
                raise InputError(
                    f"The {kind} prompt does not fit the {self.llm.context} tokens of "
                    f"{self.llm.name!r}. Use fewer neighbours or classes, or a larger context."
                )
            cut = [
                t if n <= share else self.llm.cut(t, share)
                for t, n in zip(texts, sizes, strict=True)
            ]
            prompt = self._fill(kind, cut, category)
        return prompt

    def _fill(self, kind: str, texts: Sequence[str], category: str) -> str:
        text, *others = map(self._quoted, texts)
        fields = self._fields | {
            "text": text,
            "other": "".join(others[:1]),
            "neighbours": "\n".join(f"- {other}" for other in others) or "(none)",
            "candidates": "\n".join(f"C{i}: {other}" for i, other in enumerate(others, 1)),
            "category": quoted(category),
        }
        # One pass, so braces inside a value are never read as a field.
        return FIELD.sub(lambda match: fields[match[1]], self.templates[kind])


def _fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap at which the capped sizes sum to at most `total`, when some must be cut."""
    for position, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - position)
        if size > share:
            break
        total -= size
    return share
