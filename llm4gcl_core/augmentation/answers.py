"""Asking a model, reading what it says, and counting what could not be used."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from llm4gcl_core.errors import RunError
from llm4gcl_core.llm import LLM, Answer, Request
from llm4gcl_core.llm.store import CUT_OFF, FAILED, OK

T = TypeVar("T")
MAX_UNUSABLE, PILOT = 0.05, 64
UNREADABLE = "unreadable"
REFUSAL = re.compile(
    r"\W*((I'm|I’m|I am) sorry|sorry,|I (can't|can’t|cannot|won't) (help|assist|comply))", re.I
)
VERDICT = re.compile(
    r"""(?:^|[,;{])[\s*"'\-]*(?:C|candidate\s*C?)?(\d+)[\s*"']*[:.)=\-][\s*"']*(yes|no)\b""",
    re.I | re.M,
)
THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.S)  # how reasoning models may begin
QUOTATION = re.compile(r'"(?:[^"\\\n]|\\.){6,}"')


@dataclass(frozen=True)
class Replies(Generic[T]):
    values: list[T | None]  # None where the answer could not be used
    usage: dict[str, Any]


def consult(
    llm: LLM,
    requests: Sequence[Request],
    read: Callable[[int, str], T | None],
    max_unusable: float = MAX_UNUSABLE,
) -> Replies[T]:
    """Ask, and read each answer. `read` gets a request's position and the answer's text.

    A pilot goes first, so that a model that cannot do the job costs few requests.
    """
    llm.require_affordable(requests)
    answers: list[Answer] = []
    values: list[T | None] = []
    outcomes: Counter[str] = Counter()
    pilot = requests[:PILOT], max(0.5, max_unusable) if len(requests) > PILOT else 1.0
    for part, tolerated in (pilot, (requests[PILOT:], max_unusable)):
        for answer in llm.ask(part):
            arrived = answer.status in (OK, CUT_OFF)
            said = THINKING.sub("", answer.text).strip()
            values.append(read(len(answers), said) if arrived and said else None)
            outcomes[UNREADABLE if arrived and values[-1] is None else answer.status] += 1
            answers.append(answer)
        unusable = [answer for answer, v in zip(answers, values, strict=True) if v is None]
        if len(unusable) > tolerated * len(answers):
            raise RunError(_explain(llm, requests[0].kind, outcomes, unusable))
    usage = {
        "requests": len(answers),
        **{name.replace(" ", "_"): count for name, count in outcomes.items()},
        "input_tokens": sum(answer.input_tokens for answer in answers),
        "output_tokens": sum(answer.output_tokens for answer in answers),
        "cost": sum(answer.cost for answer in answers),
    }
    return Replies(values, usage)


def _explain(llm: LLM, kind: str, outcomes: Counter[str], unusable: list[Answer]) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in outcomes.items())
    advice = (
        "Run again to retry the failed requests."
        if outcomes[FAILED]
        else "Try another model or template, or a higher max_tokens."
    )
    return (
        f"{len(unusable)} of {outcomes.total()} {kind} answers from {llm.name!r} are unusable "
        f"({counts}). The first: {unusable[0].text[:200]!r}. What arrived is stored. {advice}"
    )


def read_text(text: str) -> str | None:
    """Any text will do, except a brief refusal."""
    return None if len(text) < 200 and REFUSAL.match(text) else text


def read_shares(text: str) -> np.ndarray:
    """The answer to a request with choices."""
    return np.array(json.loads(text))


def read_verdicts(text: str, candidates: int) -> list[bool] | None:
    """Yes or no for each candidate, or None unless each has exactly one verdict.

    Quotations are skipped: a model may echo a node's text, with whatever lists it holds.
    """
    found = {
        (int(n), word.lower() == "yes") for n, word in VERDICT.findall(QUOTATION.sub("", text))
    }
    if sorted(number for number, _ in found) != list(range(1, candidates + 1)):
        return None
    return [verdict for _, verdict in sorted(found)]
